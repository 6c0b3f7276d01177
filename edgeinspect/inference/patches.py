"""Sums a picture up in a few dozen numbers, from small patches of the network's input.

Each patch gives its brightness, its colour and its amount of detail by size and direction. The summary is how each of
those is spread over the patches. It does not depend on the network, its precision or its back end.

Models store what they learnt in these terms, so any change here needs a new `Appearance.format_version`.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from edgeinspect.inference.geometry import Placement

SIDE = 8
BLOCK = 32
"""Patches are multiplied this many at a time. A larger product would wake BLAS's threads, which then spin."""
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


def _filters() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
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
    means: dict[str, Any] = {
        "mean": np.s_[:SIDE],
        "centre": np.s_[3:5, 3:5],
        "g": _MIDDLE_ROW,
        "r": SIDE,
        "b": SIDE + 1,
    }
    for name, place in means.items():
        weights = np.zeros((SIDE + 2, SIDE))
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
    tables = np.reshape(filters, (len(names), -1)).T, bands / bands.sum(axis=0), floors, np.transpose(mix)
    return tuple(np.ascontiguousarray(table, np.float32) for table in tables)  # type: ignore[return-value]


_FILTERS, _BANDS, _FLOORS, _MIX = _filters()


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
    pixels = planes.reshape(-1, SIDE).take(_row_numbers(placement, channels), axis=0).astype(np.float32)
    if planes.dtype.kind == "f":
        pixels *= 255
    responses = pixels.reshape(-1, BLOCK, len(_FILTERS)) @ _FILTERS
    responses *= responses
    energies = responses @ _BANDS
    energies += _FLOORS
    return (np.log(energies, out=energies) @ _MIX).reshape(-1, len(FEATURES))


def is_grey(features: np.ndarray) -> bool:
    return bool(np.abs(features[:, -2:]).max() < 1e-4)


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
