"""These are the letterbox's inner loops on the CPU. They check no bounds: test_letterbox_bounds.py does that.

Vector units blend whole rows well, but not neighbours within a row. So each band of input rows is blended down the
frame, transposed while still in cache, blended again, and transposed back. The sums are 16-bit, with the grey level in
the high byte.
"""

from collections.abc import Callable
from functools import cache, partial

from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.core.pixel_formats import Packing, stored_bits
from edgeinspect.inference.letterbox.simd import F32, INDEX, U8, U16, U32, Value, compiled, transposed

BAND = 32
"""The kernel makes this many input rows at a time."""
CHUNK = 64
"""The kernel reads this many samples of a row at a time, so `samples` must be at least this."""
BLOCK = 16
"""The kernel transposes square blocks of this side. The input's width must be a multiple of it."""
_TAP_BYTES = 8
_PREFETCH_BYTES = 1280
"""Rows are prefetched this far ahead, which hides memory's latency and still fits in the L1 cache."""


def scratch_samples(samples: int, lines: int, width: int) -> int:
    """Returns how many uint16 of working memory the kernel needs to read `samples` of each row."""
    return (samples + CHUNK) * (BLOCK + lines * BAND) + width * BAND


@cache
def letterbox_kernel(bits: int, packing: Packing, floats: bool) -> Callable[..., None]:
    return compiled(partial(_letterbox, bits, packing, floats))


def _letterbox(
    bits: int,
    packing: Packing,
    floats: bool,
    *,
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
) -> None:
    """Fills the rows from `first_row` to `end_row` of `target`, which is (planes * copies, height, width).

    `frame`, `target`, `scratch`, the two tap tables and the (height, width) mask `visible` are addresses. `frame`
    points to the first of the `samples` to read in row 0, and the window starts `skipped_samples` later. `lines` and
    `planes` are the sets of the two tables (see `Taps`). Each plane is written `copies` times.
    """
    line_bytes = ((samples + CHUNK - 1) & -CHUNK) * 2
    blended_rows = scratch
    band = blended_rows + line_bytes * BLOCK
    blended_columns = band + line_bytes * lines * BAND
    sample_bytes = lines * BAND * 2

    stored = stored_bits(bits, packing)
    prefetch_samples = samples.minimum(_PREFETCH_BYTES * 8 // stored)
    prefetch_bytes = prefetch_samples * stored >> 3
    next_row_prefetch_bytes = prefetch_bytes + row_bytes * lines * row_tap_count - (samples * stored >> 3)

    def blend_chunk(taps: Value, x: Value) -> Value:
        # A fresh frame is in no cache. Without the prefetch hint, a large one would evict the network's weights.
        ahead = prefetch_bytes.where((x + prefetch_samples).less_than(samples), next_row_prefetch_bytes)
        return _blend(taps, row_tap_count, lambda row: _read(frame + row * row_bytes, x, ahead, bits, packing), CHUNK)

    def blend_rows(first: Value, line: Value) -> None:
        for row in (end_row - first).minimum(BLOCK).loop():
            taps = row_taps + ((first + row) * lines + line) * row_tap_count * _TAP_BYTES
            for step in samples.loop(CHUNK):
                x = step.minimum(samples - CHUNK)
                (blended_rows + row * line_bytes + x * 2).store(blend_chunk(taps, x))

    def transpose_into(columns: Value) -> None:
        for x in samples.loop(BLOCK):
            rows = [(blended_rows + line_bytes * row + x * 2).load(U16, BLOCK) for row in range(BLOCK)]
            for offset, column in enumerate(transposed(rows)):
                (columns + (x + offset) * sample_bytes).store(column)

    def blend_columns(plane: Value) -> None:
        window = band + skipped_samples * sample_bytes
        for x in width.loop():
            taps = column_taps + (x * planes + plane) * column_tap_count * _TAP_BYTES
            total = _blend(taps, column_tap_count, lambda index: (window + index * BAND * 2).load(U16, BAND), BAND)
            (blended_columns + x * BAND * 2).store((total + 128) >> 8)

    def transpose_to_target(top: Value, half: Value, plane: Value) -> None:
        for x in width.loop(BLOCK):
            columns = [(blended_columns + ((x + n) * BAND + half) * 2).load(U16, BLOCK) for n in range(BLOCK)]
            # Rows past the end land on the last one, which is written after them.
            for offset, row in reversed(list(enumerate(transposed(columns)))):
                pixel = (top + half + offset).minimum(end_row - 1) * width + x
                grey = row.cast(U8).where((visible + pixel).load(U8, BLOCK), PAD_GREY)
                address = target + (plane * height * width + pixel) * (4 if floats else 1)
                address.store(grey.cast(F32) * (1 / 255) if floats else grey)

    for top in end_row.loop(BAND, first_row):
        rows = (end_row - top).minimum(BAND)
        for line in lines.loop():
            for half in rows.loop(BLOCK):
                blend_rows(top + half, line)
                transpose_into(band + (line * BAND + half) * 2)
        for plane in planes.loop():
            blend_columns(plane)
            for copy in copies.loop():
                for half in rows.loop(BLOCK):
                    transpose_to_target(top, half, plane + copy)


def _blend(taps: Value, count: Value, samples_at: Callable[[Value], Value], lanes: int) -> Value:
    def term(number: Value) -> Value:
        tap = taps + number * _TAP_BYTES
        weight = (tap + 4).load(U16).broadcast(lanes)
        return ((samples_at(tap.load(U32).cast(INDEX)).cast(U32) * weight.cast(U32)) >> 16).cast(U16)

    # Each product loses half a unit on average. The cap keeps white from overflowing.
    return count.sum(term, (count >> 1).minimum(63).cast(U16).broadcast(lanes))


def _read(row: Value, x: Value, ahead: Value, bits: int, packing: Packing) -> Value:
    """Reads `CHUNK` samples from sample `x` on, shifted up to 16 bits, and prefetches `ahead` bytes further on."""
    lanes, unused_bits = range(CHUNK), 16 - bits
    stored = stored_bits(bits, packing)
    start = row + ((x * stored) >> 3)
    for offset in range(0, CHUNK * stored // 8, 64):
        (start + ahead + offset).prefetch()
    if bits == 8:
        return start.load(U8, CHUNK).cast(U16) << unused_bits
    if not packing:
        return start.load(U16, CHUNK).minimum(2**bits - 1) << unused_bits
    packed = start.load(U8, CHUNK * stored // 8)
    if packing == "p":
        low = packed.shuffle([lane * bits // 8 for lane in lanes]).cast(U16)
        high = packed.shuffle([lane * bits // 8 + 1 for lane in lanes]).cast(U16)
        both = (high << 8 | low) * [1 << (unused_bits - lane * bits % 8) for lane in lanes]
        return both & (0xFFFF >> unused_bits << unused_bits)
    high = packed.shuffle([lane // 2 * 3 + lane % 2 * 2 for lane in lanes]).cast(U16)
    low = packed.shuffle([lane // 2 * 3 + 1 for lane in lanes]).cast(U16)
    low *= [1 << (unused_bits - lane % 2 * 4) for lane in lanes]
    return high << 8 | low & (0xFF >> unused_bits << unused_bits)
