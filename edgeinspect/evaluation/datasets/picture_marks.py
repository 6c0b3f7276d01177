"""A model keeps a short checksum of each picture that it learnt from, so that it is never scored on one unawares."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path

from edgeinspect.evaluation.datasets.labels import LabelledImage

_LENGTH = 8


def marks_of(images: Iterable[LabelledImage], earlier: str = "") -> str:
    """Returns the checksums of these pictures' files, together with the earlier ones."""
    return "".join(sorted({*(_mark(image.path) for image in images), *_split(earlier)}))


def marked(marks: str, images: Iterable[LabelledImage]) -> set[LabelledImage]:
    """Returns those of the pictures that have one of the checksums, whatever their files are now named."""
    known = _split(marks)
    return {image for image in images if known and _mark(image.path) in known}


def marked_files(marks: str, paths: Iterable[Path]) -> list[Path]:
    """Does the same for files. One that cannot be read is left for whoever needs its picture to report."""
    known = _split(marks)
    return [path for path in paths if known and os.access(path, os.R_OK) and _mark(path) in known]


def _mark(path: Path) -> str:
    return f"{zlib.crc32(path.read_bytes()):0{_LENGTH}x}"


def _split(marks: str) -> set[str]:
    return {marks[start : start + _LENGTH] for start in range(0, len(marks), _LENGTH)}
