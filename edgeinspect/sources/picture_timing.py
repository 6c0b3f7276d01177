"""Learns when a hardware-triggered camera's pictures follow a part's announcement."""

from collections import deque
from statistics import median
from typing import NamedTuple

from edgeinspect.core.frames import Frame

_PARTS_KEPT = 8
_CLOCK_DRIFT = 2e-4
"""The most that the camera's clock and this computer's run apart: 100 parts in a million each."""


class _Sample(NamedTuple):
    announced_at: float
    arrived_after_s: float
    """From the announcement to the arrival of the part's last picture."""
    offsets_s: tuple[float, ...]
    """The camera's clock at each picture, less this computer's at the announcement."""


class PictureTiming:
    """Keeps one camera's timing for the last few parts whose pictures were certainly their own."""

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque(maxlen=_PARTS_KEPT)

    def learn(self, announced_at: float, arrived_at: float, camera_times_s: list[float | None]) -> None:
        offsets = tuple(time - announced_at for time in camera_times_s if time is not None)
        self._samples.append(_Sample(announced_at, arrived_at - announced_at, offsets))

    @property
    def usual_wait_s(self) -> float | None:
        """The time from an announcement to the part's last picture, or None before the first whole part."""
        return median(sample.arrived_after_s for sample in self._samples) if self._samples else None

    def is_first_view(self, frame: Frame, announced_at: float, earlier_part_at: float) -> bool:
        """True if the frame was taken when this part's first view is due, and clearly after the earlier part's last."""
        samples = [sample for sample in self._samples if sample.offsets_s]
        # One part cannot show that the camera's clock keeps time.
        if frame.camera_time_s is None or len(samples) < 2:
            return False
        earliest = min(sample.offsets_s[0] for sample in samples)
        latest = max(sample.offsets_s[0] for sample in samples)
        span_s = max(sample.offsets_s[-1] for sample in samples) - earliest
        drift_s = _CLOCK_DRIFT * (announced_at - samples[-1].announced_at)
        margin_s = (announced_at - earlier_part_at - span_s - drift_s) / 4
        return margin_s > 0 and earliest - margin_s <= frame.camera_time_s - announced_at <= latest + margin_s
