"""This module compiles vector code, written in Python, for this processor with LLVM.

A kernel is a Python function that is run once, to record its operations on `Value`s. Compiling takes hundredths of a
second, so nothing is cached on disk. All integers are unsigned unless noted.
"""

import ctypes
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

import numpy as np
from llvmlite import binding, ir

U8, U16, U32, INDEX, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
_compiling = threading.Lock()


@dataclass(frozen=True)
class Value:
    """A value is a number or a vector of numbers. Addresses and counts are signed 64-bit numbers."""

    builder: ir.IRBuilder
    value: ir.Value

    def _new(self, value: ir.Value) -> "Value":
        return Value(self.builder, value)

    def _like(self, other: "Operand") -> ir.Value:
        return other.value if isinstance(other, Value) else ir.Constant(self.value.type, other)

    @property
    def _is_float(self) -> bool:
        return bool(getattr(self.value.type, "element", self.value.type) == F32)

    def _arithmetic(self, name: str, other: "Operand") -> "Value":
        if self._is_float:  # The flag lets a product and a sum become one instruction.
            return self._new(getattr(self.builder, f"f{name}")(self.value, self._like(other), flags=["contract"]))
        return self._new(getattr(self.builder, name)(self.value, self._like(other)))

    def __add__(self, other: "Operand") -> "Value":
        return self._arithmetic("add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self._arithmetic("sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self._arithmetic("mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self._arithmetic("div", other)

    def __lshift__(self, other: "Operand") -> "Value":
        return self._new(self.builder.shl(self.value, self._like(other)))

    def __rshift__(self, other: "Operand") -> "Value":
        return self._new(self.builder.lshr(self.value, self._like(other)))

    def __and__(self, other: "Operand") -> "Value":
        return self._new(self.builder.and_(self.value, self._like(other)))

    def __or__(self, other: "Operand") -> "Value":
        return self._new(self.builder.or_(self.value, self._like(other)))

    def less_than(self, limit: "Operand") -> "Value":
        compare = self.builder.fcmp_ordered if self._is_float else self.builder.icmp_unsigned
        return self._new(compare("<", self.value, self._like(limit)))

    def minimum(self, limit: "Operand") -> "Value":
        return self.where(self.less_than(limit), limit)

    def maximum(self, limit: "Operand") -> "Value":
        return self._new(self._like(limit)).where(self.less_than(limit), self)

    def magnitude(self) -> "Value":
        return self.maximum(self * -1.0)

    def square_root(self) -> "Value":
        kind = self.value.type
        root = self.builder.module.declare_intrinsic(f"llvm.sqrt.v{kind.count}f32", fnty=ir.FunctionType(kind, [kind]))
        return self._new(self.builder.call(root, [self.value]))

    def where(self, flags: "Value", otherwise: "Operand") -> "Value":
        chosen = self.builder.icmp_unsigned("!=", flags.value, flags._like(0))
        return self._new(self.builder.select(chosen, self.value, self._like(otherwise)))

    def cast(self, element: ir.Type) -> "Value":
        kind = self.value.type
        is_vector = isinstance(kind, ir.VectorType)
        target = ir.VectorType(element, kind.count) if is_vector else element
        if element == F32:
            return self._new(self.builder.uitofp(self.value, target))
        if self._is_float:
            return self._new(self.builder.fptosi(self.value, target))
        widening = element.width > (kind.element if is_vector else kind).width
        return self._new((self.builder.zext if widening else self.builder.trunc)(self.value, target))

    def bits_as(self, element: ir.Type) -> "Value":
        """Reads this vector's bits as another type of the same size."""
        return self._new(self.builder.bitcast(self.value, ir.VectorType(element, self.value.type.count)))

    def constant(self, element: ir.Type, lanes: int | None, number: float | list[float]) -> "Value":
        """Returns a vector, or with no `lanes` a number, in the same kernel as this value."""
        return self._new(ir.Constant(element if lanes is None else ir.VectorType(element, lanes), number))

    def lane(self, number: int) -> "Value":
        return self._new(self.builder.extract_element(self.value, U32(number)))

    def lanes_added(self) -> "Value":
        return self.across(Value.__add__)

    def across(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Combines this vector's lanes, of which there must be a power of two, into one number."""
        total = self
        while half := total.value.type.count // 2:
            total = combine(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        return total.lane(0)

    def shuffle(self, lanes: Sequence[int], more: "Value | None" = None) -> "Value":
        """Returns the chosen lanes of this vector. Lane numbers past its end select from `more`."""
        order = ir.Constant(ir.VectorType(U32, len(lanes)), list(lanes))
        return self._new(self.builder.shuffle_vector(self.value, (more or self).value, order))

    def broadcast(self, lanes: int) -> "Value":
        return vector_of([self]).shuffle([0] * lanes)

    def load(self, element: ir.Type, lanes: int | None = None) -> "Value":
        """Reads from this address."""
        kind = element if lanes is None else ir.VectorType(element, lanes)
        return self._new(self.builder.load(self.builder.inttoptr(self.value, kind.as_pointer()), align=1, typ=kind))

    def store(self, content: "Value") -> None:
        """Writes at this address."""
        self.builder.store(content.value, self.builder.inttoptr(self.value, content.value.type.as_pointer()), align=1)

    def on_stack(self, size: int) -> "Value":
        """Returns the address of so many bytes, aligned to a cache line. Call it before the kernel's first loop."""
        memory = self.builder.alloca(ir.ArrayType(U8, size))
        memory.align = 64
        return self._new(self.builder.ptrtoint(memory, INDEX))

    def prefetch(self) -> None:
        """Prefetches this address for one read, evicting nothing from the outer caches. Any address is safe."""
        pointer = self.builder.inttoptr(self.value, U8.as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, U32, U32, U32])
        hint = self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        self.builder.call(hint, [pointer, U32(0), U32(0), U32(1)])

    def if_set(self) -> AbstractContextManager[object]:
        """What is emitted in this block runs only if this comparison holds."""
        return self.builder.if_then(self.value)

    def if_clear(self) -> AbstractContextManager[object]:
        """What is emitted in this block runs only if this comparison does not hold."""
        return self.builder.if_then(self.builder.not_(self.value))

    def loop(self, step: int = 1, first: "Value | int" = 0) -> Iterator["Value"]:
        """Emits a loop from `first` up to this count. Its body runs at least once."""
        builder = self.builder
        before, body = builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        counter = builder.phi(INDEX)
        counter.add_incoming(self._like(first), before)
        yield self._new(counter)
        following, after = builder.add(counter, INDEX(step)), builder.append_basic_block()
        counter.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, self.value), body, after)
        builder.position_at_end(after)

    def sum(self, term: Callable[["Value"], "Value"], start: "Value") -> "Value":
        """Returns `start` plus `term(0)`, `term(1)`, ... up to this count."""
        return self.fold(lambda so_far, index: so_far + term(index), start)

    def fold(self, step: Callable[["Value", "Value"], "Value"], start: "Value") -> "Value":
        """Returns `step(... step(step(start, 0), 1) ...)`, up to this count."""
        before = self.builder.block
        for index in self.loop():
            so_far = self.builder.phi(start.value.type)
            so_far.add_incoming(start.value, before)
            result = step(self._new(so_far), index)
            so_far.add_incoming(result.value, self.builder.block)
        return result


Operand = Value | int | float | Sequence[float]


def vector_of(numbers: Sequence[Value]) -> Value:
    builder = numbers[0].builder
    vector = ir.Constant(ir.VectorType(numbers[0].value.type, len(numbers)), None)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number.value, U32(lane))
    return Value(builder, vector)


def transposed(rows: list[Value]) -> list[Value]:
    """Transposes 16 vectors of 16 words. All shuffles but the last stay within 128 bits, which suits NEON and AVX2."""
    zips = [[half + first + n // 2 + n % 2 * 16 for half in (0, 8) for n in range(8)] for first in (0, 4)]
    groups = [rows[:8], rows[8:]]
    for _ in range(3):
        groups = [[group[n].shuffle(lanes, group[n + 4]) for n in range(4) for lanes in zips] for group in groups]
    joins = [[half + n % 8 + n // 8 * 16 for n in range(16)] for half in (0, 8)]
    return [upper.shuffle(lanes, lower) for lanes in joins for upper, lower in zip(*groups, strict=True)]


def address(array: np.ndarray) -> int:
    """Takes a contiguous array that can be written to, and refuses any other. `array.ctypes.data` is far slower."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))


def recorded(kernel: Callable[..., None]) -> str:
    """Returns a kernel in LLVM's own language, which is the same for every processor."""
    names = list(inspect.signature(kernel).parameters)
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [INDEX] * len(names)), "kernel")
    builder = ir.IRBuilder(function.append_basic_block())
    kernel(**{name: Value(builder, argument) for name, argument in zip(names, function.args, strict=True)})
    builder.ret_void()
    return str(module)


def compiled(kernel: Callable[..., None], *, brief: bool = False) -> Callable[..., None]:
    """Compiles a kernel to machine code, which takes each of the kernel's parameters by name, as an integer.

    A `brief` kernel keeps the GIL, since getting it back from another thread would take longer than the work.
    """
    names, source = list(inspect.signature(kernel).parameters), recorded(kernel)
    with _compiling:
        machine = _target().create_target_machine(
            cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=2, jit=True
        )
        engine = binding.create_mcjit_compiler(binding.parse_assembly(source), machine)
        engine.finalize_object()
        signature = (ctypes.PYFUNCTYPE if brief else ctypes.CFUNCTYPE)(None, *[ctypes.c_int64] * len(names))
        call = signature(engine.get_function_address("kernel"))
    engine.detach()  # The code stays for the life of the process: a thread may be in it during shut-down.
    in_order = itemgetter(*names)
    return lambda **arguments: call(*in_order(arguments))


@cache
def _target() -> binding.Target:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple())
