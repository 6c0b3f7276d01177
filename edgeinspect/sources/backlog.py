"""Notices the frames that waited in a camera's driver while the station stalled, and gives them their own time."""

from dataclasses import replace

from edgeinspect.core.frames import Frame

STALE_FRAME = "its picture waited in the driver while the station stalled"
_SHORTEST_STALL_S = 0.01


class Backlog:
    """Follows one camera from the start of its grabbing. A backlog lasts from a stall until the driver is empty."""

    def __init__(self, started_at: float, stale_after_s: float) -> None:
        """The frames that waited through a stall of more than `stale_after_s` become faults."""
        self.since: float | None = None
        """When the stall began, while frames may still be waiting."""
        self._fetched_at = started_at
        self._stale_after_s = stale_after_s
        self._stale = False
        self._clock_offset_s: float | None = None

    def fetched(self, frame: Frame | None, timeout_s: float, now: float) -> Frame | None:
        """Takes what each grab with this timeout gave. Returns it, or a fault in its place."""
        stall_s = now - self._fetched_at - timeout_s
        if stall_s > min(_SHORTEST_STALL_S, self._stale_after_s):
            self.since = self._fetched_at if self.since is None else self.since
            self._stale |= stall_s > self._stale_after_s
        elif frame is None:
            self.since, self._stale = None, False
        self._fetched_at = now
        if frame and frame.camera_time_s is not None and self.since is None:
            self._clock_offset_s = frame.arrived_at - frame.camera_time_s
        return replace(frame, picture=None, fault=STALE_FRAME) if frame and self._stale else frame

    def dated(self, frame: Frame) -> Frame:
        """Returns the frame with the time at which it reached the driver, where the camera's clock can tell that."""
        if self.since is None or self._stale or frame.camera_time_s is None or self._clock_offset_s is None:
            return frame
        # The stall bounds the time, so a clock that jumps or drifts does little harm.
        came_at = max(frame.camera_time_s + self._clock_offset_s, self.since)
        return replace(frame, arrived_at=min(came_at, frame.arrived_at))
