"""A model keeps a short checksum of each picture that it learnt from, so that it is never scored on one unawares."""

import zlib
from collections.abc import Iterable

from edgeinspect.evaluation.datasets.labels import LabelledImage

_LENGTH = 8


def marks_of(images: Iterable[LabelledImage], earlier: str = "") -> str:
    """Returns the checksums of these pictures' files, together with the earlier ones."""
    return "".join(sorted({*map(_mark, images), *_split(earlier)}))


def marked(marks: str, images: Iterable[LabelledImage]) -> set[LabelledImage]:
    """Returns those of the pictures that have one of the checksums, whatever their files are now named."""
    known = _split(marks)
    return {image for image in images if known and _mark(image) in known}


def _mark(image: LabelledImage) -> str:
    return f"{zlib.crc32(image.path.read_bytes()):0{_LENGTH}x}"


def _split(marks: str) -> set[str]:
    return {marks[start : start + _LENGTH] for start in range(0, len(marks), _LENGTH)}
