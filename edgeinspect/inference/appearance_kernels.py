"""These are the inner loops of the check of appearance. In NumPy, their many small steps cost a tenth of a frame.

They check no bounds. Parameters are addresses of contiguous arrays, float32 unless noted, or counts of at least one.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edgeinspect.inference.simd import F32, INDEX, U8, U16, U32, Value, compiled, transposed

BLOCK = 32
"""So many patches are worked on at once, one in each lane."""
PATCH_SAMPLES = 80
FEATURE_COUNT = 13
RELATED = 4
COLUMNS = 16
"""A distance is summed over this many columns of a whitening matrix at a time."""
QUANTILE_EDGES = (0.03, 0.12, 0.35, 0.65, 0.88, 0.97)
"""The extremes are left out, so that a small defect does not make a picture strange."""
QUANTILES = len(QUANTILE_EDGES) - 1
SUMMARY_LENGTH = QUANTILES * FEATURE_COUNT + RELATED - 1
MOST_TO_SORT = 768
PADDED_ROW = 16
"""Rows of features are padded to this many floats, which fill whole vectors."""
_ROW = 4 * BLOCK
_PAIRS_AT_ONCE = 8


def sparse_table(matrices: list[np.ndarray]) -> np.ndarray:
    """Packs matrices that are mostly zero: for each, its columns and their length, then each entry's place and bits."""
    words = []
    for matrix in matrices:
        rows = np.argsort(matrix == 0, axis=0, kind="stable")[: np.count_nonzero(matrix, axis=0).max()]
        weights = np.take_along_axis(matrix, rows, axis=0).astype(np.float32).view(np.int32)
        words += [np.array(rows.T.shape), np.stack([rows.T * _ROW, weights.T], axis=-1).ravel()]
    return np.concatenate(words).astype(np.int32)


def features(
    *, pixels: Value, offsets: Value, count: Value, table: Value, floors: Value, mix: Value, out: Value
) -> None:
    """out = log((patches @ across @ down) ** 2 @ bands + floors) @ mix, with those three in a `sparse_table`.

    A patch is rows of eight uint8 `pixels`, which start at the uint32 `offsets`. The `count` of patches is a multiple
    of `BLOCK`. No matrix has more than `PATCH_SAMPLES` columns.
    """
    first, second, zero = count.on_stack(PATCH_SAMPLES * _ROW), count.on_stack(PATCH_SAMPLES * _ROW), count * 0

    def two_rows(offset: Value) -> Value:
        upper, lower = ((pixels + (offset + at).load(U32).cast(INDEX)).load(U8, 8) for at in (0, 4))
        return upper.shuffle(range(16), lower).cast(U16)

    def multiply(matrix: Value, source: Value, target: Value, finish: Callable[[Value, Value], Value]) -> Value:
        """Returns where the next matrix starts."""
        columns, length = matrix.load(U32).cast(INDEX), (matrix + 4).load(U32).cast(INDEX)
        for column in columns.loop():

            def term(number: Value, entries: Value = matrix + 8 + column * length * 8) -> Value:
                entry = entries + number * 8
                return (source + entry.load(U32).cast(INDEX)).load(F32, BLOCK) * (entry + 4).load(F32).broadcast(BLOCK)

            (target + column * _ROW).store(finish(length.sum(term, count.constant(F32, BLOCK, 0.0)), column))
        return matrix + 8 + columns * length * 8

    for block in count.loop(BLOCK):
        for half in (zero + BLOCK).loop(16):
            for sample in (zero + PATCH_SAMPLES).loop(16):
                start = offsets + (((block + half) * PATCH_SAMPLES + sample) >> 1)
                rows = [two_rows(start + patch * PATCH_SAMPLES // 2) for patch in range(16)]
                target = first + sample * _ROW + half * 4
                for offset, column in enumerate(transposed(rows)):
                    (target + offset * _ROW).store(column.cast(F32))
        down = multiply(table, first, second, lambda total, _: total)
        bands = multiply(down, second, first, lambda total, _: total * total)
        multiply(bands, first, second, lambda total, band: _log(total + (floors + band * 4).load(F32).broadcast(BLOCK)))
        for patch in (zero + BLOCK).loop():

            def mixed(band: Value, logs: Value = second + patch * 4) -> Value:
                weights = (mix + band * PADDED_ROW * 4).load(F32, PADDED_ROW)
                return weights * (logs + band * _ROW).load(F32).broadcast(PADDED_ROW)

            total = bands.load(U32).cast(INDEX).sum(mixed, count.constant(F32, PADDED_ROW, 0.0))
            (out + (block + patch) * FEATURE_COUNT * 4).store(total.shuffle(range(FEATURE_COUNT)))


def _log(positive: Value) -> Value:
    """Returns the natural logarithm, from the exponent's bits and the series of atanh for the rest."""
    bits = positive.bits_as(U32)
    mantissa = (bits & 0x007FFFFF | 0x3F800000).bits_as(F32)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = square * (2 / 11)
    for power in (9, 7, 5, 3):
        series = (series + 2 / power) * square
    return ((bits >> 23).cast(U16).cast(F32) - 127.0) * math.log(2) + (series + 2.0) * ratio


@lru_cache(maxsize=32)
def sorting_network(count: int) -> np.ndarray:
    """Returns the (pairs, 2) uint16 byte offsets of the rows that Batcher's merge exchange puts in order, in turn."""
    places, pairs = np.arange(count), [np.zeros((1, 2), int)]
    sizes = [1 << bits for bits in reversed(range((count - 1).bit_length()))]
    for size in sizes:
        for gap, side in [(size, 0), *((larger - size, size) for larger in sizes if larger > size)]:
            lower = np.flatnonzero(places[: count - gap] & size == side)
            pairs.append(np.column_stack([lower, lower + gap]))
    offsets = np.concatenate(pairs) * PADDED_ROW * 4
    return np.pad(offsets, ((0, -len(offsets) % _PAIRS_AT_ONCE), (0, 0))).astype(np.uint16)


def summary(
    *, features: Value, count: Value, ranked: Value, network: Value, pairs: Value, cut: Value, out: Value
) -> None:
    """Gives each feature's mean in each quantile range, and then how each of the next few goes with the first.

    `ranked` is `features` with each column sorted, in rows of `PADDED_ROW`. If it is 0, the `pairs` of a
    `sorting_network` sort up to `MOST_TO_SORT` rows. For the covariances, the `cut` highest and lowest are clipped.
    """
    own, row_bytes, sorted_bytes = count.on_stack(MOST_TO_SORT * PADDED_ROW * 4), FEATURE_COUNT * 4, PADDED_ROW * 4
    lanes = [lane % FEATURE_COUNT for lane in range(PADDED_ROW)]
    with ranked.less_than(1).if_set():
        for row in count.loop():
            padded = (features + row * row_bytes).load(F32, FEATURE_COUNT).shuffle(lanes)
            (own + row * sorted_bytes).store(padded)
        for first in pairs.loop(_PAIRS_AT_ONCE):
            # A load that follows a store may have to wait for it, so several pairs' places are read first.
            words = [(network + first * 4 + at).load(INDEX) for at in range(0, 4 * _PAIRS_AT_ONCE, 8)]
            for pair in (word >> bits for word in words for bits in (0, 32)):
                lower, upper = own + (pair & 0xFFFF), own + (pair >> 16 & 0xFFFF)
                one, other = lower.load(F32, PADDED_ROW), upper.load(F32, PADDED_ROW)
                lower.store(one.minimum(other) + 0.0)  # Without the sum this becomes a masked store, which is slow.
                upper.store(other.maximum(one))
    ranked = ranked.where(ranked, own)
    for number, edges in enumerate(pairwise(QUANTILE_EDGES)):
        start, end = (count.cast(F32) * edge for edge in edges)

        def weighted(step: Value, start: Value = start, end: Value = end) -> Value:
            row = start.cast(INDEX) + step
            share = ((row + 1).cast(F32).minimum(end) - row.cast(F32).maximum(start)) / (end - start)
            return (ranked + row * sorted_bytes).load(F32, PADDED_ROW) * share.broadcast(PADDED_ROW)

        total = (end.cast(INDEX) - start.cast(INDEX) + 1).sum(weighted, count.constant(F32, PADDED_ROW, 0.0))
        (out + number * row_bytes).store(total.shuffle(range(FEATURE_COUNT)))
    low, high = ((ranked + row * sorted_bytes).load(F32, RELATED) for row in (cut, count - 1 - cut))

    def clipped(row: Value) -> Value:
        return (features + row * row_bytes).load(F32, RELATED).maximum(low).minimum(high)

    def mean_of(term: Callable[[Value], Value]) -> Value:
        return count.sum(term, count.constant(F32, RELATED, 0.0)) / count.cast(F32).broadcast(RELATED)

    def product(row: Value) -> Value:
        centred = clipped(row) - means
        return centred * centred.shuffle([0] * RELATED)

    means = mean_of(clipped)
    covariances = mean_of(product)
    scaled = covariances * 2.0 / (covariances.shuffle([0] * RELATED).square_root() + 0.02)
    (out + QUANTILES * row_bytes).store(scaled.shuffle(range(1, RELATED)))


def column_table(whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts (clusters, n, n) into strips of `COLUMNS`, without their last rows of zeros. Returns them and their rows."""
    padded = np.pad(whitening, ((0, 0), (0, 0), (0, -whitening.shape[2] % COLUMNS)))
    strips = np.split(padded, padded.shape[2] // COLUMNS, axis=2)
    rows = [np.flatnonzero(strip.any(axis=(0, 2))).max(initial=0) + 1 for strip in strips]
    table = np.concatenate([strip[:, :count] for strip, count in zip(strips, rows, strict=True)], axis=1)
    return np.ascontiguousarray(table, np.float32), np.cumsum([0, *rows], dtype=np.int64)


def nearest(
    *,
    summary: Value,
    means: Value,
    table: Value,
    starts: Value,
    strips: Value,
    clusters: Value,
    parts: Value,
    guards: Value,
    bounds: Value,
    out: Value,
) -> None:
    """Fills `out` with four numbers about the first `parts` clusters and the rest, which are their negatives.

    They are the squared distance to the nearest part, that to the nearest negative, the part's number, and how many
    of its (`SUMMARY_LENGTH`, `COLUMNS`) `guards` exceed 1. `table` and the int64 `starts` are from `column_table`.
    `bounds` has a limit and a slack. A sum stops once it passes the limit, or the nearest part so far, by the slack,
    which spares most of the table being read.
    """
    total, rows_a_cluster = clusters.on_stack(4), (starts + strips * 8).load(INDEX)
    limit, slack = bounds.load(F32), (bounds + 4).load(F32)

    def product(cluster: Value, matrix: Value, rows: Value) -> Value:
        def term(row: Value) -> Value:
            difference = (summary + row * 4).load(F32) - (means + (cluster * SUMMARY_LENGTH + row) * 4).load(F32)
            return (matrix + row * COLUMNS * 4).load(F32, COLUMNS) * difference.broadcast(COLUMNS)

        return rows.sum(term, rows.constant(F32, COLUMNS, 0.0))

    out.store(clusters.constant(F32, 4, [math.inf, math.inf, 0.0, 0.0]))
    for cluster in clusters.loop():
        total.store(clusters.constant(F32, None, 0.0))
        for strip in strips.loop():
            with total.load(F32).less_than(out.load(F32).minimum(limit) + slack).if_set():
                start, end = (starts + strip * 8).load(INDEX), (starts + strip * 8 + 8).load(INDEX)
                whitened = product(cluster, table + (cluster * rows_a_cluster + start) * COLUMNS * 4, end - start)
                total.store(total.load(F32) + (whitened * whitened).lanes_added())
        least = out.where(cluster.less_than(parts), out + 4)
        with total.load(F32).less_than(least.load(F32)).if_set():
            least.store(total.load(F32))
            (out + 8).store(cluster.cast(F32).where(cluster.less_than(parts), (out + 8).load(F32)))
    part, ones = (out + 8).load(F32).cast(INDEX), clusters.constant(F32, COLUMNS, 1.0)
    towards_faults = product(part, guards + part * SUMMARY_LENGTH * COLUMNS * 4, part * 0 + SUMMARY_LENGTH)
    (out + 12).store(ones.where(ones.less_than(towards_faults), 0.0).lanes_added())


class Kernels(NamedTuple):
    features: Callable[..., None]
    summary: Callable[..., None]
    nearest: Callable[..., None]


@cache
def kernels() -> Kernels:
    return Kernels(*(compiled(kernel, brief=True) for kernel in (features, summary, nearest)))
