"""What a model's parts look like. A detector that finds nothing proves nothing unless the picture is one of those."""

import base64
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field, ValidationError, model_validator

from edgeinspect.core.errors import ModelError
from edgeinspect.core.frames import Picture
from edgeinspect.core.lazy_model import LazyModel
from edgeinspect.inference.appearance_kernels import COLUMNS, SUMMARY_LENGTH, column_table, kernels
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.patches import SIDE, by_feature, is_grey, patch_corners, summarise
from edgeinspect.inference.simd import address

APPEARANCE_KEY = "edgeinspect.appearance"
"""Its key in an ONNX file's metadata. It stands apart from the manifest, so that anyone's model can hold it."""
UNFAMILIAR = "the picture is not like the parts this model learnt"
GREY_SOURCE = "the picture is grey, and this model learnt from colour. Set a colour pixel format"
_SLIVER_FILL, _SLIVER_SCALE = 1 / 8, 1 / 2
_NEARLY_WHITE = 2 * np.log(245)
_LEAST_OUTSIDE_BOXES = 0.7
"""The share of a picture that must be left to judge by, once its defects are set aside."""


class Appearance(LazyModel):
    """Clusters of picture summaries, each a mean and a whitening matrix. No picture can be rebuilt from them."""

    model_config = ConfigDict(allow_inf_nan=False)

    format_version: Literal[1] = 1
    pictures: int
    """How many it was learnt from."""
    colour: bool
    """Colour shows in its parts or their defects, so it needs a colour source."""
    some_grey: bool = False
    """Some of the pictures had no colour at all."""
    least_fill: float
    """The least share of the input's width or height that one of those pictures filled."""
    clusters: int = Field(gt=0)
    """The number that describe parts. Any further ones describe the parts' negatives."""
    limit: float = Field(gt=0)
    """The greatest Mahalanobis distance from a familiar picture to its nearest cluster."""
    negative_margin: float = 0
    """By how much, in squared distance, a familiar picture may be nearer to a negative than to a part."""
    means_float32_base64: str
    whitening_float16_base64: str
    guards_float16_base64: str = ""
    """For each cluster of parts, directions in which faults lie. A familiar picture goes no further than 1 in any."""

    @model_validator(mode="after")
    def _tables_are_whole(self) -> "Appearance":
        means, whitening, guards = self._tables
        is_finite = np.isfinite(means.sum() + whitening.sum() + guards.sum())
        if not (len(means) == len(whitening) >= self.clusters == len(guards) and is_finite):
            raise ValueError("its tables are incomplete")
        return self

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def table(text: str, dtype: str, *shape: int) -> np.ndarray:
            return np.frombuffer(base64.b64decode(text), dtype).astype(np.float32).reshape(-1, SUMMARY_LENGTH, *shape)

        means = table(self.means_float32_base64, "<f4")
        whitening = table(self.whitening_float16_base64, "<f2", SUMMARY_LENGTH)
        guards = table(self.guards_float16_base64, "<f2", COLUMNS)
        if not len(guards):
            guards = np.zeros((min(self.clusters, len(means)), SUMMARY_LENGTH, COLUMNS), np.float32)
        return means, whitening, guards

    @cached_property
    def _clusters(self) -> "_Clusters":
        # The extra one keeps a sum that stops early clear of both comparisons.
        return _Clusters(*self._tables, self.limit**2, max(-self.negative_margin, 0) + 1)

    def knows(self, summary: np.ndarray) -> bool:
        to_part, to_negative, _, guards_crossed = self._clusters.nearest(summary)
        return to_part <= self.limit**2 and to_part <= to_negative + self.negative_margin and not guards_crossed

    def nearest_mean(self, summary: np.ndarray) -> np.ndarray:
        means, whitening = (table[: self.clusters] for table in self._tables[:2])
        return means[np.square((summary - means)[:, None] @ whitening).sum(axis=(1, 2)).argmin()]


class _Clusters:
    """The tables in the kernel's form. The clusters that have guards describe parts, and the rest their negatives."""

    def __init__(
        self, means: np.ndarray, whitening: np.ndarray, guards: np.ndarray, limit: float, slack: float
    ) -> None:
        table, starts = column_table(whitening)
        bounds = np.array([min(limit, 1e38), slack], np.float32)
        self._arrays = {"means": means, "table": table, "starts": starts, "guards": guards, "bounds": bounds}
        self._arguments = {name: address(array) for name, array in self._arrays.items()}
        self._arguments |= {"strips": len(starts) - 1, "clusters": len(means), "parts": len(guards)}

    def nearest(self, summary: np.ndarray) -> list[float]:
        """Returns the squared distances to the nearest part and negative, that part's number, and its guards crossed.

        A distance that exceeds by the slack either the limit or that to the nearest part may be only a lower bound.
        """
        if summary.shape != (SUMMARY_LENGTH,):
            raise ValueError(f"A summary cannot have the shape {summary.shape}.")
        summary, out = np.ascontiguousarray(summary, np.float32), np.empty(4, np.float32)
        kernels().nearest(summary=address(summary), out=address(out), **self._arguments)
        return out.tolist()


def stored_appearance(path: Path, metadata: Mapping[str, str]) -> Appearance | None:
    if APPEARANCE_KEY not in metadata:
        return None
    try:
        return Appearance.model_validate_json(metadata[APPEARANCE_KEY])
    except ValidationError as error:
        if any(problem["loc"] == ("format_version",) for problem in error.errors()):
            raise ModelError(f"{path} was exported by a newer edgeinspect. Upgrade this one.") from error
        raise ModelError(f"{path} has a damaged record of what its parts look like. Export it again.") from error


def fill_of(placement: Placement) -> float:
    """The share of the input's width or height, whichever is less, that the picture fills."""
    left, top, right, bottom = placement.content
    return min((right - left) / placement.input_size[0], (bottom - top) / placement.input_size[1])


def why_unfamiliar(
    appearances: Sequence[Appearance],
    picture: Picture,
    view: Sequence[Placement],
    features: Sequence[np.ndarray],
    defects_xyxy: np.ndarray,
) -> str | None:
    """Says why no appearance knows the picture, or returns None. `features` has each placement's patches."""
    if len(view) == 1 and _is_sliver(view[0], appearances):
        return "the picture is so long and narrow that it shrinks to a sliver. Use --tile, or crop it"
    if not appearances:
        return None
    if picture.pixel_format.colours == "Y" and any(appearance.colour for appearance in appearances):
        return GREY_SOURCE
    patches = features[0] if len(features) == 1 else np.concatenate(features)
    if not len(patches):
        return "too little of the picture shows to tell whether it is a part. Check the crop and the masks"
    # Grey pictures are often stored or sent as three equal channels.
    lacks_colour = all(each.colour and not each.some_grey for each in appearances) and is_grey(patches)
    summary = summarise(patches)
    if any(appearance.knows(summary) for appearance in appearances):
        return GREY_SOURCE if lacks_colour else None
    # A large defect makes a picture unusual, but the model has accounted for that piece of it.
    if len(defects_xyxy) and not lacks_colour:
        outside = np.concatenate([_outside(defects_xyxy, placement) for placement in view])
        if outside.mean() >= _LEAST_OUTSIDE_BOXES:
            rest = summarise(patches[outside])
            if any(appearance.knows(rest) for appearance in appearances):
                return None
    return f"{UNFAMILIAR}{_likely_cause(summary, appearances[-1].nearest_mean(summary))}"


def _is_sliver(placement: Placement, appearances: Sequence[Appearance]) -> bool:
    fill = fill_of(placement)
    if fill >= _SLIVER_FILL or any(fill >= 0.75 * appearance.least_fill for appearance in appearances):
        return False
    content, window = placement.content, placement.window
    return max(content[2] - content[0], content[3] - content[1]) < _SLIVER_SCALE * max(
        window[2] - window[0], window[3] - window[1]
    )


def _outside(xyxy: np.ndarray, placement: Placement) -> np.ndarray:
    """For each patch, whether it is clear of every box. The boxes are in the frame's pixels."""
    boxes, corners = placement.to_input(xyxy), patch_corners(placement)[:, None]
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
    return ~((corners < boxes[:, 2:] + 1) & (corners + SIDE > boxes[:, :2] - 1)).all(axis=2).any(axis=1)


def _likely_cause(summary: np.ndarray, usual: np.ndarray) -> str:
    """Words for the operator. They never decide a verdict."""
    seen, change = by_feature(summary), by_feature(summary - usual)
    light, detail = change["brightness"], change["medium detail"]
    spread = np.ptp(seen["brightness"])
    # Sensor noise is as strong in fine detail as in coarse, and a scene is not.
    only_noise = seen["coarse detail"][-1] - seen["fine detail"][-1] < 0.4
    if light[-1] < -1.2:
        return ": it is too dark. Check the lamp and the lens cap"
    if seen["brightness"][-1] > _NEARLY_WHITE and light[-1] > 0.1:
        return ": it is too bright. Check for glare, and the exposure"
    if spread < 0.3 * np.ptp(seen["brightness"] - light) or (only_noise and spread < 0.35):
        return ": no part in view. Check the trigger, and that nothing covers the lens"
    if detail[-1] < -0.3 and change["medium to coarse"].min() < -0.1:
        return ": it is out of focus, or blurred by motion. Check the lens and the exposure time"
    if max(abs(change["red"]).max(), abs(change["blue"]).max()) > 0.5:
        return ": its colours differ. Check the part, the pixel format and the white balance"
    return ". Check the part, the recipe, the light and that nothing is in the way"
