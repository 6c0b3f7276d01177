"""The letterbox resizes and pads a raw frame, in any pixel format, straight into a network's input."""

import math
import threading
from concurrent.futures import Executor
from functools import partial

import cv2
import numpy as np

from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.frames import Picture
from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, TO_GREY
from edgeinspect.inference.geometry import Box, Placement, Size, placements
from edgeinspect.inference.letterbox.kernel import BLOCK, CHUNK, letterbox_kernel, scratch_samples
from edgeinspect.inference.letterbox.taps import Taps, column_taps, row_taps

_per_thread = threading.local()
_MIN_SAMPLES_TO_SHARE = 2**21
"""Below this, waking another thread takes longer than its share of the work."""
_PAD_FRACTION = np.float32(PAD_GREY) * np.float32(1 / 255)


def letterbox(
    picture: Picture, input_size: Size, channels: int = 3, region: RegionConfig | None = None
) -> tuple[np.ndarray, Placement]:
    """Returns a new uint8 (channels, height, width) input, RGB or grey, and where the picture lies in it."""
    (placement,) = placements(picture.size, input_size, region)
    target = np.empty((channels, input_size[1], input_size[0]), np.uint8)
    letterbox_into(target, picture, placement)
    return target, placement


def taps_for(placement: Placement, picture: Picture, channels: int) -> tuple[Taps, Taps]:
    """Returns the row and column tables. The input's width is rounded up to a multiple of `BLOCK`."""
    window, content, (width, height) = placement.window, placement.content, placement.input_size
    width += -width % BLOCK
    pixel_format = picture.pixel_format
    return (
        row_taps(window[1::2], content[1::2], height, pixel_format, picture.size[1] if pixel_format.is_yuv else 0),
        column_taps(window[::2], content[::2], width, pixel_format, channels),
    )


def letterbox_into(
    target: np.ndarray, picture: Picture, placement: Placement, helpers: Executor | None = None, threads: int = 1
) -> None:
    """Fills a (channels, height, width) input: uint8 with 0 to 255, or floats with 0 to 1.

    A large frame is shared between the calling thread and `threads - 1` of the `helpers`.
    """
    channels, height, width = target.shape
    (frame_width, frame_height), (_, _, right, bottom) = picture.size, placement.window
    if (width, height) != placement.input_size or right > frame_width or bottom > frame_height:
        raise ValueError("The placement was made for another frame or input.")
    visible, canvas = placement.visible, target
    if _is_enlarged_by_opencv(picture, placement):
        left, top, right, bottom = placement.window
        pixels, content = picture.pixels[top:bottom, left:right], placement.content
        size = content[2] - content[0], content[3] - content[1]
        kind = picture.pixel_format
        if channels == 1 and kind.colours != "Y":  # One plane takes a third of the time to enlarge.
            pixels, kind = cv2.cvtColor(pixels, TO_GREY[kind.colours]), PIXEL_FORMATS["Mono8"]
        picture = Picture(cv2.resize(pixels, size), kind)
        if _only_needs_copying(target, picture, placement):
            _copy_planes(target, picture.pixels, picture.pixel_format.colours, content)
            return
        placement = Placement((0, 0, *size), content, placement.input_size)
    if width % BLOCK or target.dtype.char not in "Bf" or not target.flags.c_contiguous:
        visible = np.pad(visible, ((0, 0), (0, -width % BLOCK)))
        canvas = np.empty((channels, *visible.shape), np.uint8 if target.dtype == np.uint8 else np.float32)
    _fill(canvas, visible, picture, placement, helpers, threads)
    if canvas is not target:
        target[...] = canvas[..., :width]


def _is_enlarged_by_opencv(picture: Picture, placement: Placement) -> bool:
    """A small 8-bit picture is enlarged by OpenCV, to get the very pixels that other trainers' models learnt on.

    OpenCV rounds an eighth of a grey level low, which is enough to change which of two near-equal boxes survives NMS.
    """
    (left, top, right, bottom), content = placement.window, placement.content
    width, height = content[2] - content[0], content[3] - content[1]
    grows = width * height > (right - left) * (bottom - top)
    kind = picture.pixel_format
    return grows and kind.bits == 8 and not (kind.is_bayer or kind.is_yuv)


def _only_needs_copying(target: np.ndarray, picture: Picture, placement: Placement) -> bool:
    colours = picture.pixel_format.colours
    planes_fit = colours == "Y" or (len(target) == 3 and colours in ("RGB", "BGR"))
    return planes_fit and target.dtype == np.uint8 and target.flags.c_contiguous and not placement.masks


def _copy_planes(target: np.ndarray, pixels: np.ndarray, colours: str, content: Box) -> None:
    left, top, right, bottom = content
    shown = target[:, top:bottom, left:right]
    if shown.shape != target.shape:
        target.fill(PAD_GREY)
    if colours == "Y":
        shown[...] = pixels
    else:
        for plane, colour in zip(cv2.split(pixels), colours, strict=True):
            shown["RGB".index(colour)] = plane


def _fill(
    canvas: np.ndarray,
    visible: np.ndarray,
    picture: Picture,
    placement: Placement,
    helpers: Executor | None,
    threads: int,
) -> None:
    channels, height, width = canvas.shape
    pixel_format, (left, top, right, bottom) = picture.pixel_format, placement.window
    rows, columns = taps_for(placement, picture, channels)
    pixels = _readable(picture)
    row_samples = pixels[0].nbytes * 8 // pixel_format.stored_bits
    # Packed samples start on a byte at every fourth, and the kernel reads at least one whole chunk.
    end = min(max(-(-right * pixel_format.channels // 4) * 4, CHUNK), row_samples)
    first = min(left * pixel_format.channels, end - CHUNK) // 4 * 4
    yuv_planes = columns.sets if pixel_format.is_yuv else 0
    kernel = partial(
        letterbox_kernel(pixel_format.bits, pixel_format.packing, canvas.dtype != np.uint8, yuv_planes),
        frame=pixels.ctypes.data + first * pixel_format.stored_bits // 8,
        row_bytes=pixels.strides[0],
        samples=end - first,
        skipped_samples=left * pixel_format.channels - first,
        row_taps=rows.address,
        lines=rows.sets,
        row_tap_count=rows.count,
        column_taps=columns.address,
        planes=columns.sets,
        column_tap_count=columns.count,
        visible=visible.ctypes.data,
        target=canvas.ctypes.data,
        copies=channels // columns.sets,
        width=width,
        height=height,
    )
    scratch_size = scratch_samples(end - first, rows.sets, width * (yuv_planes or 1))
    sharing = helpers is not None and threads > 1 and (end - first) * (bottom - top) >= _MIN_SAMPLES_TO_SHARE
    _, content_top, _, content_bottom = placement.content
    if content_bottom - content_top < height:
        canvas[:, :content_top] = canvas[:, content_bottom:] = PAD_GREY if canvas.dtype == np.uint8 else _PAD_FRACTION
    share = math.ceil((content_bottom - content_top) / (threads if sharing else 1))
    tops = iter(range(content_top, content_bottom, share))

    def work() -> None:
        for first_row in tops:
            kernel(scratch=_scratch(scratch_size), first_row=first_row, end_row=min(first_row + share, content_bottom))

    # Threads take shares as they come free, so one that wakes late delays nothing.
    started = [helpers.submit(work) for _ in range(threads - 1)] if helpers and sharing else []
    try:
        work()
    finally:
        for helper in started:
            if not helper.cancel():
                helper.result()


def _readable(picture: Picture) -> np.ndarray:
    """Returns the pixels with each row contiguous and at least `CHUNK` samples long. Only unusual arrays are copied."""
    pixels = picture.pixels
    missing_bytes = CHUNK * picture.pixel_format.stored_bits // 8 - pixels[0].nbytes
    if missing_bytes > 0:
        rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1)
        return np.pad(rows, ((0, 0), (0, missing_bytes // pixels.itemsize)))
    return pixels if pixels[0].flags.c_contiguous else np.ascontiguousarray(pixels)


def _scratch(samples: int) -> int:
    """Returns the address of this thread's working memory, aligned to a cache line."""
    if len(getattr(_per_thread, "scratch", ())) < samples + 32:
        _per_thread.scratch = np.zeros(samples + 32, np.uint16)
        _per_thread.address = -(-_per_thread.scratch.ctypes.data // 64) * 64
    return _per_thread.address
