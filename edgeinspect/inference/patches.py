"""Sums a picture up in a few dozen numbers, from small patches of the network's input.

Each patch gives its brightness, its colour and its amount of detail by size and direction. The summary is how each of
those is spread over the patches. It does not depend on the network, its precision or its back end.

Models store what they learnt in these terms, so any change here needs a new `Appearance.format_version`.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeinspect.inference.appearance_kernels import (
    BLOCK,
    FEATURE_COUNT,
    MOST_TO_SORT,
    PADDED_ROW,
    QUANTILE_EDGES,
    QUANTILES,
    SUMMARY_LENGTH,
    kernels,
    sorting_network,
    sparse_table,
)
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.simd import address

SIDE = 8
_FEWEST, _MOST, _SHARE = 192, 768, 1 / 6
_MIDDLE_ROW = 3
_NO_COLOUR = 1e-4
_DARK = 8.0
_GRAIN = 0.5
"""Grey levels of brightness, and of detail, below which differences count for little."""

FEATURES = (
    *("brightness", "coarse detail", "medium detail", "fine detail", "medium to coarse", "fine to medium"),
    *("coarse direction", "fine direction", "coarse diagonal", "fine diagonal", "spots", "red", "blue"),
)
"""All are logarithms, or differences of them. The colours come last, and are zero for grey."""


def _padded(features: np.ndarray) -> np.ndarray:
    return np.pad(features, ((0, 0), (0, PADDED_ROW - FEATURE_COUNT))).astype(np.float32, order="C", copy=False)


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
    return table, floors.astype(np.float32), _padded(np.transpose(mix))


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
def _row_offsets(placement: Placement, shape: tuple[int, ...]) -> np.ndarray:
    """Returns where each patch's rows start in an input of this shape: eight of green, and one each of red and blue."""
    channels, height, width = shape
    if (width, height) != placement.input_size or channels not in (1, 3):
        raise ValueError("The placement was made for another input.")
    left, top = patch_corners(placement).T[..., None]
    planes = np.array([1] * SIDE + [0, 2]) * (channels == 3)
    rows = planes * height + top + [*range(SIDE), _MIDDLE_ROW, _MIDDLE_ROW]
    return (rows * width + left).astype(np.uint32, order="C")


def patch_features(planes: np.ndarray, placement: Placement) -> np.ndarray:
    """(patches, features) of a (channels, height, width) input: uint8, or floats of 0 to 1."""
    offsets = _row_offsets(placement, planes.shape)
    count = len(offsets)
    features = np.empty((count, FEATURE_COUNT), np.float32)
    if not count:
        return features
    if planes.itemsize > 1 or not planes.flags.carray:
        rows = sliding_window_view(planes.ravel(), SIDE)[offsets]
        planes = rows if planes.itemsize == 1 else np.rint(rows * np.float32(255)).astype(np.uint8)
        offsets = np.arange(0, rows.size, SIDE, dtype=np.uint32)
    kernels().features(
        pixels=address(planes), offsets=address(offsets), count=count, out=address(features), **_ADDRESSES
    )
    return features


def is_grey(features: np.ndarray) -> bool:
    # The first patch nearly always settles it, for a tenth of the time.
    return abs(features.item(FEATURE_COUNT - 1)) < _NO_COLOUR and bool(np.abs(features[:, -2:]).max() < _NO_COLOUR)


def summarise(features: np.ndarray) -> np.ndarray:
    """The mean of each feature in each quantile range, and then how each size of detail goes with brightness."""
    count = len(features)
    if not count or features.shape != (count, FEATURE_COUNT):
        raise ValueError(f"Features of shape {features.shape} have no summary.")
    features, summary = np.ascontiguousarray(features, np.float32), np.empty(SUMMARY_LENGTH, np.float32)
    network = sorting_network(min(count, MOST_TO_SORT))
    ranked = _padded(np.sort(features, axis=0)) if count > MOST_TO_SORT else None
    kernels().summary(
        features=address(features),
        count=count,
        ranked=0 if ranked is None else address(ranked),
        network=address(network),
        pairs=len(network),
        cut=int(count * QUANTILE_EDGES[0]),
        out=address(summary),
    )
    return summary


def by_feature(summary: np.ndarray) -> dict[str, np.ndarray]:
    """Each feature's values in a summary, from the lowest quantile range to the highest."""
    return dict(zip(FEATURES, summary[: QUANTILES * len(FEATURES)].reshape(QUANTILES, -1).T, strict=True))
