"""Reads an image's size without decoding it."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from edgeinspect.core.errors import ImageError
from edgeinspect.system.images import is_tiff


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]
    """The size is (width, height) once the image is upright."""
    orientation: int
    """This is the EXIF orientation. From 5 to 8, the stored pixels are turned on their side."""


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            size, orientation = _of_tiff(file) if is_tiff(file) else _of_other(file)
    except Exception as error:  # The decoders raise a dozen types on damaged files.
        cause = "it is empty, damaged or of an unknown kind" if isinstance(error, UnidentifiedImageError) else error
        raise ImageError(f"{path} cannot be read as an image: {cause}") from error
    return Header(size[::-1] if orientation in (5, 6, 7, 8) else size, orientation)


def _of_tiff(file: BinaryIO) -> tuple[tuple[int, int], int]:
    from edgeinspect.system.tiff import Tiff

    tiff = Tiff(file)
    return tiff.size, tiff.orientation


def _of_other(file: BinaryIO) -> tuple[tuple[int, int], int]:
    with Image.open(file) as image:
        # Asked for EXIF that its header lacks, Pillow would decode a whole PNG.
        exif = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
        return image.size, exif.get(ExifTags.Base.Orientation, 1)
