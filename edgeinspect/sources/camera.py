"""The `Camera` protocol, and the functions that open and list cameras of any family."""

import logging
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from time import perf_counter
from typing import Any, Protocol, TypeVar

from edgeinspect.config.camera import CameraConfig, Trigger
from edgeinspect.config.camera_families import FAMILIES, CameraFamily, family_of
from edgeinspect.core.errors import CameraError, EdgeInspectError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PixelFormat

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FoundCamera:
    device: str
    """The name that opens this very camera, such as `basler:40012345`."""
    model: str
    transport: str


_Found = TypeVar("_Found", bound=FoundCamera)


@dataclass(frozen=True)
class GigELink:
    mbit_s: float
    """Zero if the camera does not say."""
    packet_bytes: int
    packet_delay_us: float
    socket_buffer_kb: int | None
    mtu: int | None
    """The largest packet that this device's route to the camera takes, if known."""


class Camera(Protocol):
    """One camera. A family subclasses this and passes `tests/sources/test_camera_contract.py`.

    One thread opens and grabs, while others may use features and outputs. Each method that talks to the camera raises
    CameraError if it is disconnected or refuses a setting. `str(camera)` describes it in one line.
    """

    config: CameraConfig
    device: str
    """Names this very camera in messages and in each `Frame.source`. It never holds a password."""
    trigger: Trigger
    """The trigger that is really set, as read back from the camera."""
    pixel_format: PixelFormat
    buffers: int
    """How many frames the caller may hold at once."""

    @abstractmethod
    def __init__(self, config: CameraConfig, *, least_buffers: int = 0) -> None:
        """Finds the camera and opens it."""

    @staticmethod
    def discover() -> list[FoundCamera]:
        """Lists the attached cameras of this family, in the order of their numbers."""
        return []

    @staticmethod
    def emulates(config: CameraConfig) -> bool:
        """Tells, without opening it, whether this config gives an emulated camera."""
        return False

    @property
    def emulated(self) -> bool:
        """True if the frames show no real parts. They then move no gate, unless the config sets `line.simulation`."""
        return self.emulates(self.config)

    @abstractmethod
    def open(self) -> None:
        """Opens the same camera again after it was lost or closed, and applies its settings again."""

    @abstractmethod
    def start(self) -> None:
        """Starts or restarts grabbing. No frame that was exposed before this call is ever delivered."""

    @abstractmethod
    def grab(self, timeout_s: float) -> Frame | None:
        """Returns the next frame in order, or None if none came in time.

        A damaged frame has a `fault` and no picture, and frames that never came are counted in `lost_before`.
        """

    @abstractmethod
    def capture(self, timeout_s: float) -> Frame:
        """Returns one frame or a `failed_frame`. With a software trigger, it was exposed after this call began."""

    @abstractmethod
    def check_connected(self) -> None:
        """Raises CameraError if the camera is gone. The station calls it while it waits for a trigger."""

    @abstractmethod
    def blank_picture(self) -> Picture:
        """Returns a picture of zeros in the camera's size and format, for warming up."""

    @abstractmethod
    def close(self) -> None:
        """Releases the camera. It never raises, and may be called twice."""

    def failed_frame(self, fault: str) -> Frame:
        return Frame(self.device, perf_counter(), fault=fault, camera=self.config.label)

    def missed_frame(self, timeout_s: float) -> Frame:
        return self.failed_frame(f"no picture came within {timeout_s * 1000:g} ms of the trigger")

    def get_feature(self, name: str) -> Any:
        """Reads a feature by its GenICam name. Returns None if the camera lacks it."""
        return None

    def set_feature(self, name: str, value: bool | int | float | str) -> None:
        """Sets a feature by its GenICam name, or executes a command."""
        raise CameraError(f"Camera {self.device} has no feature {name}.")

    def set_output(self, line: str, active: bool) -> None:
        """Drives an output line, such as Line2."""
        raise CameraError(f"Camera {self.device} has no output lines. Use line.gpio instead.")

    def gige_link(self) -> GigELink | None:
        """Returns None unless this is a GigE Vision camera."""
        return None


def open_camera(config: CameraConfig, *, least_buffers: int = 0) -> Camera:
    """Returns the opened camera, which the caller starts and closes."""
    return _camera_class(family_of(config.device))(config, least_buffers=least_buffers)


def is_emulated(config: CameraConfig) -> bool:
    return _camera_class(family_of(config.device)).emulates(config)


def list_cameras(note: Callable[[str], object] = _log.debug) -> list[FoundCamera]:
    """Lists the cameras of each family whose library is installed. This may broadcast on the network.

    `note` is told why a family was left out. While Basler's emulator is on, no real camera is looked for.
    """
    found = []
    for family in FAMILIES[:1] if is_emulated(CameraConfig(device="basler0")) else FAMILIES:
        try:
            found += _camera_class(family).discover()
        except EdgeInspectError as error:
            note(f"Not looked for: {family.examples}. {error}")
    return found


def choose_camera(
    device: str, cameras: Sequence[_Found], remedy: str = "Check its cable and power, then run `edgeinspect doctor`"
) -> _Found:
    """Returns the one of a family's cameras that a name such as `basler:40012345` or `basler0` stands for."""
    number = re.fullmatch(r"[a-z]+([0-9]+)", device)
    for index, camera in enumerate(cameras):
        if device == camera.device or (number and index == int(number[1])):
            return camera
    present = ", ".join(f"{camera.device} ({camera.model})" for camera in cameras) or "none"
    raise CameraError(f"There is no camera {device}. Found: {present}. {remedy}.")


def _camera_class(family: CameraFamily | None) -> type[Camera]:
    assert family is not None, "the config checks device names"
    module, _, name = family.camera_class.partition(":")
    return getattr(import_module(module), name)
