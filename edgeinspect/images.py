"""Finds and reads image files as people save them."""

import io
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgeinspect.errors import ImageError
from edgeinspect.frames import Picture
from edgeinspect.pixel_formats import PIXEL_FORMATS, PixelFormat

MAX_MEGAPIXELS = 150
REPORT_MARK = ".edgeinspect-report"
"""A folder with this file holds our own output. Its pictures are no parts, unless it is asked for by name."""

# HEIC cannot be decoded. It is listed so that a phone's picture is reported rather than passed over.
_SUFFIXES = frozenset(
    ".png .jpg .jpeg .jpe .jfif .bmp .dib .tif .tiff .webp .gif .pbm .pgm .ppm .pnm .jp2 .avif .heic .heif".split()  # noqa: SIM905
)
_DECODERS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
_JPEGS, _END_OF_JPEG = ("JPEG", "MPO"), b"\xff\xd9"
_LOCKED_FOLDER = "this folder cannot be read. Check its permissions"
_PIXELS_A_BAND = 20_000
_DIGITS = re.compile(r"[0-9]+")

# MAX_MEGAPIXELS is the limit here, and Pillow warns at a lower one.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def natural_key(name: str) -> str:
    """Sorts `part2` before `Part10`."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.casefold()) + "\0" + name


def find_images(folder: Path, *, with_unreadable: bool = False) -> Iterator[Path]:
    """The images in a folder and all below it, in natural order.

    A subfolder that cannot be listed raises OSError, or `with_unreadable` is given in the place of its images.
    """
    return find_files(folder, is_image, with_unreadable=with_unreadable)


def find_files(
    top: Path,
    wanted: Callable[[Path], bool] = lambda _: True,
    *,
    skipped: Collection[str] = (),
    seen: set[Path] | None = None,
    with_unreadable: bool = False,
) -> Iterator[Path]:
    """The visible files in a folder and all below it, in natural order. Only one folder's names are held at a time.

    `skipped` holds lower-case names of subfolders. With `seen`, a folder is listed once however often it is linked.
    """

    def walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
        real = folder.resolve()
        if real in above or (seen is not None and real in seen):
            return
        try:
            with os.scandir(folder) as entries:
                is_folder = {entry.name: _is_folder(entry) for entry in entries}
        except OSError:
            if not (with_unreadable and above):
                raise
            yield folder
            return
        if above and REPORT_MARK in is_folder:
            return
        if seen is not None:
            seen.add(real)
        for name in sorted((name for name in is_folder if not name.startswith(".")), key=natural_key):
            path = folder / name
            if not is_folder[name]:
                if wanted(path):
                    yield path
            elif name.lower() not in skipped:
                yield from walk(path, above | {real})

    return walk(top, frozenset())


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that loops, or leads out of reach.
        return False


def read_picture(path: Path, pixel_format: PixelFormat | None = None) -> Picture:
    """The picture the right way up. `pixel_format` says that the file holds a camera's raw samples."""
    try:
        if not path.is_file():
            raise ImageError(_LOCKED_FOLDER if path.is_dir() else "the file is missing, or is not a regular file")
        # Given a name, Pillow maps a plain TIFF into memory, and scrambles one that is turned on its side.
        with path.open("rb") as file, Image.open(file, formats=_DECODERS) as image:
            _check_header(image)
            # libjpeg decodes without complaint the zeros that an interrupted copy leaves.
            if image.format in _JPEGS and (_END_OF_JPEG not in file.read() or _ends_early(image, path)):
                raise ImageError("the file is cut off")
            ImageOps.exif_transpose(image, in_place=True)
            return _as_picture(image) if pixel_format is None else _as_raw_picture(image, pixel_format)
    except UnidentifiedImageError as error:
        raise ImageError("the file is empty, damaged or not a PNG, JPEG, BMP, TIFF or WebP image") from error
    except Image.DecompressionBombError as error:
        raise ImageError(f"the image is too large: the limit is {MAX_MEGAPIXELS} megapixels") from error
    except ImageError:
        raise
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged files.
        raise ImageError(f"the image cannot be read: {error}") from error


def _check_header(image: Image.Image) -> None:
    size = image.size
    if size[0] * size[1] > MAX_MEGAPIXELS * 1e6:
        raise ImageError(f"the image is too large: {size[0]}x{size[1]}, and the limit is {MAX_MEGAPIXELS} megapixels")
    # A phone's JPEG carries extra pictures, and a TIFF may carry a thumbnail. Neither is another part.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        image.seek(1)
        if image.size == size:
            raise ImageError("the file holds several pictures: save each as a file of its own")
        image.seek(0)


def _ends_early(jpeg: Image.Image, path: Path) -> bool:
    """libjpeg paints grey what is missing before the end mark. Only then do more bytes change the picture."""
    if jpeg.getpixel((jpeg.width - 1, jpeg.height - 1)) not in (128, (128,) * len(jpeg.getbands())):
        return False
    start, _, _ = path.read_bytes().rpartition(_END_OF_JPEG)
    with Image.open(io.BytesIO(start + bytes(64) + _END_OF_JPEG)) as longer:
        return longer.tobytes() != jpeg.tobytes()


def _samples_of(image: Image.Image) -> np.ndarray:
    """A band at a time: Pillow hands a whole picture over through two copies, which take as long as decoding it."""
    width, height = image.size
    rows = max(1, _PIXELS_A_BAND // width)
    if rows >= height:
        return np.asarray(image)
    first_row = np.asarray(image.crop((0, 0, width, 1)))[0]
    samples = np.empty((height, *first_row.shape), first_row.dtype)
    for top in range(0, height, rows):
        samples[top : top + rows] = np.asarray(image.crop((0, top, width, min(top + rows, height))))
    return samples


def _as_picture(image: Image.Image) -> Picture:
    if image.mode.startswith(("I", "F")):
        return _as_deep_grey(_samples_of(image))
    mode, name = ("L", "Mono8") if image.mode in ("1", "L", "LA") else ("RGB", "RGB8")
    if image.mode == "P":
        image = image.convert("RGBA")
    return Picture(_samples_of(image if image.mode == mode else image.convert(mode)), PIXEL_FORMATS[name])


def _as_deep_grey(samples: np.ndarray) -> Picture:
    darkest, brightest = samples.min(), samples.max()
    if samples.dtype.kind == "f" and darkest >= 0 and brightest <= 1:
        samples = np.rint(samples * 65535)
    elif not (darkest >= 0 and brightest <= 65535):
        raise ImageError(f"its values run from {darkest} to {brightest}: save it with 8 or 16 bits")
    elif brightest < 4096:
        raise ImageError(
            f"its brightest value is {brightest} of 65535, so it is either black or holds fewer than 16 bits: "
            "scale it to the full range, or name its real format, such as --pixel-format Mono12"
        )
    return Picture(samples.astype(np.uint16, copy=False), PIXEL_FORMATS["Mono16"])


def _as_raw_picture(image: Image.Image, pixel_format: PixelFormat) -> Picture:
    samples = _samples_of(image)
    if image.mode.startswith("I"):
        if samples.max() >= 2**pixel_format.bits:
            raise ImageError(f"it holds values up to {samples.max()}, too large for {pixel_format.name}")
        samples = samples.astype(np.uint16, copy=False)
    pixel_format.size_of(samples)
    return Picture(samples, pixel_format)
