"""The letterbox's inner loops on the CPU.

Blending whole rows suits vector units; blending neighbours within a row does not. So each band of input rows is blended
down the frame, turned on its side while still in cache, blended again, and turned back. The sums are 16-bit, with the
grey level in the high byte.
"""

from collections.abc import Callable
from functools import cache, partial

from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.core.pixel_formats import Packing, stored_bits
from edgeinspect.inference.letterbox.simd import F32, INDEX, U8, U16, U32, Value, compiled, transposed

BAND = 32
"""Input rows made at a time."""
RUN = 64
"""Samples read from a row at a time. A window holds at least so many."""
SQUARE = 16
"""The side of the squares that are turned. The input's width is a multiple of it."""
_TAP_BYTES = 8
_LEAD_BYTES = 1280
"""How far ahead each row is asked for: enough to hide memory's delay, yet within the innermost cache."""


def scratch_samples(samples: int, lines: int, width: int) -> int:
    """How many uint16 the kernel needs for `samples` of each row."""
    return (samples + RUN) * (SQUARE + lines * BAND) + width * BAND


@cache
def letterbox_kernel(bits: int, packing: Packing, floats: bool) -> Callable[..., None]:
    return compiled(partial(_letterbox, bits=bits, packing=packing, floats=floats))


def _letterbox(
    frame: Value,
    row_bytes: Value,
    samples: Value,
    skipped_samples: Value,
    row_taps: Value,
    lines: Value,
    row_tap_count: Value,
    column_taps: Value,
    planes: Value,
    column_tap_count: Value,
    visible: Value,
    target: Value,
    copies: Value,
    width: Value,
    height: Value,
    scratch: Value,
    first_row: Value,
    end_row: Value,
    *,
    bits: int,
    packing: Packing,
    floats: bool,
) -> None:
    """`frame` is the address of the first sample to read in row 0; the window starts `skipped_samples` later."""
    line_bytes = ((samples + RUN - 1) & -RUN) * 2
    blended_rows = scratch
    band = blended_rows + line_bytes * SQUARE
    blended_columns = band + line_bytes * lines * BAND
    sample_bytes = lines * BAND * 2

    stored = stored_bits(bits, packing)
    lead = samples.at_most(_LEAD_BYTES * 8 // stored)
    lead_bytes = lead * stored >> 3
    wrapped_lead_bytes = lead_bytes + row_bytes * lines * row_tap_count - (samples * stored >> 3)

    def blend_run(taps: Value, x: Value) -> Value:
        # A fresh frame is in no cache. Read without this hint, a large one would push the network's weights out too.
        ahead = lead_bytes.where((x + lead).below(samples), wrapped_lead_bytes)
        return _blend(taps, row_tap_count, lambda row: _read(frame + row * row_bytes, x, ahead, bits, packing), RUN)

    def blend_rows(first: Value, line: Value) -> None:
        for row in (end_row - first).at_most(SQUARE).steps():
            taps = row_taps + ((first + row) * lines + line) * row_tap_count * _TAP_BYTES
            for step in samples.steps(RUN):
                x = step.at_most(samples - RUN)
                (blended_rows + row * line_bytes + x * 2).store(blend_run(taps, x))

    def turn_into(columns: Value) -> None:
        for x in samples.steps(SQUARE):
            rows = [(blended_rows + line_bytes * row + x * 2).load(U16, SQUARE) for row in range(SQUARE)]
            for offset, column in enumerate(transposed(rows)):
                (columns + (x + offset) * sample_bytes).store(column)

    def blend_columns(plane: Value) -> None:
        window = band + skipped_samples * sample_bytes
        for x in width.steps():
            taps = column_taps + (x * planes + plane) * column_tap_count * _TAP_BYTES
            total = _blend(taps, column_tap_count, lambda index: (window + index * BAND * 2).load(U16, BAND), BAND)
            (blended_columns + x * BAND * 2).store((total + 128) >> 8)

    def turn_back(top: Value, half: Value, plane: Value) -> None:
        for x in width.steps(SQUARE):
            columns = [(blended_columns + ((x + n) * BAND + half) * 2).load(U16, SQUARE) for n in range(SQUARE)]
            # Rows past the end land on the last one, which is written after them.
            for offset, row in reversed(list(enumerate(transposed(columns)))):
                pixel = (top + half + offset).at_most(end_row - 1) * width + x
                grey = row.to(U8).where((visible + pixel).load(U8, SQUARE), PAD_GREY)
                place = target + (plane * height * width + pixel) * (4 if floats else 1)
                place.store(grey.to(F32) * (1 / 255) if floats else grey)

    for top in end_row.steps(BAND, first_row):
        rows = (end_row - top).at_most(BAND)
        for line in lines.steps():
            for half in rows.steps(SQUARE):
                blend_rows(top + half, line)
                turn_into(band + (line * BAND + half) * 2)
        for plane in planes.steps():
            blend_columns(plane)
            for copy in copies.steps():
                for half in rows.steps(SQUARE):
                    turn_back(top, half, plane + copy)


def _blend(taps: Value, count: Value, samples_at: Callable[[Value], Value], lanes: int) -> Value:
    def term(number: Value) -> Value:
        tap = taps + number * _TAP_BYTES
        weight = (tap + 4).load(U16).spread(lanes)
        return ((samples_at(tap.load(U32).to(INDEX)).to(U32) * weight.to(U32)) >> 16).to(U16)

    # Each product loses half a unit on average. The cap keeps white from overflowing.
    return count.sum(term, (count >> 1).at_most(63).to(U16).spread(lanes))


def _read(row: Value, x: Value, ahead: Value, bits: int, packing: Packing) -> Value:
    """RUN samples from the `x`th, shifted up to 16 bits. It also asks for those `ahead` bytes on."""
    lanes, spare = range(RUN), 16 - bits
    stored = stored_bits(bits, packing)
    start = row + ((x * stored) >> 3)
    for offset in range(0, RUN * stored // 8, 64):
        (start + ahead + offset).prefetch()
    if bits == 8:
        return start.load(U8, RUN).to(U16) << spare
    if not packing:
        return start.load(U16, RUN).at_most(2**bits - 1) << spare
    run = start.load(U8, RUN * stored // 8)
    if packing == "p":
        low = run.pick([lane * bits // 8 for lane in lanes]).to(U16)
        high = run.pick([lane * bits // 8 + 1 for lane in lanes]).to(U16)
        both = (high << 8 | low) * [1 << (spare - lane * bits % 8) for lane in lanes]
        return both & (0xFFFF >> spare << spare)
    high = run.pick([lane // 2 * 3 + lane % 2 * 2 for lane in lanes]).to(U16)
    low = run.pick([lane // 2 * 3 + 1 for lane in lanes]).to(U16) * [1 << (spare - lane % 2 * 4) for lane in lanes]
    return high << 8 | low & (0xFF >> spare << spare)
