"""Cuts an unbroken stream of frames, from a video or a free-running camera, into parts."""

from collections.abc import Iterator

from edgeinspect.core.frames import Frame
from edgeinspect.sources.presence import PresenceEye

FramesAndFault = tuple[list[Frame], str | None]


class StreamCutter:
    """Without an eye, every `views` frames are a part. With one, a part is the `views` frames from its sighting."""

    def __init__(self, views: int, interval_s: float = 0, eye: PresenceEye | None = None) -> None:
        self.blind: str | None = None
        """Why the eye cannot see parts at present."""
        self._views = views
        self._interval_s = interval_s
        self._eye = eye
        self._frames: list[Frame] = []

    def add(self, frame: Frame) -> Iterator[FramesAndFault]:
        """Yields the parts that this frame completes. A lost frame keeps its place, so later parts do not shift."""
        for each in [*(frame.lost_one() for _ in range(frame.lost_before)), frame]:
            if self._eye is None:
                self._frames.append(each)
            else:
                yield from self._watch(self._eye, each)
            if len(self._frames) == self._views:
                yield from self.flush()

    def interrupt(self, failed: Frame) -> Iterator[FramesAndFault]:
        """Call this when the stream breaks off. An eye is then blind, since the belt may run on."""
        yield from self.add(failed) if self._eye else self.flush()

    def flush(self) -> Iterator[FramesAndFault]:
        frames, self._frames = self._frames, []
        if frames:
            yield frames, None if len(frames) == self._views else f"{len(frames)} of {self._views} pictures arrived"

    def _watch(self, eye: PresenceEye, frame: Frame) -> Iterator[FramesAndFault]:
        sighting = eye.see(frame.picture, frame.fault)
        self.blind = sighting.blind
        if sighting.inspect or sighting.missed or sighting.left:
            yield from self.flush()
        if sighting.missed:
            yield [Frame(frame.source, frame.arrived_at, frame.picture, sighting.missed, frame.camera)], None
        elif sighting.inspect or (self._frames and _time_of(frame) - _time_of(self._frames[-1]) >= self._interval_s):
            self._frames.append(frame)


def _time_of(frame: Frame) -> float:
    return frame.arrived_at if frame.video_time_s is None else frame.video_time_s
