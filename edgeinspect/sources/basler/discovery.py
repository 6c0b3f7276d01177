"""Finds cameras."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from pypylon import pylon

from edgeinspect.core.errors import CameraError
from edgeinspect.sources.camera import FoundCamera

EMULATOR = "BaslerCamEmu"
GIGE = "BaslerGigE"


@dataclass(frozen=True)
class PylonDevice(FoundCamera):
    """Its `transport` is pylon's device class: BaslerUsb, GIGE or EMULATOR."""

    serial: str
    info: Any


def emulator_is_on() -> bool:
    return os.environ.get("PYLON_CAMEMU", "").strip() not in ("", "0")


def switch_emulator_on(cameras: int) -> None:
    if not emulator_is_on():
        os.environ["PYLON_CAMEMU"] = str(cameras)


@cache
def _emulator_transport() -> Any:
    return pylon.TlFactory.GetInstance().CreateTl(EMULATOR)


def device_maker() -> Any:
    """With the emulator on, no other transport is loaded: listing GigE cameras broadcasts on the network."""
    return _emulator_transport() if emulator_is_on() else pylon.TlFactory.GetInstance()


def list_cameras() -> list[PylonDevice]:
    """Lists them by serial number, so that `basler0` is the same camera after a restart."""
    found = []
    for info in device_maker().EnumerateDevices():
        serial = info.GetSerialNumber()
        found.append(PylonDevice(f"basler:{serial}", info.GetModelName(), info.GetDeviceClass(), serial, info))
    return sorted(found, key=lambda camera: camera.serial)


def find_camera(device: str) -> PylonDevice:
    """`device` is `basler0` or `basler:SERIAL`."""
    cameras = list_cameras()
    for index, camera in enumerate(cameras):
        if device == camera.device or (":" not in device and index == int(device.removeprefix("basler"))):
            return camera
    present = ", ".join(f"{camera.device} ({camera.model})" for camera in cameras) or "none"
    remedy = "PYLON_CAMEMU is set, so only emulated cameras are listed" if emulator_is_on() else _CHECK_THE_LINK
    raise CameraError(f"There is no camera {device}. Found: {present}. {remedy}.")


_CHECK_THE_LINK = "Check its cable and power, then run `edgeinspect doctor`"
