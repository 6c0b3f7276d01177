"""Reads the files that assign images to splits: YOLO's data.yaml, and lists such as train.txt."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets.files import ImageIndex, list_files
from edgeinspect.evaluation.datasets.findings import Notes
from edgeinspect.evaluation.datasets.formats.reading import read_lines, reading
from edgeinspect.evaluation.datasets.labels import Sheet
from edgeinspect.evaluation.datasets.splitting import SPLIT_NAMES, split_named
from edgeinspect.system.images import is_image
from edgeinspect.system.yaml_files import read_yaml

USUAL_NAMES = ("data", "dataset")
MAX_PATH_PARTS = 64


@dataclass(frozen=True)
class DataYaml:
    path: Path
    classes: tuple[str, ...]
    base: str
    entries: tuple[tuple[str, str], ...]
    """Each entry is a split with its folder or image list, as written. That is often a path on another computer."""

    def images(self, notes: Notes) -> dict[Path, str]:
        """Returns the split of each image."""
        splits: dict[Path, str] = {}
        for split, entry in self.entries:
            place = self._locate(entry, self.path.parent)
            if place is None:
                notes.append(("splits", f"{self.path.name} gives {entry} for {split}, which is not here"))
                continue
            images = self._images_in(place, notes)
            if any(splits.get(image, split) != split for image in images):
                notes.append(("splits", f"{split} in {self.path.name} repeats an earlier split's images"))
            splits = dict.fromkeys(images, split) | splits
        return splits

    def _images_in(self, place: Path, notes: Notes) -> list[Path]:
        if place.is_dir():
            return [file for file in list_files([place]) if is_image(file)]
        listed = {line: self._locate(line, place.parent) for line in read_lines(place) if line}
        notes += [("missing_images", f"{place.name} lists {line}") for line, image in listed.items() if not image]
        return [image for image in listed.values() if image]

    def _locate(self, entry: str, beside: Path) -> Path | None:
        """Returns the path as written, or else its longest end that exists here and still names the same split."""
        written = PurePosixPath(entry.replace("\\", "/"))
        whole = self.base.replace("\\", "/") / written
        split = split_named(written.parts[-3:][::-1])
        ends = [whole.parts[start:] for start in range(1, len(whole.parts))]
        moved = [self.path.parent.joinpath(*end) for end in ends if not split or split_named(end[::-1]) == split]
        candidates = [self.path.parent / whole, beside / written, *moved]
        return next(filter(None, map(_existing, candidates)), None)


def _existing(path: Path) -> Path | None:
    """Returns the path in the case that the disk has. It may have been typed on Windows, which ignores case."""
    path = Path(os.path.normpath(path))
    if os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it takes any text)
        return path
    folder = _existing(path.parent) if len(path.parts) < MAX_PATH_PARTS else None
    if folder is None or is_image(path) or not folder.is_dir() or not os.access(folder, os.R_OK):
        return None
    return next((entry for entry in folder.iterdir() if entry.name.lower() == path.name.lower()), None)


def find_description(path: Path) -> DataYaml | None:
    """Reads the YAML file `path`, or the one in the folder `path` that names classes."""
    if path.is_file():
        if path.suffix.lower() not in (".yaml", ".yml"):
            return None
        if description := read_description(path):
            return description
        raise DataError(f"{path} has no 'names'. List the classes in it, as in: names: [dent, scratch]")
    files = [file for file in sorted(path.glob("[!.]*")) if file.suffix.lower() in (".yaml", ".yml")]
    if usual := [file for file in files if file.stem.lower() in USUAL_NAMES]:
        return find_description(usual[0])
    found = [description for file in files if b"names" in file.read_bytes() and (description := read_description(file))]
    if len(found) > 1:
        raise DataError(f"Both {found[0].path} and {found[1].path} describe a data set. Give one of them as --data.")
    return found[0] if found else None


def read_description(path: Path) -> DataYaml | None:
    with reading(path):
        content = read_yaml(path)
        if not isinstance(content, dict):
            return None
        content = {str(key).lower(): value for key, value in content.items()}
        if "names" not in content:
            return None
        if "kpt_shape" in content:
            raise ValueError("these are pose labels, whose key points would be misread as polygons; boxes are needed")
        entries = [
            (split, _text(entry))
            for key, split in SPLIT_NAMES.items()
            for entry in (content[key] if isinstance(content.get(key), list) else [content.get(key)])
            if entry
        ]
        return DataYaml(path, _classes(content["names"]), _text(content.get("path") or ""), tuple(entries))


def _classes(names: Any) -> tuple[str, ...]:
    if isinstance(names, dict):
        by_number = {int(key): name for key, name in names.items()}
        if sorted(by_number) != list(range(len(by_number))):
            raise ValueError("the numbers under 'names' must count from 0 without a gap")
        names = [by_number[class_id] for class_id in sorted(by_number)]
    if not isinstance(names, list) or not names:
        raise ValueError("'names' must list the classes, as in: names: [dent, scratch]")
    return tuple(map(_text, names))


def _text(value: Any) -> str:
    if type(value) not in (str, int):
        raise ValueError(f"{str(value)[:40]} stands where a name or a path belongs (put a name in quotes)")
    return str(value).strip()


def listed_splits(files: Sequence[Path], index: ImageIndex) -> dict[Path, str]:
    """Reads the splits from train.txt, val.txt and test.txt, as Darknet and Pascal VOC's ImageSets have them."""
    splits: dict[Path, str] = {}
    for name, split in SPLIT_NAMES.items():
        for file in files:
            if file.name.lower() == f"{name}.txt" and not index.has_stem(name):
                images = [index.find(Sheet(file, (line,))) for line in read_lines(file) if line]
                splits = {image: split for image in images if image} | splits
    return splits
