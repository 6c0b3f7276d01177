"""Pictures as they travel from a source."""

from dataclasses import dataclass, replace

import numpy as np

from edgeinspect.core.pixel_formats import PixelFormat, to_bgr

LOST_FRAME = "its picture was lost between the camera and the station"


@dataclass(frozen=True, slots=True)
class Picture:
    """Raw samples and the format that gives them meaning."""

    pixels: np.ndarray
    pixel_format: PixelFormat

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)"""
        return self.pixel_format.size_of(self.pixels)

    def copy(self) -> "Picture":
        return replace(self, pixels=self.pixels.copy())

    def to_bgr(self) -> np.ndarray:
        return to_bgr(self.pixels, self.pixel_format)


@dataclass(frozen=True, slots=True)
class Frame:
    """One exposure or file. A frame that failed or is unreadable still travels, with a `fault` and no picture.

    A camera's pixels are its driver's own buffer, which returns to the camera when the last reference to them dies.
    """

    source: str
    """A file's path, `clip.mp4#12`, or `basler:SERIAL#12`."""
    arrived_at: float
    """On the clock of `time.perf_counter`, which is monotonic."""
    picture: Picture | None = None
    fault: str | None = None
    camera: str | None = None
    """The camera's name in the config; None for files and video."""
    encoder_count: int | None = None
    lost_before: int = 0
    """Frames that the camera's counter skipped just before this one."""
    video_time_s: float | None = None
    camera_time_s: float | None = None
    """When it was taken, on the camera's own clock."""

    def lost_one(self) -> "Frame":
        """Returns the placeholder for each of the frames that were lost before this one."""
        source = self.source.rpartition("#")[0]
        return replace(self, source=source, picture=None, fault=LOST_FRAME, lost_before=0, camera_time_s=None)
