"""Reads YOLO labels: one text file for each image, with a box or a polygon on each line, in fractions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets.class_names import MAX_CLASSES
from edgeinspect.evaluation.datasets.files import ImageIndex
from edgeinspect.evaluation.datasets.findings import Notes
from edgeinspect.evaluation.datasets.folder_names import TO_LABEL
from edgeinspect.evaluation.datasets.formats.data_yaml import DataYaml, find_description
from edgeinspect.evaluation.datasets.formats.reading import read_lines
from edgeinspect.evaluation.datasets.formats.yolo_lines import Columns, split_line
from edgeinspect.evaluation.datasets.labels import Sheet

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_IN_PIXELS = "YOLO_OBB"
"""This is the first line of labelImg-OBB's files, which hold pixels and degrees."""


def read(files: Sequence[Path], index: ImageIndex, description: DataYaml | None, notes: Notes) -> list[Sheet]:
    label_files = [
        file
        for file in files
        if file.suffix.lower() == ".txt"
        and file.name.lower() not in NAME_FILES
        and (index.has_stem(file.stem) or "labels" in (file.parent.name, file.parent.parent.name))
    ]
    folders = {file.parent for file in label_files}
    # A labelling tool keeps its own list of classes in the folder that it is pointed at.
    names_in = {
        folder: description.classes if description and folder.name != TO_LABEL else _names_near(folder)
        for folder in folders
    }
    sheets = [Sheet(file, (file.stem,), in_fractions=True, classes=names_in[file.parent]) for file in label_files]
    rows = [(sheet, *row) for sheet in sheets for row in _read_rows(sheet)]
    columns = Columns.of([values for sheet, *_, values in rows if sheet.in_fractions])
    if columns.note:
        notes.append(("extra_columns", columns.note))
    for sheet, line_number, label, values in rows:
        with _naming_the_line(sheet.source, line_number):
            columns.add(sheet, label, values)
    unnamed = [sheet for sheet in sheets if not sheet.classes and sheet.labels]
    if unnamed:
        numbers = [
            str(class_id) for class_id in range(max(int(label) for sheet in unnamed for label in sheet.labels) + 1)
        ]
        notes.append(("unnamed_classes", f"0 to {numbers[-1]}"))
        for sheet in unnamed:
            sheet.classes = numbers
    return sheets


def _names_near(labels: Path) -> tuple[str, ...]:
    """Reads the class names from the labels' own folder or one just above, as when `--data` names one split."""
    for folder in (labels, *labels.parents[:2]):
        if description := find_description(folder):
            return description.classes
        for name in NAME_FILES:
            if (folder / name).is_file():
                return tuple(line for line in read_lines(folder / name) if line)
    return ()


def _read_rows(sheet: Sheet) -> Iterator[tuple[int, str, list[float]]]:
    """Yields each line's number, class name and values."""
    for line_number, line in enumerate(read_lines(sheet.source), 1):
        if line == _IN_PIXELS:
            sheet.in_fractions = False
        elif line and not line.startswith("#"):
            with _naming_the_line(sheet.source, line_number):
                class_id, values = split_line(line)
                if class_id >= (len(sheet.classes) or MAX_CLASSES):
                    raise ValueError(
                        f"class {class_id} is not among the {len(sheet.classes)} names, which count from 0"
                    )
            yield line_number, sheet.classes[class_id] if sheet.classes else str(class_id), values


@contextmanager
def _naming_the_line(path: Path, line_number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise DataError(f"{path}, line {line_number}: {error}. Fix that line, or the list of names.") from error
