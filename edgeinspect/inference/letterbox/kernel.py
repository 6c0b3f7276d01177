"""These are the letterbox's inner loops on the CPU. They check no bounds: test_letterbox_bounds.py does that.

Vector units blend whole rows well, but not neighbours within a row. So each band of input rows is blended down the
frame, transposed while still in cache, blended again, and transposed back. The sums are 16-bit, with the grey level in
the high byte.
"""

from collections.abc import Callable
from functools import cache, partial

from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.core.pixel_formats import Packing, stored_bits
from edgeinspect.inference.simd import F32, INDEX, U8, U16, U32, Value, compiled, transposed

BAND = 32
"""The kernel makes this many input rows at a time."""
CHUNK = 64
"""The kernel reads this many samples of a row at a time, so `samples` must be at least this."""
BLOCK = 16
"""The kernel transposes square blocks of this side. The input's width must be a multiple of it."""
_TAP_BYTES = 8
_LIFT = 512
_PREFETCH_BYTES = 1280
"""Rows are prefetched this far ahead, which hides memory's latency and still fits in the L1 cache."""
_ROWS_AT_ONCE = 6
"""More rows than this are blended in several passes, since memory serves a few streams faster than many."""


def scratch_samples(samples: int, lines: int, width: int) -> int:
    """Returns how many uint16 of working memory the kernel needs to read `samples` of each row."""
    return (samples + CHUNK) * (BLOCK + 1 + lines * BAND) + width * BAND


def letterbox_kernel(bits: int, packing: Packing, floats: bool, yuv_planes: int = 0) -> Callable[..., None]:
    """`yuv_planes` is 3 to make RGB from a YUV frame, 1 to make grey from one, and otherwise 0."""
    return _compiled_once(bits, packing, floats, yuv_planes)


@cache
def _compiled_once(bits: int, packing: Packing, floats: bool, yuv_planes: int) -> Callable[..., None]:
    return compiled(partial(_letterbox, bits, packing, floats, yuv_planes))


def _letterbox(
    bits: int,
    packing: Packing,
    floats: bool,
    yuv_planes: int,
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
    partial_row = blended_rows + line_bytes * BLOCK
    band = partial_row + line_bytes
    blended_columns = band + line_bytes * lines * BAND
    sample_bytes = lines * BAND * 2

    stored = stored_bits(bits, packing)
    prefetch_samples = samples.minimum(_PREFETCH_BYTES * 8 // stored)
    prefetch_bytes = prefetch_samples * stored >> 3

    def blend_chunk(taps: Value, count: Value, x: Value, start: Value) -> Value:
        # A fresh frame is in no cache. Without the prefetch hint, a large one would evict the network's weights.
        next_rows = prefetch_bytes + row_bytes * lines * count - (samples * stored >> 3)
        ahead = prefetch_bytes.where((x + prefetch_samples).less_than(samples), next_rows)
        return _blend(taps, count, lambda row: _read(frame + row * row_bytes, x, ahead, bits, packing), start)

    def blend_rows(first: Value, line: Value) -> None:
        for row in (end_row - first).minimum(BLOCK).loop():
            taps = row_taps + ((first + row) * lines + line) * row_tap_count * _TAP_BYTES
            for done in row_tap_count.loop(_ROWS_AT_ONCE):
                count, rounding = (row_tap_count - done).minimum(_ROWS_AT_ONCE), _rounding(row_tap_count, CHUNK)
                is_last = (row_tap_count - done).less_than(_ROWS_AT_ONCE + 1)
                for step in samples.loop(CHUNK):
                    # The last chunk overlaps the one before it, so unfinished sums are kept apart, by step.
                    x, so_far = step.minimum(samples - CHUNK), partial_row + step * 2
                    start = so_far.load(U16, CHUNK).where(done, rounding)
                    total = blend_chunk(taps + done * _TAP_BYTES, count, x, start)
                    (blended_rows + row * line_bytes + x * 2).where(is_last, so_far).store(total)

    def transpose_into(columns: Value) -> None:
        for x in samples.loop(BLOCK):
            rows = [(blended_rows + line_bytes * row + x * 2).load(U16, BLOCK) for row in range(BLOCK)]
            for offset, column in enumerate(transposed(rows)):
                (columns + (x + offset) * sample_bytes).store(column)

    def blend_columns(plane: Value, into: Value) -> None:
        window = band + skipped_samples * sample_bytes
        for x in width.loop():
            taps = column_taps + (x * planes + plane) * column_tap_count * _TAP_BYTES
            start = _rounding(column_tap_count, BAND)
            total = _blend(taps, column_tap_count, lambda index: (window + index * BAND * 2).load(U16, BAND), start)
            (into + x * BAND * 2).store(total if yuv_planes else (total + 128) >> 8)

    def yuv_to_rgb() -> None:
        for x in width.loop():
            places = [blended_columns + (width * plane + x) * BAND * 2 for plane in range(yuv_planes)]
            for place, level in zip(places, _rgb_of([place.load(U16, BAND) for place in places]), strict=True):
                place.store(level)

    def transpose_to_target(top: Value, half: Value, plane: Value, source: Value) -> None:
        for x in width.loop(BLOCK):
            columns = [(source + ((x + n) * BAND + half) * 2).load(U16, BLOCK) for n in range(BLOCK)]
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
        if yuv_planes:
            for plane in planes.loop():
                blend_columns(plane, blended_columns + plane * width * BAND * 2)
            yuv_to_rgb()
        for plane in planes.loop():
            source = blended_columns + plane * width * BAND * 2 if yuv_planes else blended_columns
            if not yuv_planes:
                blend_columns(plane, source)
            for copy in copies.loop():
                for half in rows.loop(BLOCK):
                    transpose_to_target(top, half, plane + copy, source)


def _rgb_of(sums: list[Value]) -> list[Value]:
    """Turns the sums of Y, U and V into levels of R, G and B, or the sum of Y into grey. kernels.cu does the same."""
    luma, *chroma = (total.cast(U32) for total in sums)
    # The factors are BT.601's, times 1024. The lift keeps every result positive, and rounds it.
    lifted = [(luma - (16 << 8)) * 1192 + ((_LIFT << 18) + (1 << 17))]
    if chroma:
        grey, (u, v) = lifted[0], (total - (128 << 8) for total in chroma)
        lifted = [grey + v * 1634, grey - u * 401 - v * 832, grey + u * 2066]
    levels = [(total >> 18).cast(U16) for total in lifted]
    return [(level - level.minimum(_LIFT)).minimum(255) for level in levels]


def _blend(taps: Value, count: Value, samples_at: Callable[[Value], Value], start: Value) -> Value:
    def term(number: Value) -> Value:
        tap = taps + number * _TAP_BYTES
        weight = (tap + 4).load(U16).broadcast(start.value.type.count)
        return ((samples_at(tap.load(U32).cast(INDEX)).cast(U32) * weight.cast(U32)) >> 16).cast(U16)

    return count.sum(term, start)


def _rounding(taps: Value, lanes: int) -> Value:
    """Each product loses half a unit on average, so a sum starts with that. The cap keeps white from overflowing."""
    return (taps >> 1).minimum(63).cast(U16).broadcast(lanes)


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
