"""Reads the one picture of a TIFF file. Pillow misreads deep ones, and those that keep each colour in its own plane."""

import logging
import math
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from edgeinspect.core.errors import ImageError

_MAX_PAGES, _MOST_CHANNELS = 64, 8
_SEVERAL = "the file holds several pictures: save each as a file of its own"
_CHANNELS = {
    **dict.fromkeys((PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE, PHOTOMETRIC.CFA), 1),
    **dict.fromkeys((PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR), 3),
    PHOTOMETRIC.SEPARATED: 4,
}
_FAX = (2, 3, 4)  # By number, since tifffile has renamed these compressions.

# Damage is reported once, as the part's fault.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


class Samples(NamedTuple):
    values: np.ndarray
    """The array is (height, width) or (height, width, 3), as stored."""
    bits: int | None
    """This is how many bits the values use, where the file states it clearly."""
    inverted: bool = False
    """This is True if zero is white."""


class Tiff:
    def __init__(self, file: BinaryIO) -> None:
        self._file = tifffile.TiffFile(file)
        self._page = page = self._main_page()
        self.size: tuple[int, int] = page.imagewidth, page.imagelength
        """The size is (width, height), as stored."""
        self.orientation = int(page.tags.valueof("Orientation", 1))

    def _main_page(self) -> Any:
        """Returns the largest picture. The others must be its thumbnails or its transparency masks."""
        top: list[Any] = list(islice(self._file.pages, _MAX_PAGES))
        pages = [page for parent in top for page in (parent, *islice(parent.pages or (), _MAX_PAGES))]
        pages = [page for page in pages if not page.is_mask]
        if not pages:
            raise ImageError("the file is empty, damaged or cut off")
        main = max(pages, key=lambda page: (page.imagewidth * page.imagelength, not page.is_reduced))
        others = [page for page in pages if page is not main and not page.is_reduced and not _is_thumbnail(page, main)]
        # ImageJ can store a whole stack behind one page.
        stacked = main.imagedepth > 1 or (self._file.imagej_metadata or {}).get("images", 1) > 1
        if others or stacked or len(top) == _MAX_PAGES:
            raise ImageError(_SEVERAL)
        return main

    @property
    def needs_libtiff(self) -> bool:
        """Returns True for fax and for YCbCr outside JPEG, which Pillow's libtiff reads and tifffile does not."""
        page = self._page
        in_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG
        plain = page.bitspersample <= 8 and page.offset == self._file.pages.first.offset
        return plain and (in_ycbcr or page.compression in _FAX)

    def check_whole(self) -> None:
        """Refuses a file that lacks strips, which tifffile would fill with black."""
        page, length = self._page, self._file.filehandle.size
        strips = list(zip(page.dataoffsets, page.databytecounts, strict=False))
        if len(strips) < math.prod(page.chunked) or not all(0 < at < at + size <= length for at, size in strips):
            raise ImageError("the file is cut off")

    def read(self, *, raw: bool) -> Samples:
        """`raw` says that the user has named the samples' pixel format."""
        page, kind = self._page, self._page.photometric
        channels = _CHANNELS.get(kind)
        decoded_to_rgb = page.compression == COMPRESSION.JPEG and page.planarconfig == 1
        if channels is None or (kind == PHOTOMETRIC.YCBCR and not decoded_to_rgb):
            raise ImageError(f"its colours are stored as {getattr(kind, 'name', kind)}: save it as grey or RGB")
        if kind == PHOTOMETRIC.CFA and not raw:
            raise ImageError("it holds a raw mosaic: name its format, such as --pixel-format BayerRG12")
        # Beyond transparency, further channels may be colours or other pictures.
        extra = page.samplesperpixel - channels
        if extra < 0 or page.samplesperpixel > _MOST_CHANNELS or (channels == 1 and extra > 1):
            raise ImageError(f"it has {page.samplesperpixel} channels of unknown meaning: save it as grey or RGB")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        values = np.moveaxis(planes[..., 0], 0, -1) if len(planes) > 1 else planes[0]
        if not (raw and kind == PHOTOMETRIC.RGB):  # RGBa8 is a camera's format too.
            values = values[..., 0] if channels == 1 else values[..., :channels]
        if kind == PHOTOMETRIC.PALETTE:
            # Some writers fill the 16-bit palette with 8-bit colours.
            palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            return Samples(palette.astype(np.uint8)[values.astype(np.intp)], 8)
        if kind == PHOTOMETRIC.SEPARATED:
            light = 1 - values.astype(np.float32) / (1 if values.dtype.kind == "f" else 2**page.bitspersample - 1)
            return Samples(light[..., :3] * light[..., 3:], None)
        return Samples(values, self._bits(values), kind == PHOTOMETRIC.MINISWHITE)

    def _bits(self, values: np.ndarray) -> int | None:
        if values.dtype.kind not in "ub":
            return None
        if self._page.bitspersample < 16:
            return self._page.bitspersample
        stated = int(np.max(self._page.tags.valueof("MaxSampleValue", 0)))
        # Other values in this tag are only the brightest pixel.
        return stated.bit_length() if stated in (1023, 4095, 16383) and values.max() <= stated else None


def _is_thumbnail(page: Any, main: Any) -> bool:
    scale = page.imagewidth / main.imagewidth
    return page.imagewidth <= (main.imagewidth + 1) // 2 and abs(page.imagelength - scale * main.imagelength) <= 2
