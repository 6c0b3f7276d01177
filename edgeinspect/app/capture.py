"""Saves a camera's pictures to a folder, to teach or train a model from."""

import logging
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from pathlib import Path

from edgeinspect.app.snapshots import open_for_setup
from edgeinspect.config.camera import CameraConfig, Trigger
from edgeinspect.config.line import GpioConfig
from edgeinspect.core.errors import ConfigError, import_extra
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.records.picture_files import encode_raw
from edgeinspect.sources.camera import Camera
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.frame_images import as_png

_TIMEOUT_S = 5
_POLL_S = 0.1

_log = logging.getLogger(__name__)


def save_pictures(pictures: Sequence[tuple[str, Picture]], folder: Path, *, raw: bool = False) -> list[Path]:
    """Saves one part's pictures, each given with its camera's name, as lossless PNG files. It replaces no file.

    A file shows what the model sees. With `raw` it holds the camera's own samples instead, such as a Bayer mosaic.
    """
    # A camera that the config gives no name goes by its address, which may be no file's name.
    words = [name if re.fullmatch(r"[\w.-]+", name) else f"camera{n}" for n, (name, _) in enumerate(pictures, 1)]
    endings = [f"_{word}" for word in words] if len(words) > 1 else [""]
    moment = datetime.now()
    while True:
        stem = f"{moment:%Y%m%dT%H%M%S}.{moment.microsecond // 1000:03}"
        paths = [folder / f"{stem}{ending}.png" for ending in endings]
        if not any(path.exists() for path in paths):
            break
        moment += timedelta(milliseconds=1)
    for path, (_, picture) in zip(paths, pictures, strict=True):
        with replacing(path) as scratch:
            scratch.write_bytes(encode_raw(picture, compress=True).data if raw else as_png(picture))
    return paths


class Capture:
    """Holds the cameras open. Its pictures are taken on request, or with `hardware` by the cameras' own trigger."""

    def __init__(
        self, cameras: Sequence[CameraConfig], folder: Path, *, hardware: bool = False, raw: bool = False
    ) -> None:
        if not cameras:
            raise ConfigError("Name a camera, such as --camera webcam0. `edgeinspect cameras` lists them.")
        trigger: Trigger = "hardware" if hardware else "software"
        self._folder, self._raw = folder, raw
        self.cameras: list[Camera] = []
        with ExitStack() as stack:
            for config in cameras:
                camera = open_for_setup(config.model_copy(update={"trigger": trigger}))
                self.cameras.append(stack.enter_context(closing(camera)))
                camera.start()
            folder.mkdir(parents=True, exist_ok=True)
            self.close = stack.pop_all().close

    def take(self) -> list[Path]:
        """Takes and saves a picture from each camera now. If one fails it logs why, and saves none."""
        return self._save([camera.capture(_TIMEOUT_S) for camera in self.cameras])

    def wait_for_trigger(self) -> list[Path]:
        """Saves the pictures of the next hardware trigger, in the same way."""
        while (first := self.cameras[0].grab(_POLL_S)) is None:
            pass
        frames = [first, *(camera.capture(_TIMEOUT_S) for camera in self.cameras[1:])]
        if lost := max(frame.lost_before for frame in frames):
            _log.warning("%d pictures were lost. Trigger more slowly.", lost)
        if len(frames) > 1 and (lost or not all(frame.picture for frame in frames)):
            _log.warning("Nothing was saved for this trigger, since the cameras are out of step.")
            for camera in self.cameras:
                camera.start()
            return []
        return self._save(frames)

    def _save(self, frames: Sequence[Frame]) -> list[Path]:
        pictures = []
        for camera, frame in zip(self.cameras, frames, strict=True):
            if frame.picture is None:
                _log.warning("Nothing was saved. Camera %s: %s.", camera.config.label, frame.fault)
                return []
            pictures.append((camera.config.label, frame.picture))
        return save_pictures(pictures, self._folder, raw=self._raw)


def ticks(interval_s: float) -> Iterable[None]:
    """Yields at once and then at each interval. A tick that is missed is not made up."""
    due = time.monotonic()
    while True:
        yield
        due = max(due + interval_s, time.monotonic())
        time.sleep(max(due - time.monotonic(), 0))


def trigger_edges(wires: GpioConfig) -> Iterable[None]:
    """Yields at each edge on the trigger wire. One that came while the caller was busy is of a part that has gone."""
    gpio = import_extra("edgeinspect.line.wires.gpio_chips", "gpio")
    with gpio.claim(gpio.list_chips(), wires, "trigger") as request:
        while True:
            seen = gpio.edges_so_far(request, 0, timeout_s=0)
            while gpio.edges_so_far(request, seen, timeout_s=_POLL_S) == seen:
                pass
            yield
