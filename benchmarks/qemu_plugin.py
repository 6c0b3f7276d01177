"""Builds a plugin for QEMU 7.2 that counts an aarch64 program's instructions, and its 8-bit dot products among them."""

import mmap
import os
import subprocess
from pathlib import Path

from llvmlite import binding, ir

from edgeinspect.inference.simd import INDEX, U8, U32, Value

# These are the mask and the bits of SDOT and UDOT: by vector, and by element.
_DOT_PRODUCTS = ((0x9FE0FC00, 0x0E809400), (0x9FC0F400, 0x0F80E000))
_ADD = 0
"""This is QEMU's number for adding to a 64-bit counter. It is not atomic, so the program must work on one thread."""


def build_plugin(counts: Path) -> Path:
    """Returns a plugin that keeps two int64 in the file `counts`, which this makes."""
    counts.write_bytes(bytes(16))
    module = ir.Module()
    ir.GlobalVariable(module, U32, "qemu_plugin_version").initializer = U32(1)
    text = bytearray(os.fsencode(counts) + b"\0")
    name = ir.GlobalVariable(module, ir.ArrayType(U8, len(text)), "counts_name")
    name.initializer = ir.Constant(name.value_type, text)
    mapped = ir.GlobalVariable(module, INDEX, "counts_address")
    mapped.initializer = INDEX(0)

    def define(function: str) -> tuple[ir.IRBuilder, Value, Value]:
        defined = ir.Function(module, ir.FunctionType(INDEX, [INDEX, INDEX]), function)
        builder = ir.IRBuilder(defined.append_basic_block())
        return builder, Value(builder, defined.args[0]), Value(builder, defined.args[1])

    def call(function: str, *arguments: Value | int) -> Value:
        kind = ir.FunctionType(INDEX, [INDEX] * len(arguments))
        callee = module.globals.get(function) or ir.Function(module, kind, function)
        return Value(builder, builder.call(callee, [getattr(each, "value", None) or INDEX(each) for each in arguments]))

    def address_of(symbol: ir.GlobalValue) -> Value:
        return Value(builder, builder.ptrtoint(symbol, INDEX))

    builder, _, block = define("on_translation")
    length = call("qemu_plugin_tb_n_insns", block)

    def is_dot_product(number: Value) -> Value:
        word = call("qemu_plugin_insn_data", call("qemu_plugin_tb_get_insn", block, number)).load(U32)
        first, second = (((word & mask) - bits).less_than(1) for mask, bits in _DOT_PRODUCTS)
        return (first | second).cast(INDEX)

    for offset, count in ((0, length), (8, length.sum(is_dot_product, length * 0))):
        call("qemu_plugin_register_vcpu_tb_exec_inline", block, _ADD, address_of(mapped).load(INDEX) + offset, count)
    builder.ret(INDEX(0))

    builder, plugin, _ = define("qemu_plugin_install")
    file = call("open", address_of(name), os.O_RDWR)
    address_of(mapped).store(call("mmap", 0, 16, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, file, 0))
    call("qemu_plugin_register_vcpu_tb_trans_cb", plugin, address_of(module.globals["on_translation"]))
    builder.ret(INDEX(0))

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(reloc="pic", codemodel="small")
    counts.with_suffix(".o").write_bytes(machine.emit_object(binding.parse_assembly(str(module))))
    subprocess.run(["cc", "-shared", "-o", counts.with_suffix(".so"), counts.with_suffix(".o")], check=True)
    return counts.with_suffix(".so")
