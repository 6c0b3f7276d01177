"""Sums a picture up in a few dozen numbers, from small patches of the network's input.

Each patch gives its brightness, its colour and its amount of detail by size and direction. The summary is how each of
those is spread over the patches. It does not depend on the network, its precision or its back end.

Models store what they learnt in these terms, so any change here needs a new `Appearance.format_version`.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.patch_kernel import BATCH, LANES, RESPONSES, ROWS, SCRATCH_ROWS, SIDE, patch_kernel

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
_RELATED = 4
SUMMARY_LENGTH = QUANTILES * len(FEATURES) + _RELATED - 1


def _tables() -> np.ndarray:
    """A patch's features are log((patch @ filters) ** 2 @ bands + floors) @ mix."""
    steps = np.arange(SIDE)
    cosines = np.cos(np.pi * steps[:, None] * (steps + 0.5) / SIDE)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    filters, names = [], []
    for down in steps:
        for across in steps:
            frequency = np.hypot(down, across)
            if 0 < frequency < 6.5:
                size = "coarse" if frequency < 2.1 else "medium" if frequency < 4.1 else "fine"
                way = "x" if across > 2 * down else "y" if down > 2 * across else "d"
                filters.append(np.vstack([np.outer(cosines[down], cosines[across]), np.zeros((2, SIDE))]))
                names.append(f"{size} {way}")
    means = {"mean": np.s_[:SIDE], "centre": np.s_[3:5, 3:5], "g": _MIDDLE_ROW, "r": SIDE, "b": SIDE + 1}
    for name, place in means.items():
        weights = np.zeros((ROWS, SIDE))
        weights[place] = 1
        filters.append(weights / weights.sum())
        names.append(name)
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
    padded = [
        _padded(np.reshape(filters, (len(names), -1)).T, ROWS * SIDE, RESPONSES),
        _padded(bands / bands.sum(axis=0), RESPONSES, LANES),
        np.pad(floors, (0, LANES - len(floors)), constant_values=1),
        _padded(np.transpose(mix), LANES, LANES),
    ]
    flat = np.concatenate([table.ravel() for table in padded])
    room = np.empty(len(flat) + LANES, np.float32)
    aligned = room[-room.ctypes.data % 64 // 4 :][: len(flat)]  # A load across two cache lines takes twice as long.
    aligned[:] = flat
    return aligned


def _padded(table: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return np.pad(table, ((0, rows - table.shape[0]), (0, columns - table.shape[1])))


_TABLES = _tables()
_TABLES_ADDRESS = _TABLES.ctypes.data


@lru_cache(maxsize=512)
def patch_corners(placement: Placement) -> np.ndarray:
    """(patches, 2): the left and top of patches that are spread evenly over what the input shows of the picture."""
    columns, rows = (side // SIDE for side in placement.input_size)
    shown = placement.visible[: rows * SIDE, : columns * SIDE].reshape(rows, SIDE, columns, SIDE).all(axis=(1, 3))
    corners = np.argwhere(shown)[:, ::-1] * SIDE
    count = int(np.clip(rows * columns * _SHARE, _FEWEST, _MOST)) // 32 * 32
    # Steps of two irrational sizes cover a plane evenly, and never fall into step with a pattern on the part.
    order = np.argsort(corners // SIDE @ (0.7548776662, 0.5698402910) % 1, kind="stable")
    return corners[np.sort(order[:count])]


@lru_cache(maxsize=512)
def _row_starts(placement: Placement, channels: int) -> np.ndarray:
    """Where each patch's rows start in the input, in whole batches: eight of green, and one each of red and blue."""
    width, height = placement.input_size
    left, top = patch_corners(placement).T[..., None]
    planes = np.array([1] * SIDE + [0, 2]) * (channels == 3)
    rows = planes * height + top + [*range(SIDE), _MIDDLE_ROW, _MIDDLE_ROW]
    return np.pad(rows * width + left, ((0, -len(rows) % BATCH), (0, 0))).astype(np.int64, order="C")


def patch_features(planes: np.ndarray, placement: Placement) -> np.ndarray:
    """(patches, features) of a (channels, height, width) input: uint8, or floats of 0 to 1."""
    if planes.shape[:0:-1] != placement.input_size:
        raise ValueError("The placement was made for another input.")
    floats = planes.dtype != np.uint8
    planes = np.ascontiguousarray(planes, np.float32 if floats else None)
    starts = _row_starts(placement, len(planes))
    count = len(patch_corners(placement))
    # After the last patch's row comes room for the rest of its batch, and the kernel's working memory.
    features = np.empty((count + BATCH + SCRATCH_ROWS, LANES), np.float32)
    if count:
        first = features.ctypes.data
        scratch = first + (count + BATCH) * features.strides[0]
        patch_kernel(floats)(planes.ctypes.data, starts.ctypes.data, count, _TABLES_ADDRESS, first, scratch)
    return features[:count, : len(FEATURES)]


def summarise(features: np.ndarray) -> np.ndarray:
    """The mean of each feature in each quantile range, and then how each size of detail goes with brightness."""
    count = len(features)
    ranked = np.sort(features, axis=0)
    cut = int(count * _QUANTILE_EDGES[0])
    related = np.minimum(np.maximum(features[:, :_RELATED], ranked[cut, :_RELATED]), ranked[-1 - cut, :_RELATED])
    weights = _quantile_weights(count)
    light = related[:, 0] - weights[-1] @ related[:, 0]
    covariances = light @ related
    spread = math.sqrt(max(covariances[0], 0) / count) + 0.02
    return np.concatenate([(weights[:-1] @ ranked).ravel(), covariances[1:] * (2 / count / spread)])


def by_feature(summary: np.ndarray) -> dict[str, np.ndarray]:
    """Each feature's values in a summary, from the lowest quantile range to the highest."""
    return dict(zip(FEATURES, summary[: QUANTILES * len(FEATURES)].reshape(QUANTILES, -1).T, strict=True))


@lru_cache(maxsize=32)
def _quantile_weights(count: int) -> np.ndarray:
    """Rows that average each quantile range of sorted values, and a last one that averages them all."""
    ranks = np.arange(count + 1) / count
    ranges = [*pairwise(_QUANTILE_EDGES), (0, 1)]
    return np.array([np.diff(ranks.clip(low, high)) / (high - low) for low, high in ranges], np.float32)
