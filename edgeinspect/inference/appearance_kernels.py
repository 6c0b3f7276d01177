"""These are the inner loops of the check of appearance. In NumPy, their many small steps cost a tenth of a frame.

They check no bounds. Parameters are addresses of contiguous arrays, float32 unless noted, or counts of at least one.
"""

import math
from collections.abc import Callable
from functools import cache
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
SCRATCH_FLOATS = 2 * PATCH_SAMPLES * BLOCK
_ROW = 4 * BLOCK


def sparse_table(matrices: list[np.ndarray]) -> np.ndarray:
    """Packs matrices that are mostly zero: for each, its columns and their length, then each entry's place and bits."""
    words = []
    for matrix in matrices:
        rows = np.argsort(matrix == 0, axis=0, kind="stable")[: np.count_nonzero(matrix, axis=0).max()]
        weights = np.take_along_axis(matrix, rows, axis=0).astype(np.float32).view(np.int32)
        words += [np.array(rows.T.shape), np.stack([rows.T * _ROW, weights.T], axis=-1).ravel()]
    return np.concatenate(words).astype(np.int32)


def features(
    *, patches: Value, count: Value, table: Value, floors: Value, mix: Value, scratch: Value, out: Value
) -> None:
    """out = log((patches @ across @ down) ** 2 @ bands + floors) @ mix, with those three in a `sparse_table`.

    `patches` is uint8, and their `count` is a multiple of `BLOCK`. No matrix has more than `PATCH_SAMPLES` columns.
    """
    first, second, zero = scratch, scratch + PATCH_SAMPLES * _ROW, count * 0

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
                start = patches + (block + half) * PATCH_SAMPLES + sample
                rows = [(start + patch * PATCH_SAMPLES).load(U8, 16).cast(U16) for patch in range(16)]
                target = first + sample * _ROW + half * 4
                for offset, column in enumerate(transposed(rows)):
                    (target + offset * _ROW).store(column.cast(F32))
        down = multiply(table, first, second, lambda total, _: total)
        bands = multiply(down, second, first, lambda total, _: total * total)
        multiply(bands, first, second, lambda total, band: _log(total + (floors + band * 4).load(F32).broadcast(BLOCK)))
        for patch in (zero + BLOCK).loop():

            def mixed(band: Value, logs: Value = second + patch * 4) -> Value:
                weights = (mix + band * FEATURE_COUNT * 4).load(F32, FEATURE_COUNT)
                return weights * (logs + band * _ROW).load(F32).broadcast(FEATURE_COUNT)

            total = bands.load(U32).cast(INDEX).sum(mixed, count.constant(F32, FEATURE_COUNT, 0.0))
            (out + (block + patch) * FEATURE_COUNT * 4).store(total)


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


def summary(
    *, features: Value, ranked: Value, count: Value, cut: Value, weights: Value, ranges: Value, out: Value
) -> None:
    """out = weights @ ranked, and then the covariances of the first `RELATED` features with the very first.

    `ranked` is `features` with each column sorted. For the covariances, the `cut` highest and lowest are clipped.
    """
    row_bytes = FEATURE_COUNT * 4
    for number in ranges.loop():

        def weighted(row: Value, shares: Value = weights + number * count * 4) -> Value:
            share = (shares + row * 4).load(F32).broadcast(FEATURE_COUNT)
            return (ranked + row * row_bytes).load(F32, FEATURE_COUNT) * share

        (out + number * row_bytes).store(count.sum(weighted, count.constant(F32, FEATURE_COUNT, 0.0)))
    low, high = ((ranked + row * row_bytes).load(F32, RELATED) for row in (cut, count - 1 - cut))

    def clipped(row: Value) -> Value:
        return (features + row * row_bytes).load(F32, RELATED).maximum(low).minimum(high)

    def mean_of(term: Callable[[Value], Value]) -> Value:
        return count.sum(term, count.constant(F32, RELATED, 0.0)) / count.cast(F32).broadcast(RELATED)

    def product(row: Value) -> Value:
        centred = clipped(row) - means
        return centred * centred.shuffle([0] * RELATED)

    means = mean_of(clipped)
    (out + ranges * row_bytes).store(mean_of(product))


def column_table(whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts (clusters, n, n) into strips of `COLUMNS`, without their last rows of zeros. Returns them and their rows."""
    padded = np.pad(whitening, ((0, 0), (0, 0), (0, -whitening.shape[2] % COLUMNS)))
    strips = np.split(padded, padded.shape[2] // COLUMNS, axis=2)
    rows = [np.flatnonzero(strip.any(axis=(0, 2))).max(initial=0) + 1 for strip in strips]
    table = np.concatenate([strip[:, :count] for strip, count in zip(strips, rows, strict=True)], axis=1)
    return np.ascontiguousarray(table, np.float32), np.cumsum([0, *rows], dtype=np.int64)


def distances(
    *,
    summary: Value,
    means: Value,
    length: Value,
    table: Value,
    starts: Value,
    strips: Value,
    clusters: Value,
    parts: Value,
    out: Value,
) -> None:
    """Adds each cluster's squared distance to `out`, after two numbers that `out` starts with: a limit and a slack.

    `table` and the int64 `starts` are from `column_table`. The limit falls to the least distance among the first
    `parts` clusters. A sum stops once it passes the limit by the slack, which spares most of the table being read.
    """
    rows_a_cluster, slack = (starts + strips * 8).load(INDEX), (out + 4).load(F32)
    for cluster in clusters.loop():
        total, mean = out + 8 + cluster * 4, means + cluster * length * 4
        for strip in strips.loop():
            with (total.load(F32).less_than(out.load(F32) + slack)).if_set():
                start, end = (starts + strip * 8).load(INDEX), (starts + strip * 8 + 8).load(INDEX)
                matrix = table + (cluster * rows_a_cluster + start) * COLUMNS * 4

                def term(row: Value, matrix: Value = matrix, mean: Value = mean) -> Value:
                    difference = (summary + row * 4).load(F32) - (mean + row * 4).load(F32)
                    return (matrix + row * COLUMNS * 4).load(F32, COLUMNS) * difference.broadcast(COLUMNS)

                whitened = (end - start).sum(term, length.constant(F32, COLUMNS, 0.0))
                total.store(total.load(F32) + (whitened * whitened).lanes_added())
        with cluster.less_than(parts).if_set():
            out.store(total.load(F32).minimum(out.load(F32)))


class Kernels(NamedTuple):
    features: Callable[..., None]
    summary: Callable[..., None]
    distances: Callable[..., None]


@cache
def kernels() -> Kernels:
    return Kernels(*(compiled(kernel, brief=True) for kernel in (features, summary, distances)))
