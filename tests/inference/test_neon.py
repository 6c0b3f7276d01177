"""Compiles each kernel for the boards' processors, and reads the assembly. Nothing is run."""

import re
from functools import partial

import pytest
from llvmlite import binding

from edgeinspect.inference import appearance_kernels, box_kernels
from edgeinspect.inference.letterbox.kernel import _letterbox
from edgeinspect.inference.simd import recorded
from edgeinspect.tools import measure_kernels

PI_5, ORIN = "cortex-a76", "cortex-a78"
PRODUCT = re.compile(r"\b(umull2?|fmla|fmul)\s+v\d+\.4s")
KERNELS = {
    "letterbox, 8 bits": partial(_letterbox, 8, "", False, 0),
    "letterbox, 12 bits packed, to floats": partial(_letterbox, 12, "p", True, 0),
    "letterbox, YUV": partial(_letterbox, 8, "", False, 3),
    **{name: getattr(appearance_kernels, name) for name in appearance_kernels.Kernels._fields},
}


def assembly(kernel, processor, features=""):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine(processor, features, opt=2)
    return machine.emit_assembly(binding.parse_assembly(recorded(kernel)))


def loops_without_neon(text):
    """The innermost loops, which are blocks that jump to their own label, that touch no vector of several lanes."""
    blocks = re.findall(r"^(\.LBB\w+):(.*?)(?=^\.LBB|\Z)", text, re.S | re.M)
    loops = [body[: jump.end()] for label, body in blocks if (jump := re.search(re.escape(label) + r"\b", body))]
    assert loops
    return [loop for loop in loops if not re.search(r"\bv\d+\.(16b|8h|4s)", loop)]


@pytest.mark.parametrize("processor", [PI_5, ORIN])
@pytest.mark.parametrize("name", KERNELS)
def test_every_inner_loop_uses_neon(name, processor):
    text = assembly(KERNELS[name], processor)
    assert not loops_without_neon(text)
    assert PRODUCT.search(text)
    assert not re.search(r"^\s+bl\s", text, re.M), "it calls a library"


def test_the_measures_filter_their_rows_with_neon():
    assert PRODUCT.search(assembly(partial(measure_kernels.slopes, False), PI_5))


@pytest.mark.parametrize("processor", [PI_5, ORIN])
@pytest.mark.parametrize("name", box_kernels.Kernels._fields)
def test_decoding_and_nms_use_neon(name, processor):
    text = assembly(getattr(box_kernels, name), processor)
    assert not loops_without_neon(text)
    assert re.search(r"\bfcmgt\s+v\d+\.4s", text)


def test_the_check_fails_without_neon():
    assert loops_without_neon(assembly(appearance_kernels.summary, PI_5, "-neon"))
