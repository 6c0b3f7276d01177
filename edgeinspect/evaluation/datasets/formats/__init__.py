"""This package has one reader for each label format. A file's content tells which format it is."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets.files import ImageIndex
from edgeinspect.evaluation.datasets.findings import Notes
from edgeinspect.evaluation.datasets.formats import coco, cvat, label_studio, labelme, voc, yolo
from edgeinspect.evaluation.datasets.formats.data_yaml import DataYaml
from edgeinspect.evaluation.datasets.formats.reading import reading
from edgeinspect.evaluation.datasets.labels import Sheet


def read_sheets(
    files: Sequence[Path], index: ImageIndex, description: DataYaml | None, notes: Notes
) -> list[tuple[str, Sheet]]:
    """Returns every sheet with its format's name, most trusted first. YOLO sheets without class names rank lower."""
    found = {file: list(_read_file(file)) for file in files if file.suffix.lower() in (".json", ".xml")}
    named = [entry for entries in found.values() for entry in entries]
    numbered = [("YOLO", sheet) for sheet in yolo.read(files, index, description, notes)]
    # Skipping an unknown file would turn the image that it labels into a good part.
    unknown = [file for file in found if not found[file] and index.has_stem(file.stem) and _looks_like_labels(file)]
    labelled = {index.find(sheet) for _, sheet in named + numbered if sheet.bad} if unknown else set()
    for file in unknown:
        if index.find(Sheet(file, (file.stem,))) not in labelled:
            raise DataError(
                f"{file} is in a label format that is not read. Export as YOLO, Pascal VOC, COCO, CVAT or LabelMe."
            )
    if description:
        return numbered + named
    # LabelMe's files are what its users convert to YOLO, so the YOLO files are the later ones.
    last = [] if "unnamed_classes" in dict(notes) else [entry for entry in named if entry[0] == "LabelMe"]
    return [entry for entry in named if not last or entry[0] != "LabelMe"] + numbered + last


def _read_file(path: Path) -> Iterator[tuple[str, Sheet]]:
    with reading(path):
        if path.suffix.lower() == ".xml":
            tree = ElementTree.fromstring(path.read_bytes().lstrip())
            if tree.tag == "annotation":
                yield "Pascal VOC", voc.read(tree, path)
                return
            if tree.tag == "annotations":
                yield from (("CVAT", sheet) for sheet in cvat.read(tree, path))
                return
        else:
            content = json.loads(path.read_bytes())
            if coco.recognises(content):
                yield from (("COCO", sheet) for sheet in coco.read(content, path))
                return
            if label_studio.recognises(content):
                yield from (("Label Studio", sheet) for sheet in label_studio.read(content, path))
            elif labelme.recognises(content):
                yield "LabelMe", labelme.read(content, path)


def _looks_like_labels(path: Path) -> bool:
    content = path.read_bytes().lower()
    return any(word in content for word in (b"shapes", b"object", b"annotation", b"bbox", b"region"))
