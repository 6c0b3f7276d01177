"""These are the inner loops of decoding and NMS. In NumPy, their many small steps cost an eighth of a fast frame.

They check no bounds. Parameters are counts of at least one, or addresses of contiguous arrays, float32 unless noted.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from edgeinspect.inference.simd import F32, INDEX, U32, Value, compiled, vector_of

LANES = 8
COLUMNS = 6
_LANE_NUMBERS = list(range(LANES))
_LEAST_SIZE = [0, 0, 0.05, 0.05]
"""The box of a tiny defect can come out inverted. It is still a defect, so it gets this size."""
_GONE = -math.inf


def distances(
    *,
    logits: Value,
    cells: Value,
    classes: Value,
    centres: Value,
    stride: Value,
    min_scores: Value,
    tally: Value,
    room: Value,
    xyxy: Value,
    scores: Value,
    class_ids: Value,
) -> None:
    """Appends the candidates of one level of (4 + classes, cells) logits. `centres` is (cells, 4): x and y, twice.

    `tally` holds the highest logit so far, one that is too low to pass, and the best score, which becomes NaN if any
    logit is not finite. The int64 `class_ids` has one entry more than the `room` of the outputs. That counts the
    candidates, even those that find no room.
    """
    count, last = class_ids + room * 8, (classes + 4) * cells - 4

    def append(class_id: Value, cell: Value, score: Value) -> None:
        place = count.load(INDEX)
        count.store(place + 1)
        with place.less_than(room).if_set():
            sides = vector_of([(logits + (cells * side + cell) * 4).load(F32) for side in range(4)])
            corners = (centres + cell * 16).load(F32, 4) + sides * [-1, -1, 1, 1]
            (xyxy + place * 16).store(corners * stride.cast(F32).broadcast(4))
            (scores + place * 4).store(score)
            (class_ids + place * 8).store(class_id)

    for class_id in classes.loop():
        row = (class_id + 4) * cells
        for first in cells.loop(4):
            least = tally.load(F32).minimum((tally + 4).load(F32))
            # Four values may reach into another row. That does no harm, since they only lead to a closer look.
            with least.less_than(_largest((logits + (row + first).minimum(last) * 4).load(F32, 4))).if_set():
                for cell in cells.minimum(first + 4).loop(1, first):
                    logit = (logits + (row + cell) * 4).load(F32)
                    score = _sigmoid(logit.broadcast(4)).lane(0)
                    tally.store(tally.load(F32).maximum(logit))
                    (tally + 8).store((tally + 8).load(F32).maximum(score))
                    with score.less_than((min_scores + class_id * 4).load(F32)).if_clear():
                        append(class_id, cell, score)

    def zeros(number: Value) -> Value:
        return (logits + (number * 4).minimum(last) * 4).load(F32, 4) * 0.0

    (tally + 8).store((tally + 8).load(F32) + ((last + 7) >> 2).sum(zeros, cells.constant(F32, 4, 0.0)).lanes_added())


def survivors(
    *,
    xyxy: Value,
    scores: Value,
    class_ids: Value,
    count: Value,
    scratch: Value,
    room: Value,
    kept_xyxy: Value,
    kept_scores: Value,
    kept_class_ids: Value,
) -> None:
    """Keeps the best box, drops those of its class that overlap it, and repeats. Of equal scores, the first wins.

    `scratch` starts with the IoU to exceed, and has `COLUMNS * (count + LANES)` floats more. Class ids are int64.
    `kept_class_ids` has one entry more than the `room`, which starts at zero and counts the boxes that were kept.
    """
    chunks, kept = (count + (LANES - 1)) >> 3, kept_class_ids + room * 8
    columns = [scratch + 4 + chunks * (LANES * 4 * number) for number in range(COLUMNS)]
    waiting, limit = columns[-1], scratch.load(F32).broadcast(LANES)

    def chunk_of(column: Value, chunk: Value) -> Value:
        return (column + chunk * (LANES * 4)).load(F32, LANES)

    for column in columns:
        (column + (chunks - 1) * (LANES * 4)).store(count.constant(F32, LANES, _GONE))
    for box in count.loop():
        corners = (xyxy + box * 16).load(F32, 4)
        corners = corners.maximum(corners.shuffle([0, 1, 0, 1]) + _LEAST_SIZE)
        row = *map(corners.lane, range(4)), (class_ids + box * 8).load(INDEX).cast(F32), (scores + box * 4).load(F32)
        for column, value in zip(columns, row, strict=True):
            (column + box * 4).store(value)

    def first_with(score: Value) -> Value:
        def earliest(so_far: Value, chunk: Value) -> Value:
            places = (chunk * LANES).cast(U32).broadcast(LANES) + _LANE_NUMBERS
            return so_far.where(chunk_of(waiting, chunk).less_than(score.broadcast(LANES)), so_far.minimum(places))

        return chunks.fold(earliest, (count - 1).cast(U32).broadcast(LANES)).across(Value.minimum).cast(INDEX)

    def drop_overlaps(best: list[Value]) -> None:
        left, top, right, bottom, class_id = (value.broadcast(LANES) for value in best)
        for chunk in chunks.loop():
            lefts, tops, rights, bottoms, others, left_over = (chunk_of(column, chunk) for column in columns)
            width, height = rights.minimum(right) - lefts.maximum(left), bottoms.minimum(bottom) - tops.maximum(top)
            shared = width.maximum(0.0) * height.maximum(0.0)
            iou = shared / ((right - left) * (bottom - top) + (rights - lefts) * (bottoms - tops) - shared)
            drops = limit.less_than(iou) & (others - class_id).magnitude().less_than(0.5)
            (waiting + chunk * (LANES * 4)).store(count.constant(F32, LANES, _GONE).where(drops, left_over))

    for place in room.loop():
        with place.less_than(kept.load(INDEX) + 1).if_set():
            start = count.constant(F32, LANES, _GONE)
            score = _largest(chunks.fold(lambda so_far, chunk: so_far.maximum(chunk_of(waiting, chunk)), start))
            with count.constant(F32, None, _GONE).less_than(score).if_set():
                box = first_with(score)
                best = [(column + box * 4).load(F32) for column in columns[:-1]]
                (kept_xyxy + place * 16).store(vector_of(best[:4]))
                (kept_scores + place * 4).store(score)
                (kept_class_ids + place * 8).store((class_ids + box * 8).load(INDEX))
                kept.store(place + 1)
                (waiting + box * 4).store(count.constant(F32, None, _GONE))
                drop_overlaps(best)


def _largest(vector: Value) -> Value:
    return vector.across(Value.maximum)


def _sigmoid(logits: Value) -> Value:
    """The exponential is a whole power of two, written into a float's exponent, times a series for the rest."""
    exponent = (logits * -1.0).minimum(80.0).maximum(-80.0)
    biased = (exponent * math.log2(math.e) + 127.5).cast(U32)
    whole = biased.cast(F32) - 127.0
    # The logarithm of two comes in two pieces, so that the first product is exact.
    rest = exponent - whole * (355 / 512) - whole * (math.log(2) - 355 / 512)
    one = series = logits.constant(F32, logits.value.type.count, 1.0)
    for term in range(7, 0, -1):
        series = one + series * rest * (1 / term)
    return one / (one + series * (biased << 23).bits_as(F32))


def own_array(array: np.ndarray, dtype: type[np.generic]) -> np.ndarray:
    """Returns the array in the form whose address a kernel can take. It is copied only if need be."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


class Kernels(NamedTuple):
    distances: Callable[..., None]
    survivors: Callable[..., None]


@cache
def kernels() -> Kernels:
    return Kernels(*(compiled(kernel, brief=True) for kernel in (distances, survivors)))
