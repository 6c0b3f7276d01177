"""Checks a label file's boxes against the image itself."""

from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.evaluation.datasets.findings import Notes
from edgeinspect.evaluation.datasets.image_headers import Header, read_header
from edgeinspect.evaluation.datasets.labels import LabelledImage, Sheet, turned

ROUNDING_PX = 1.0
"""Tools count pixels from 0 or from 1, so a box this far outside is nobody's mistake."""
# By EXIF orientation: whether x and y run backwards once they have changed places.
_REVERSED = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def fit_to_image(path: Path, sheet: Sheet | None, class_ids: dict[str, int], shown: str, notes: Notes) -> LabelledImage:
    """Fits a sheet's labels to its image. It raises ImageError for an image that must be left out."""
    header = read_header(path)
    if sheet and sheet.unusable:
        raise ImageError(f"{shown} {sheet.unusable}")
    kept: dict[tuple[float, ...], np.ndarray | None] = {}
    if sheet and sheet.boxes and not sheet.unboxed:
        width, height = header.size
        points = _in_pixels(
            np.vstack([np.reshape(sheet.boxes, (-1, 2)), *sheet.outlines.values()]), sheet, header, shown, notes
        )
        ends = list(accumulate(map(len, sheet.outlines.values()), initial=2 * len(sheet.boxes)))
        outlines = {
            index: points[start:end] for index, (start, end) in zip(sheet.outlines, pairwise(ends), strict=True)
        }
        for index, (label, corners) in enumerate(
            zip(sheet.labels, points[: ends[0]].reshape(-1, 4).tolist(), strict=True)
        ):
            corners = turned(corners, sheet.degrees.get(index, 0))
            (left, right), (top, bottom) = sorted(corners[0::2]), sorted(corners[1::2])
            box = (max(left, 0), max(top, 0), min(right, width), min(bottom, height), class_ids[label])
            case = f"{label} in {shown}"
            if box[2] - box[0] < 0.01 or box[3] - box[1] < 0.01:
                notes.append(("empty_boxes", f"{case}, at {left:g},{top:g} to {right:g},{bottom:g}"))
                continue
            if max(-left, -top, right - width, bottom - height) > ROUNDING_PX:
                notes.append(("boxes_outside", case))
            if box in kept:
                notes.append(("repeated_boxes", case))
            kept[box] = outlines[index].clip(0, header.size).astype(np.float32) if index in outlines else None
        if not kept:
            raise ImageError(f"{shown} is labelled as bad, but its boxes are all empty or outside the image")
    rows = np.array(list(kept), np.float32).reshape(-1, 5)
    outlines = {index: outline for index, outline in enumerate(kept.values()) if outline is not None}
    masks = sheet.masks if sheet and kept else ()
    return LabelledImage(path, header.size, rows[:, :4].copy(), rows[:, 4].astype(np.int64), outlines, masks)


def _in_pixels(corners: np.ndarray, sheet: Sheet, header: Header, shown: str, notes: Notes) -> np.ndarray:
    """Converts the sheet's points to pixels of the upright image."""
    if sheet.in_fractions:
        corners = corners * header.size
    elif sheet.size and min(sheet.size) > 0 and sheet.size != header.size:
        corners = corners / sheet.size
        width, height = sheet.size
        change = f"{shown} is {header.size[0]}x{header.size[1]} and was labelled at {width:g}x{height:g}"
        if (height, width) == header.size and header.orientation in _REVERSED:
            corners = np.where(_REVERSED[header.orientation], 1 - corners[..., ::-1], corners[..., ::-1])
        elif abs(width * header.size[1] / (height * header.size[0]) - 1) > 0.02:
            raise ImageError(f"{change}, another shape, so its boxes cannot be placed")
        notes.append(("resized", change))
        corners = corners * header.size
    return corners
