"""Finds and reads image files as people save them."""

import io
import os
import re
import struct
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, PixelFormat
from edgeinspect.system.frame_images import as_noted

MAX_MEGAPIXELS = 150
REPORT_MARK = ".edgeinspect-report"
"""A folder with this file holds our own output. Its pictures are skipped, unless the user names that folder."""

# HEIC cannot be decoded. It is listed so that a phone's picture is reported rather than passed over.
_SUFFIXES = frozenset(
    ".png .jpg .jpeg .jpe .jfif .bmp .dib .tif .tiff .webp .gif .pbm .pgm .ppm .pnm .jp2 .avif .heic .heif".split()  # noqa: SIM905
)
_DECODERS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
_JPEGS, _START_OF_JPEG, _END_OF_JPEG = ("JPEG", "MPO"), b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _SCAN = 0xFFC0, 0xFFDA
# These are the frame, Huffman and quantisation tables, the restart interval, the JFIF header and a comment.
_PLAIN_SEGMENTS = (_BASELINE_FRAME, 0xFFC4, 0xFFDB, 0xFFDD, 0xFFE0, 0xFFFE)
_SMALL_FILE_BYTES, _SMALL_PIXELS = 100_000, 320_000
_LOCKED_FOLDER = "this folder cannot be read. Check its permissions"
_PIXELS_A_BAND = 20_000
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DEPTHS = (10, 12, 14)
"""Cameras store these in 16 bits without saying so."""
_DIGITS = re.compile(r"[0-9]+")

# MAX_MEGAPIXELS is the limit here, and Pillow warns at a lower one.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def natural_key(name: str) -> str:
    """Sorts `part2` before `Part10`."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.casefold()) + "\0" + name


def find_images(folder: Path, *, with_unreadable: bool = False) -> Iterator[Path]:
    """Yields the images in a folder and all below it, in natural order.

    A subfolder that cannot be listed raises OSError. With `with_unreadable`, it is yielded in place of its images.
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
    """Yields the visible files in and below a folder, in natural order. It holds one folder's names at a time.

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
    """Reads a picture and turns it upright. `pixel_format` says that the file holds a camera's raw samples."""
    try:
        if not path.is_file():
            raise ImageError(_LOCKED_FOLDER if path.is_dir() else "the file is missing, or is not a regular file")
        with path.open("rb") as file:
            if not pixel_format and (samples := _small_plain_jpeg(file)) is not None:
                return _as_picture(samples)
            picture = _read_tiff(file, pixel_format) if is_tiff(file) else None
            return picture or _read_with_pillow(file, pixel_format)
    except UnidentifiedImageError as error:
        raise ImageError("the file is empty, damaged or not a PNG, JPEG, BMP, TIFF or WebP image") from error
    except Image.DecompressionBombError as error:
        raise ImageError(f"the image is too large: the limit is {MAX_MEGAPIXELS} megapixels") from error
    except ImageError:
        raise
    except Exception as error:  # The decoders raise a dozen types on damaged files.
        raise ImageError(f"the image cannot be read: {error}") from error


def _small_plain_jpeg(file: BinaryIO) -> np.ndarray | None:
    """Decodes a whole baseline JPEG that has no metadata, or returns None. `Image.open` takes longer than decoding."""
    data = os.pread(file.fileno(), _SMALL_FILE_BYTES, 0)
    if len(data) == _SMALL_FILE_BYTES or not (data.startswith(_START_OF_JPEG) and data.endswith(_END_OF_JPEG)):
        return None
    position, frames = len(_START_OF_JPEG), []
    try:
        while (segment := struct.unpack_from(">HH", data, position))[0] in _PLAIN_SEGMENTS:
            if segment[0] == _BASELINE_FRAME:
                frames.append(struct.unpack_from(">BHHB", data, position + 4))
            position += 2 + segment[1]
        ((bits, height, width, channels),) = frames
        if segment[0] != _SCAN or bits != 8 or channels not in (1, 3) or not 0 < width * height <= _SMALL_PIXELS:
            return None
        mode = "L" if channels == 1 else "RGB"
        samples = np.asarray(Image.frombytes(mode, (width, height), data, "jpeg", mode, ""))
    except (struct.error, ValueError):
        return None
    # Missing data decodes as mid-grey, which the full reader looks into.
    return None if samples.item(-1) == 128 else samples


def is_tiff(file: BinaryIO) -> bool:
    return os.pread(file.fileno(), 4, 0) in _TIFF_STARTS


def _read_tiff(file: BinaryIO, pixel_format: PixelFormat | None) -> Picture | None:
    """Reads a TIFF file, or returns None for the few kinds that Pillow reads better."""
    from edgeinspect.system.tiff import Tiff

    tiff = Tiff(file)
    _check_size(tiff.size)
    tiff.check_whole()
    if tiff.needs_libtiff:
        return None
    values, bits, inverted = tiff.read(raw=pixel_format is not None)
    values = _upright(values, tiff.orientation)
    picture = _as_raw_picture(values, pixel_format) if pixel_format else _as_picture(values, bits)
    if not inverted:
        return picture
    values = 2**picture.pixel_format.bits - 1 - picture.pixels
    # Only the inverted values show whether they fill 16 bits.
    return _as_picture(values) if not (pixel_format or bits) else Picture(values, picture.pixel_format)


def _read_with_pillow(file: BinaryIO, pixel_format: PixelFormat | None) -> Picture:
    # Given a name, Pillow maps a plain TIFF into memory, and scrambles one that is turned on its side.
    with Image.open(file, formats=_DECODERS) as image:
        _check_size(image.size)
        _check_single(image)
        # libjpeg decodes without complaint the zeros that an interrupted copy leaves.
        if image.format in _JPEGS and (_END_OF_JPEG not in file.read() or _ends_early(image, file)):
            raise ImageError("the file is cut off")
        if _is_deep_colour(image):
            samples = _upright(_deep_colour(file), image.getexif().get(ExifTags.Base.Orientation, 1))
        else:
            ImageOps.exif_transpose(image, in_place=True)
            samples = _samples_of(image if pixel_format else _grey_or_rgb(image))
    return _as_raw_picture(samples, pixel_format) if pixel_format else as_noted(_as_picture(samples), image.info)


def _check_size(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_MEGAPIXELS * 1e6:
        raise ImageError(f"the image is too large: {size[0]}x{size[1]}, and the limit is {MAX_MEGAPIXELS} megapixels")


def _check_single(image: Image.Image) -> None:
    # A phone's JPEG carries extra pictures, and a TIFF's pages are already checked.
    if image.format not in ("MPO", "TIFF") and getattr(image, "is_animated", False):
        raise ImageError("the file holds several pictures: save each as a file of its own")


def _ends_early(jpeg: Image.Image, file: BinaryIO) -> bool:
    """Detects data missing before the end mark. libjpeg fills it with grey, and extra bytes then change the picture."""
    if jpeg.getpixel((jpeg.width - 1, jpeg.height - 1)) not in (128, (128,) * len(jpeg.getbands())):
        return False
    file.seek(0)
    start, _, _ = file.read().rpartition(_END_OF_JPEG)
    with Image.open(io.BytesIO(start + bytes(64) + _END_OF_JPEG)) as longer:
        return longer.tobytes() != jpeg.tobytes()


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Returns True where Pillow would keep only the high 8 of 16 bits, which leaves a 12-bit picture nearly black."""
    layout = image.tile[0].args if image.format in ("PNG", "PPM") else None
    return layout in ("RGB;16B", "RGBA;16B", "LA;16B", ("RGB", 65535))


def _deep_colour(file: BinaryIO) -> np.ndarray:
    file.seek(0)
    bgr = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if bgr is None:
        raise ImageError("the file is damaged or cut off")
    return bgr[..., 2::-1]


def _upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    rows, columns = -1 if orientation in (3, 4, 7, 8) else 1, -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(samples[::rows, ::columns])


def _samples_of(image: Image.Image) -> np.ndarray:
    """Copies the samples a band at a time. Pillow copies a whole picture twice, which takes as long as decoding it."""
    width, height = image.size
    rows = max(1, _PIXELS_A_BAND // width)
    if rows >= height or width * height <= _SMALL_PIXELS:
        return np.asarray(image)
    first_row = np.asarray(image.crop((0, 0, width, 1)))[0]
    samples = np.empty((height, *first_row.shape), first_row.dtype)
    for top in range(0, height, rows):
        samples[top : top + rows] = np.asarray(image.crop((0, top, width, min(top + rows, height))))
    return samples


def _grey_or_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")) or image.mode in ("L", "RGB"):
        return image
    if image.mode == "P":
        image = image.convert("RGBA")
    return image.convert("L" if image.mode in ("1", "LA") else "RGB")


def _as_picture(samples: np.ndarray, bits: int | None = None) -> Picture:
    """`bits` is the depth that the file states. Without it, the samples must fill 8 or 16 bits."""
    family = "Mono" if samples.ndim == 2 else "RGB"
    if bits is None:
        samples, bits = (samples, 8) if samples.dtype == np.uint8 else (_as_sixteen_bits(samples, family), 16)
    elif bits not in (8, *_DEPTHS):
        dtype = np.uint8 if bits < 8 else np.uint16
        samples, bits = np.rint(samples * (np.iinfo(dtype).max / (2**bits - 1))).astype(dtype), np.iinfo(dtype).bits
    elif bits > 8:
        samples = samples.astype(np.uint16, copy=False)
    return Picture(samples, PIXEL_FORMATS[f"{family}{bits}"])


def _as_sixteen_bits(samples: np.ndarray, family: str) -> np.ndarray:
    darkest, brightest = samples.min(), samples.max()
    if samples.dtype.kind == "f" and darkest >= 0 and brightest <= 1:
        return np.rint(samples.astype(np.float32, copy=False) * 65535).astype(np.uint16)
    if not (darkest >= 0 and brightest <= 65535):
        raise ImageError(f"its values run from {darkest} to {brightest}: save it with 8 or 16 bits")
    depth = next((bits for bits in _DEPTHS if brightest < 2**bits), None)
    samples = samples.astype(np.uint16, copy=False)
    # An 8-bit picture that was scaled to 16 has only multiples of 257, however dark it is.
    if depth and (darkest == brightest or (samples % 257).any()):
        raise ImageError(
            f"its brightest value is {brightest} of 65535, so it is either very dark or holds fewer than 16 bits: "
            f"scale it to the full range, or name its real format, such as --pixel-format {family}{depth}"
        )
    return samples


def _as_raw_picture(samples: np.ndarray, pixel_format: PixelFormat) -> Picture:
    if samples.dtype.kind in "iu" and samples.dtype != np.uint8:
        if samples.min() < 0:
            raise ImageError(f"it holds negative values, which {pixel_format.name} does not have")
        if samples.max() >= 2**pixel_format.bits:
            raise ImageError(f"it holds values up to {samples.max()}, too large for {pixel_format.name}")
        samples = samples.astype(np.uint16, copy=False)
    if pixel_format.channels == 2 and samples.ndim == 2 and samples.shape[1] % 2 == 0:
        samples = samples.reshape(len(samples), -1, 2)  # YUYV is saved as rows of bytes.
    pixel_format.size_of(samples)
    return Picture(samples, pixel_format)


def make_report_folder(folder: Path, *, ours: bool = False) -> Path:
    """Makes a folder for our own pictures, and marks it so that a run or a data set above it skips them.

    A folder that already holds files may hold the user's data, so it is only marked if it is known to be `ours`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / REPORT_MARK).exists() and (ours or not any(folder.iterdir())):
        (folder / REPORT_MARK).touch()
    return folder
