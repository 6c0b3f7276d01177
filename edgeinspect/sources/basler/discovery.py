"""Finds cameras."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from pypylon import pylon

from edgeinspect.config.camera import DEVICE_NAME
from edgeinspect.core.errors import CameraError

EMULATOR = "BaslerCamEmu"
GIGE = "BaslerGigE"


@dataclass(frozen=True)
class FoundCamera:
    model: str
    serial: str
    transport: str
    """pylon's device class: BaslerUsb, GIGE or EMULATOR."""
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


def list_cameras() -> list[FoundCamera]:
    """In order of serial number, so that `basler0` is the same camera after a restart."""
    found = [
        FoundCamera(info.GetModelName(), info.GetSerialNumber(), info.GetDeviceClass(), info)
        for info in device_maker().EnumerateDevices()
    ]
    return sorted(found, key=lambda camera: camera.serial)


def find_camera(device: str) -> FoundCamera:
    """`device` is `basler0` or `basler:SERIAL`."""
    name = DEVICE_NAME.fullmatch(device)
    assert name is not None, "the config checks device names"
    cameras = list_cameras()
    for index, camera in enumerate(cameras):
        if camera.serial == name["serial"] or (name["index"] and index == int(name["index"])):
            return camera
    present = ", ".join(f"basler:{camera.serial} ({camera.model})" for camera in cameras) or "none"
    remedy = "PYLON_CAMEMU is set, so only emulated cameras are listed" if emulator_is_on() else _CHECK_THE_LINK
    raise CameraError(f"There is no camera {device}. Found: {present}. {remedy}.")


_CHECK_THE_LINK = "Check its cable and power, then run `edgeinspect doctor`"
