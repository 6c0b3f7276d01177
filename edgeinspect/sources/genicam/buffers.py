"""Turns a camera's buffers into pictures without a copy, and counts the frames that never came."""

import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PixelFormat

NO_BLOCK_ID = 2**64 - 1
_GIGE_LAST_ID = 65535


def picture_in(payload: np.ndarray, width: int, height: int, padding: int, pixel_format: PixelFormat) -> Picture:
    """`padding` bytes follow each row, and chunk data may follow the last."""
    row_bytes, spare_bits = divmod(width * pixel_format.channels * pixel_format.stored_bits, 8)
    if spare_bits:
        raise ImageError(f"rows of {width} {pixel_format.name} pixels do not end on a byte. Use a multiple of 4")
    needed = (row_bytes + padding) * height
    if not 0 < needed <= len(payload):
        raise ImageError(f"the camera sent {len(payload)} bytes for a frame of {needed}")
    rows = payload[:needed].reshape(height, -1)[:, :row_bytes]
    if pixel_format.stored_bits == 16:
        rows = rows.view(np.uint16)
    if pixel_format.channels > 1 and not pixel_format.packing:
        rows = rows.reshape(height, width, -1)
    return Picture(rows, pixel_format)


class BlockCounter:
    """Follows the camera's own frame counter from the start of grabbing."""

    def __init__(self, *, gige: bool) -> None:
        self._gige = gige
        self._next: int | None = None

    def skipped_before(self, block_id: int) -> int | None:
        """None for a frame that is out of turn."""
        expected = self._next
        if block_id == NO_BLOCK_ID or (self._gige and block_id == 0):
            self._next = None if expected is None else expected + 1
            return 0
        self._next = block_id + 1
        if expected is None:
            return 0
        skipped = block_id - expected
        if skipped < 0 and self._gige:
            skipped += _GIGE_LAST_ID
        return skipped if 0 <= skipped < _GIGE_LAST_ID // 2 else None
