"""Learns what a model's parts look like from pictures of them. It needs neither labels nor the network."""

import base64
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from edgeinspect.config.regions import RegionConfig, TileConfig
from edgeinspect.core.errors import DataError, ModelError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.sampling import evenly
from edgeinspect.inference.appearance import APPEARANCE_KEY, Appearance, fill_of
from edgeinspect.inference.appearance_kernels import COLUMNS
from edgeinspect.inference.description import input_shape, manifest_of
from edgeinspect.inference.geometry import Placement, Size, placements
from edgeinspect.inference.letterbox import letterbox_into
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.patches import is_grey, patch_corners, patch_features, summarise
from edgeinspect.inference.simulated_faults import simulated_faults
from edgeinspect.system.atomic_files import replacing

_CHANGES = ((1.0, 0, 0), (0.9, 3, 2), (1.1, -2, -3))
"""Gains, and shifts in pixels, that must not matter. The first leaves the picture as it is."""
_FLOOR = 0.05
"""The least standard deviation in any direction, which keeps a few near-equal pictures from setting a hair trigger."""
_PICTURES_A_CLUSTER, _MOST_CLUSTERS = 40, 16
_SHRINKAGE = 20
"""The covariance that all clusters share counts as this many pictures in each."""
_FOLDS = 10
_LEAST_LIMIT = 5.0
_LEAST_CHROMA, _LEAST_COLOURED_SHARE = 0.3, 0.05
_MOST_PICTURES = 1500
_MOST_SPOILT_TILES = 6
_NEAREST_FAULTS, _WIDEST_LIMIT = 0.1, 3.5
"""The limit widens until it takes in this share of the simulated faults, or so many median distances."""
_GUARD_DEVIATIONS = 3.2
"""With many pictures, a guard stands between this many standard deviations from its cluster and twice as many."""
_FAULT_SPREAD_WEIGHT = 0.3

_Item = TypeVar("_Item")


class _Clusters(NamedTuple):
    means: np.ndarray
    whitening: np.ndarray

    def squared_distances(self, summaries: np.ndarray) -> np.ndarray:
        """(clusters, summaries)"""
        return np.square((summaries - self.means[:, None]) @ self.whitening).sum(axis=2)


def evenly_chosen(pictures: Sequence[_Item]) -> Sequence[_Item]:
    """As many of a large data set's pictures as are worth reading."""
    return evenly(pictures, _MOST_PICTURES)


def store_appearance(path: Path, pictures: Iterable[Picture | tuple[Picture, RegionConfig | None]]) -> Appearance:
    """Rewrites any ONNX model so that it knows five or more pictures of parts, good or bad, whole or in a region."""
    import onnx

    file = open_model(path)
    if file.built_for:
        raise ModelError(f"{path} is an engine. Store the pictures' appearance in its ONNX model, and build it again.")
    _, channels, height, width = input_shape(file)
    manifest = manifest_of(file)
    tile = TileConfig() if manifest and manifest.input.tiled else None
    shown = ((each, None) if isinstance(each, Picture) else each for each in pictures)
    appearance = learn_appearance(shown, (width, height), channels, tile)
    model = onnx.load(path)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, metadata | {APPEARANCE_KEY: appearance.model_dump_json()})
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
    return appearance


def learn_appearance(
    pictures: Iterable[tuple[Picture, RegionConfig | None]],
    input_size: Size,
    channels: int,
    tile: TileConfig | None,
    *,
    mosaic: bool = False,
) -> Appearance:
    """Each picture comes with the region of it that the model is shown.

    A colour model, or any with `mosaic`, also learns the pictures as a Bayer camera sends them, with softer detail.
    """
    summaries, negatives, fault_shifts, coloured, grey, fills = [], [], [], [], [], []
    random = np.random.default_rng(0)
    for picture, region in pictures:
        view = placements(picture.size, input_size, region, tile)
        if any(len(patch_corners(placement)) for placement in view):
            features = _features_with_changes(picture, view, channels, _CHANGES)
            if mosaic or channels == 3:
                as_bayer = encoded_as(picture.to_bgr(), PIXEL_FORMATS["BayerRG8"])
                features += _features_with_changes(as_bayer, view, channels, _CHANGES[:1])
            summaries.append([summarise(patches) for patches in features[::2]])
            negatives.append([summarise(patches) for patches in features[1::2]])
            fault_shifts.append(_fault_shifts(picture, view, channels, random))
            coloured.append(np.abs(features[0][:, -2:]).max() > _LEAST_CHROMA)
            grey.append(is_grey(features[0]))
            fills.append(fill_of(view[0]))
    if not summaries:
        raise DataError("No picture shows enough to learn what the parts look like. Check the crop and the masks.")
    parts, opposites = np.array(summaries, float), np.array(negatives, float)
    count = int(np.clip(len(parts) // _PICTURES_A_CLUSTER, 1, _MOST_CLUSTERS))
    # Among parts that vary widely, one's negative can pass for another. Then the negatives get clusters too.
    kinds = [parts, opposites] if count > 1 else [parts]
    fitted = [_fit(kind, count) for kind in kinds]
    held_out = [_held_out_squared_distances(kind, parts[:, 0], count) for kind in kinds]
    faults = parts[:, :1] + np.array(fault_shifts)
    to_faults = fitted[0].squared_distances(np.concatenate(faults)).min(axis=0)
    return Appearance(
        pictures=len(parts),
        colour=bool(np.mean(coloured) >= _LEAST_COLOURED_SHARE),
        some_grey=any(grey),
        least_fill=min(fills),
        clusters=len(fitted[0].means),
        limit=round(_limit(np.sqrt(held_out[0]), np.sqrt(to_faults)), 2),
        negative_margin=round(max(float(np.quantile(held_out[0] - held_out[-1], 0.997)), 0) + 2, 2),
        means_float32_base64=_encoded([clusters.means for clusters in fitted], "<f4"),
        whitening_float16_base64=_encoded([clusters.whitening for clusters in fitted], "<f2"),
        guards_float16_base64=_encoded(_guards(fitted[0], parts[:, 0], faults), "<f2"),
    )


def _features_with_changes(
    picture: Picture, view: Sequence[Placement], channels: int, changes: Sequence[tuple[float, int, int]]
) -> list[np.ndarray]:
    """For each change in turn, the picture's patches and then its negative's."""
    planes = np.empty((channels, *view[0].input_size[::-1]), np.uint8)
    by_placement = []
    for placement in view:
        letterbox_into(planes, picture, placement)
        changed = [_changed(planes, placement, *change) for change in changes]
        by_placement.append([patch_features(each, placement) for one in changed for each in (one, ~one)])
    return [np.concatenate(patches) for patches in zip(*by_placement, strict=True)]


def _fault_shifts(
    picture: Picture, view: Sequence[Placement], channels: int, random: np.random.Generator
) -> np.ndarray:
    """Returns how each simulated fault moves the picture's summary, as (faults, summary)."""
    planes = np.empty((channels, *view[0].input_size[::-1]), np.uint8)
    by_placement = []
    for placement in evenly([each for each in view if len(patch_corners(each))], _MOST_SPOILT_TILES):
        letterbox_into(planes, picture, placement)
        inputs = chain([planes], simulated_faults(planes, placement.content, random))
        by_placement.append([patch_features(each, placement) for each in inputs])
    unspoilt, *spoilt = (summarise(np.concatenate(patches)) for patches in zip(*by_placement, strict=True))
    return np.array(spoilt) - unspoilt


def _changed(planes: np.ndarray, placement: Placement, gain: float, across: int, down: int) -> np.ndarray:
    left, top, right, bottom = placement.content
    changed, shift = planes.copy(), np.array([[1, 0, across], [0, 1, down]], np.float32)
    for content in changed[:, top:bottom, left:right]:
        moved = cv2.warpAffine(content, shift, content.shape[::-1], None, cv2.INTER_NEAREST, cv2.BORDER_REFLECT)
        content[...] = cv2.convertScaleAbs(moved, alpha=gain)
    return changed


def _fit(summaries: np.ndarray, count: int) -> _Clusters:
    """At most `count` Gaussian clusters for (pictures, changes, summary)."""
    unchanged = summaries[:, 0]
    labels = _k_means(unchanged, count)
    for _ in range(3 if count > 1 else 1):
        groups = [summaries[labels == label].reshape(-1, unchanged.shape[1]) for label in np.unique(labels)]
        means = np.array([group.mean(axis=0) for group in groups])
        scatters = np.array([(group - mean).T @ (group - mean) for group, mean in zip(groups, means, strict=True)])
        sizes = np.array([len(group) for group in groups])[:, None, None]
        shared, weight = scatters.sum(axis=0) / sizes.sum(), _SHRINKAGE * summaries.shape[1]
        # Few pictures show too few of the directions in which parts differ, so each feature gets room of its own.
        room = np.diag(_FLOOR**2 + np.diag(shared) * 2 / len(summaries))
        factors = np.linalg.cholesky((scatters + weight * shared) / (sizes + weight) + room)
        clusters = _Clusters(means, np.linalg.inv(factors).transpose(0, 2, 1))
        volumes = 2 * np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        labels = (clusters.squared_distances(unchanged) + volumes).argmin(axis=0)
    return clusters


def _k_means(points: np.ndarray, count: int) -> np.ndarray:
    cv2.setRNGSeed(1)
    criteria = cv2.TERM_CRITERIA_MAX_ITER, 20, 0
    labels = np.zeros((len(points), 1), np.int32)
    if count > 1:
        cv2.kmeans(points.astype(np.float32), count, labels, criteria, 1, cv2.KMEANS_PP_CENTERS)
    return labels.ravel()


def _held_out_squared_distances(summaries: np.ndarray, probes: np.ndarray, count: int) -> np.ndarray:
    """From each picture's probe to clusters learnt without it or its neighbours, which may show the same part."""
    folds = np.arange(len(summaries)) // np.clip(len(summaries) // 100, 1, 8) % _FOLDS
    distances = np.zeros(len(summaries))
    for fold in np.unique(folds) if len(summaries) > 1 else ():
        clusters = _fit(summaries[folds != fold], count)
        distances[folds == fold] = clusters.squared_distances(probes[folds == fold]).min(axis=0)
    return distances


def _limit(distances: np.ndarray, to_faults: np.ndarray) -> float:
    """Few pictures show little of the tail, so the median sets the least limit. A stray picture cannot push it far.

    Where faults lie well beyond that, the gap is left to the rare good part, and the guards stop the nearest faults.
    """
    median = float(np.median(distances))
    least = median * np.interp(np.log10(len(distances)), (1.7, 3), (2.1, 1.6))
    needed = float(np.clip(np.quantile(distances, 0.99, method="higher"), least, 2.4 * median))
    return max(_LEAST_LIMIT, needed, min(float(np.quantile(to_faults, _NEAREST_FAULTS)), _WIDEST_LIMIT * median))


def _guards(clusters: _Clusters, parts: np.ndarray, faults: np.ndarray) -> list[np.ndarray]:
    """For each cluster, returns (summary, `COLUMNS`) linear discriminants, each 1 about half way to one kind of fault.

    A distance adds up every direction's noise, so it misses a fault that moves a picture only a little, but one way.
    """
    labels = clusters.squared_distances(parts).argmin(axis=0)
    # Few pictures understate how far good parts spread, as in Student's t.
    least = _GUARD_DEVIATIONS * np.sqrt(1 + 10 / len(parts))
    guards = []
    for label, (mean, whitening) in enumerate(zip(*clusters, strict=True)):
        guard = np.zeros((len(mean), COLUMNS))
        own = faults[labels == label] if label in labels else faults
        for number, spoilt in enumerate((own.swapaxes(0, 1) - mean) @ whitening):
            shift = spoilt.mean(axis=0)
            spread = (spoilt - shift).T @ (spoilt - shift) / (len(spoilt) + 10)
            direction = np.linalg.solve(np.eye(len(mean)) + _FAULT_SPREAD_WEIGHT * spread, shift)
            direction /= max(float(np.linalg.norm(direction)), 1e-9)
            guard[:, number] = whitening @ direction / np.clip(direction @ shift / 2, least, 2 * least)
        guards.append(guard)
    return guards


def _encoded(tables: Sequence[np.ndarray], dtype: str) -> str:
    return base64.b64encode(np.concatenate(tables).astype(dtype).tobytes()).decode()
