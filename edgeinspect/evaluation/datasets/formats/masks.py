"""Reads masks: pictures in which every pixel that is not black marks a defect."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets.class_names import plain
from edgeinspect.evaluation.datasets.files import fold
from edgeinspect.evaluation.datasets.findings import Notes
from edgeinspect.evaluation.datasets.folder_names import class_among, says
from edgeinspect.evaluation.datasets.formats.reading import read_lines, reading
from edgeinspect.evaluation.datasets.labels import LabelledImage, Sheet

_FOLDERS = {"mask", "masks", "groundtruth", "gt", "segmentationclass"}
_LABEL_FOLDERS = {"label", "labels", "annotation", "annotations"}
_AFFIX = re.compile(r"^mask[_-]|[ _.-](mask|gt|label|seg)([_-]?\d+)?$")
_MAX_CLASSES = 32
"""A mask with more levels than this has soft edges."""


def separate(images: Sequence[Path], root: Path) -> tuple[list[Path], list[Path]]:
    """Separates the pictures of parts from the masks."""
    folders = {folder: set(map(plain, _below(root, folder))) for folder in {image.parent for image in images}}
    stems = {fold(image.stem) for image in images if not folders[image.parent] & _LABEL_FOLDERS}
    not_png = {(image.parent, image.stem) for image in images if image.suffix.lower() != ".png"}

    def is_mask(image: Path) -> bool:
        stem = fold(image.stem)
        if folders[image.parent] & _FOLDERS:
            return True
        if _AFFIX.search(stem) and _AFFIX.sub("", stem) in stems:
            return _looks_drawn(image)
        if image.suffix.lower() != ".png":
            return False
        has_twin = (image.parent, image.stem) in not_png or (folders[image.parent] & _LABEL_FOLDERS and stem in stems)
        return bool(has_twin or stem.endswith("_mask")) and _looks_drawn(image)

    masks = dict.fromkeys(filter(is_mask, images))
    return [image for image in images if image not in masks], list(masks)


def _below(root: Path, folder: Path) -> tuple[str, ...]:
    return folder.relative_to(root).parts if folder.is_relative_to(root) else folder.parts[-2:]


def _looks_drawn(path: Path) -> bool:
    """Returns whether nearly all of a picture has a few flat levels, as in a mask and not in a photograph."""
    try:
        levels = _levels(path)
    except DataError:
        return True  # Reading it as a mask then names the damage, and its picture does not pass for a good one.
    counts = np.sort(np.unique(levels, return_counts=True)[1])
    return bool(len(counts) <= 8 or counts[-2:].sum() > 0.9 * levels.size)


def pair(masks: Sequence[Path], images: Sequence[Path], notes: Notes) -> dict[Path, list[Path]]:
    """Finds each picture's masks. Of pictures with one stem, the one with the most similar folders gets the mask."""
    by_stem = defaultdict(list)
    for image in images:
        by_stem[fold(image.stem)].append(image)
        by_stem[fold(image.name)].append(image)
    names = {folder: set(map(plain, folder.parts)) for folder in {path.parent for path in (*images, *masks)}}
    picture_folders = {plain(image.parent.name) for image in images} - _FOLDERS
    paired = defaultdict(list)
    for mask in masks:
        stem, own = fold(mask.stem), plain(mask.parent.name)
        ranked = sorted(
            (len(names[image.parent] & names[mask.parent]), says(image.parent.name) != "good", image)
            for image in by_stem[stem] or by_stem[_AFFIX.sub("", stem)]
            if own not in picture_folders or own in names[image.parent]
        )
        if len(ranked) > 1 and ranked[-1][:2] == ranked[-2][:2]:
            raise DataError(
                f"The mask {mask} could belong to {ranked[-1][2]} or to {ranked[-2][2]}. "
                "Put the masks in subfolders that are named like the pictures'."
            )
        if ranked:
            paired[ranked[-1][2]].append(mask)
        else:
            notes.append(("missing_images", f"the mask {mask.parent.name}/{mask.name}"))
    return paired


def read(masks: Sequence[Path], image: Path, default_class: str, root: Path | None = None) -> Sheet:
    """Makes a box and an outline for each connected region of one picture's masks. `root` holds all masks."""
    sheet = Sheet(masks[0], (image.name,), masks=tuple(masks))
    for mask in masks:
        levels = _defect_levels(mask)
        sheet.size = sheet.size or levels.shape[::-1]
        if sheet.size != levels.shape[::-1]:
            raise DataError(f"{masks[0]} and {mask} mask one picture, but differ in size. Export them again.")
        by_folder = None if mask.parent == root else _folder_class(mask, image)
        for label, region in _regions(levels, mask, by_folder or default_class):
            for contour in cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                left, top, width, height = cv2.boundingRect(contour)
                sheet.add(label, (left, top, left + width, top + height), contour[:, 0] + 0.5)
    return sheet


def _folder_class(mask: Path, image: Path) -> str | None:
    """Returns the class that the mask's subfolder names, unless that subfolder only mirrors the picture's."""
    name = mask.parent.name
    if plain(name) in _FOLDERS or says(name) or plain(name) in map(plain, image.parts):
        return None
    return class_among([name])


def _regions(levels: np.ndarray, mask: Path, default_class: str) -> Iterator[tuple[str, np.ndarray]]:
    names = _level_names(mask)
    if not names:
        yield default_class, levels > 0
        return
    for level in np.unique(levels).tolist():
        name = names.get(level, default_class)
        if level and plain(name) != "background":
            yield name, levels == level


def _level_names(mask: Path) -> dict[int, str]:
    """Reads classes by colour from CVAT's labelmap.txt, or by palette number from LabelMe's class_names.txt."""
    for folder in mask.parents[:2]:
        if (listed := folder / "class_names.txt").is_file():
            return dict(enumerate(filter(None, read_lines(listed))))
        if (listed := folder / "labelmap.txt").is_file():
            rows = [line.split(":") for line in read_lines(listed) if line and not line.startswith("#")]
            with reading(listed):
                colours = {int.from_bytes(bytes(map(int, row[1].split(","))), "big"): row[0] for row in rows if row[1]}
            return dict(enumerate(row[0] for row in rows)) | colours
    return {}


def _levels(path: Path) -> np.ndarray:
    """Returns one number for each pixel: its grey value, its palette number or its colour."""
    try:
        with path.open("rb") as file, Image.open(file) as image:
            ImageOps.exif_transpose(image, in_place=True)
            pixels = np.asarray(image.convert("L") if image.format == "JPEG" else image)
            if image.format == "JPEG":
                return np.where(pixels > 32, pixels, 0)
            if image.mode == "P":
                shown = np.asarray(image.convert("RGB")).max(axis=2) > 0
                # Black is the background wherever it stands in the palette.
                return pixels if shown.all() or not shown[pixels == 0].any() else shown.astype(np.uint8)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"The mask {path} cannot be read: {error}. Export it again.") from error
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] in (2, 4):
        if pixels[..., -1].min() < pixels[..., -1].max() or not pixels[..., -1].any():
            return pixels[..., -1]
        pixels = pixels[..., :-1]
    if (pixels == pixels[..., :1]).all():
        return pixels[..., 0]
    return pixels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _defect_levels(path: Path) -> np.ndarray:
    levels = _levels(path)
    return np.where(levels > levels.max() / 2, levels.max(), 0) if len(np.unique(levels)) > _MAX_CLASSES else levels


def defect_pixels(image: LabelledImage) -> np.ndarray:
    """Returns a (height, width) array that is True on the picture's defects, from its masks, outlines or boxes."""
    marked = np.zeros(image.size[::-1], np.uint8)
    for mask in image.masks:
        drawn = (_defect_levels(mask) > 0).view(np.uint8)
        marked |= cv2.resize(drawn, image.size, interpolation=cv2.INTER_NEAREST_EXACT)
    for index, (left, top, right, bottom) in enumerate(() if image.masks else image.xyxy):
        if (outline := image.outlines.get(index)) is None:
            marked[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))] = 1
        else:
            cv2.fillPoly(marked, [outline.astype(np.int32)], (1,))
    return marked > 0
