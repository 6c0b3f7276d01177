"""The compiled letterbox checks no bounds, so here each of its buffers lies against a page that cannot be touched.

A read or write outside a buffer ends the process, so the cases run in a child.
"""

import ctypes
import mmap
import multiprocessing
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest

from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference import letterbox
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.letterbox.taps import Taps
from tests.tiny_models import noise

FORMATS = sorted({pixel_format.name for pixel_format in PIXEL_FORMATS.values()})
CASES_A_FORMAT = 8


def fenced(array, at_end):
    """Returns a copy that ends where a guard page starts, or starts where one ends."""
    inside = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * mmap.PAGESIZE), np.uint8)
    for offset in (0, mmap.PAGESIZE + inside):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (inside - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def fill_fenced(target, picture, placement, at_end, helpers=None, scratch_share=1):
    """Runs the letterbox with every buffer that the kernel gets moved against a guard page."""
    fill, readable, taps_for, kept = letterbox._fill, letterbox._readable, letterbox.taps_for, []

    def fenced_fill(canvas, visible, *rest):
        copy = fenced(canvas, at_end)
        fill(copy, fenced(visible, at_end), *rest)
        canvas[...] = copy

    def fenced_scratch(samples):
        kept.append(scratch := fenced(np.zeros(int(samples * scratch_share), np.uint16), at_end))
        return scratch.ctypes.data

    with patch.multiple(
        letterbox,
        _fill=fenced_fill,
        _scratch=fenced_scratch,
        _readable=lambda picture: fenced(readable(picture), at_end),
        taps_for=lambda *given: [Taps(fenced(taps.table, at_end)) for taps in taps_for(*given)],
        _MIN_SAMPLES_TO_SHARE=0,
    ):
        letterbox.letterbox_into(target, picture, placement, helpers, 3)


def rectangle_in(size, random):
    """Returns a rectangle that often touches the edges, where a stray access leaves the buffer."""
    left, top = (int(random.choice([0, random.integers(side)])) for side in size)
    ends = random.integers((left, top), size) + 1
    right, bottom = (int(random.choice(pair)) for pair in zip(size, ends, strict=True))
    return left, top, right, bottom


def run_cases():
    random = np.random.default_rng(0)
    with ThreadPoolExecutor(2) as helpers:
        for name in FORMATS * CASES_A_FORMAT:
            width, height = (int(random.integers(1, random.choice([4, 80]))) for _ in range(2))
            picture = as_sent(noise(4 * width, 2 * height), name)
            size = int(random.integers(1, 100)), int(random.integers(1, 100))
            placement = Placement(rectangle_in(picture.size, random), rectangle_in(size, random), size)
            expected = np.empty((random.choice([1, 3]), *size[::-1]), random.choice(["uint8", "float32"]))
            letterbox.letterbox_into(expected, picture, placement)
            for at_end in (False, True):
                target = np.empty_like(expected)
                fill_fenced(target, picture, placement, at_end, helpers if random.random() < 0.5 else None)
                np.testing.assert_array_equal(target, expected)


def run_with_too_little_scratch():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    picture = Picture(noise(128, 128), PIXEL_FORMATS["BGR8"])
    placement = Placement((0, 0, 128, 128), (0, 0, 64, 64), (64, 64))
    fill_fenced(np.empty((3, 64, 64), np.uint8), picture, placement, at_end=True, scratch_share=0.5)


@pytest.mark.parametrize(("work", "exit_code"), [(run_cases, 0), (run_with_too_little_scratch, -signal.SIGSEGV)])
def test_the_kernel_stays_inside_its_buffers_and_the_guard_pages_would_show_if_not(work, exit_code):
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == exit_code
