"""Sums a picture up in a few dozen numbers, from small patches of the network's input.

Each patch gives its brightness, its colour and its amount of detail by size and direction. The summary is how each of
those is spread over the patches. It does not depend on the network, its precision or its back end.

Models store what they learnt in these terms, so any change here needs a new `Appearance.format_version`.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from edgeinspect.inference.appearance_kernels import (
    BLOCK,
    PATCH_SAMPLES,
    RELATED,
    SCRATCH_FLOATS,
    kernels,
    sparse_table,
)
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.simd import address

SIDE = 8
_FEWEST, _MOST, _SHARE = 192, 768, 1 / 6
_MIDDLE_ROW = 3
_DARK = 8.0
_GRAIN = 0.5
"""Grey levels of brightness, and of detail, below which differences count for little."""
_QUANTILE_EDGES = (0.03, 0.12, 0.35, 0.65, 0.88, 0.97)
"""The extremes are left out, so that a small defect does not make a picture strange."""

FEATURES = (
    *("brightness", "coarse detail", "medium detail", "fine detail", "medium to coarse", "fine to medium"),
    *("coarse direction", "fine direction", "coarse diagonal", "fine diagonal", "spots", "red", "blue"),
)
"""All are logarithms, or differences of them. The colours come last, and are zero for grey."""
QUANTILES = len(_QUANTILE_EDGES) - 1
SUMMARY_LENGTH = QUANTILES * len(FEATURES) + RELATED - 1


def _filters() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A patch's features are log((patch @ across @ down) ** 2 @ bands + floors) @ mix. Three are packed in a table."""
    steps, rows = np.arange(SIDE), np.eye(SIDE + 2)
    cosines = np.cos(np.pi * steps[:, None] * (steps + 0.5) / SIDE)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    # Each filter is a column of weights, times one of these rows.
    across_rows: dict[object, np.ndarray] = dict(enumerate(cosines[:-1]))
    across_rows["centre"] = rows[3:5, :SIDE].mean(axis=0)
    filters: list[tuple[np.ndarray, object]] = []
    names = []
    for down in steps:
        for across in steps:
            frequency = np.hypot(down, across)
            if 0 < frequency < 6.5:
                size = "coarse" if frequency < 2.1 else "medium" if frequency < 4.1 else "fine"
                way = "x" if across > 2 * down else "y" if down > 2 * across else "d"
                filters.append((cosines[down] @ rows[:SIDE], across))
                names.append(f"{size} {way}")
    level = cosines[0, 0]
    means = {
        "mean": (rows[:SIDE].mean(axis=0) * level, 0),
        "centre": (rows[3:5].mean(axis=0), "centre"),
        "g": (rows[_MIDDLE_ROW] * level, 0),
        "r": (rows[SIDE] * level, 0),
        "b": (rows[SIDE + 1] * level, 0),
    }
    filters += means.values()
    names += means
    across_matrix = np.kron(rows, np.transpose([*across_rows.values()]))
    down_matrix = np.transpose([np.kron(column, [key == row for key in across_rows]) for column, row in filters])
    used = down_matrix.any(axis=1)
    kinds = list(dict.fromkeys(names))
    bands = np.array([[name == kind for kind in kinds] for name in names], float)
    floors = np.array([_DARK if kind in means else _GRAIN for kind in kinds]) ** 2

    def log_of(*prefixes: str) -> np.ndarray:
        chosen = np.array([kind.startswith(prefixes) for kind in kinds])
        return chosen / chosen.sum() / 2

    coarse, medium, fine = log_of("coarse"), log_of("medium"), log_of("fine")
    mix = [
        *(2 * log_of("mean"), coarse, medium, fine, medium - coarse, fine - medium),
        log_of("coarse x") - log_of("coarse y"),
        log_of("medium x", "fine x") - log_of("medium y", "fine y"),
        log_of("coarse d") - coarse,
        log_of("medium d", "fine d") - (medium + fine) / 2,
        4 * (log_of("centre") - log_of("mean")),
        *(3 * (log_of(colour) - log_of("g")) for colour in "rb"),
    ]
    table = sparse_table([across_matrix[:, used], down_matrix[used], bands / bands.sum(axis=0)])
    return table, floors.astype(np.float32), np.ascontiguousarray(np.transpose(mix), np.float32)


_TABLES = dict(zip(("table", "floors", "mix"), _filters(), strict=True))
_ADDRESSES = {name: address(table) for name, table in _TABLES.items()}


@lru_cache(maxsize=512)
def patch_corners(placement: Placement) -> np.ndarray:
    """(patches, 2): the left and top of patches that are spread evenly over what the input shows of the picture."""
    columns, rows = (side // SIDE for side in placement.input_size)
    shown = placement.visible[: rows * SIDE, : columns * SIDE].reshape(rows, SIDE, columns, SIDE).all(axis=(1, 3))
    corners = np.argwhere(shown)[:, ::-1] * SIDE
    if not len(corners):
        return corners
    wanted = min(max(rows * columns * _SHARE, _FEWEST), _MOST, len(corners) + BLOCK - 1)
    count = int(wanted) // BLOCK * BLOCK
    # Steps of two irrational sizes cover a plane evenly, and never fall into step with a pattern on the part.
    order = np.argsort(corners // SIDE @ (0.7548776662, 0.5698402910) % 1, kind="stable")
    return corners[np.sort(np.resize(order, count))]


@lru_cache(maxsize=512)
def _row_numbers(placement: Placement, channels: int) -> np.ndarray:
    """A patch is eight rows of green and one each of red and blue, in an input that is cut into rows of eight."""
    width, height = placement.input_size
    left, top = patch_corners(placement).T[..., None]
    planes = np.array([1] * SIDE + [0, 2]) * (channels == 3)
    rows = planes * height + top + [*range(SIDE), _MIDDLE_ROW, _MIDDLE_ROW]
    return (rows * (width // SIDE) + left // SIDE).ravel()


def patch_features(planes: np.ndarray, placement: Placement) -> np.ndarray:
    """(patches, features) of a (channels, height, width) input: uint8, or floats of 0 to 1."""
    channels, _, width = planes.shape
    if width % SIDE:
        planes = planes[..., : -(width % SIDE)]
    pixels = planes.reshape(-1, SIDE).take(_row_numbers(placement, channels), axis=0)
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels * np.float32(255)).astype(np.uint8)
    count = pixels.size // PATCH_SAMPLES
    memory = np.empty(SCRATCH_FLOATS + count * len(FEATURES), np.float32)
    if count:
        scratch = address(memory)
        out = scratch + 4 * SCRATCH_FLOATS
        kernels().features(patches=address(pixels), count=count, scratch=scratch, out=out, **_ADDRESSES)
    return memory[SCRATCH_FLOATS:].reshape(count, len(FEATURES)).copy()


def is_grey(features: np.ndarray) -> bool:
    return bool(np.abs(features[:, -2:]).max() < 1e-4)


def summarise(features: np.ndarray) -> np.ndarray:
    """The mean of each feature in each quantile range, and then how each size of detail goes with brightness."""
    count = len(features)
    if not count or features.shape != (count, len(FEATURES)):
        raise ValueError(f"Features of shape {features.shape} have no summary.")
    features = np.ascontiguousarray(features, np.float32)
    ranked, weights, summary = features.copy(), _quantile_weights(count), np.empty(SUMMARY_LENGTH + 1, np.float32)
    ranked.sort(axis=0)
    kernels().summary(
        features=address(features),
        ranked=address(ranked),
        count=count,
        cut=int(count * _QUANTILE_EDGES[0]),
        weights=address(weights),
        ranges=QUANTILES,
        out=address(summary),
    )
    variance, *covariances = summary[-RELATED:].tolist()
    summary[-RELATED:-1] = [2 * each / (math.sqrt(variance) + 0.02) for each in covariances]
    return summary[:-1]


def by_feature(summary: np.ndarray) -> dict[str, np.ndarray]:
    """Each feature's values in a summary, from the lowest quantile range to the highest."""
    return dict(zip(FEATURES, summary[: QUANTILES * len(FEATURES)].reshape(QUANTILES, -1).T, strict=True))


@lru_cache(maxsize=32)
def _quantile_weights(count: int) -> np.ndarray:
    """Rows that average each quantile range of sorted values."""
    ranks = np.arange(count + 1) / count
    ranges = pairwise(_QUANTILE_EDGES)
    return np.array([np.diff(ranks.clip(low, high)) / (high - low) for low, high in ranges], np.float32)
