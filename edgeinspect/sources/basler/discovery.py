"""Finds cameras."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from pypylon import pylon

from edgeinspect.sources.camera import FoundCamera, choose_camera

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
    if emulator_is_on():
        return choose_camera(device, list_cameras(), "PYLON_CAMEMU is set, so only emulated cameras are listed")
    return choose_camera(device, list_cameras())
