"""Cameras, their links and USB memory. `root` stands for `/`."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from edgeinspect.app.doctor.findings import Finding, error, ok, warning
from edgeinspect.config.loading import Config
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import CameraError, ConfigError
from edgeinspect.sources.basler.discovery import emulator_is_on
from edgeinspect.sources.camera import Camera, GigELink, is_emulated, list_cameras, open_camera
from edgeinspect.sources.genicam.gige import SOCKET_BUFFER_KB
from edgeinspect.station.capture_mode import capture_mode
from edgeinspect.system.sysfs import read_value

BASLER_USB_VENDOR = "2676"
USB3_MBIT_S = 5000
GIGE_MBIT_S = 1000
USBFS_MB = 1000
RUN_THE_INSTALLER = "Run deploy/install.sh"
LEAST_SOCKET_BUFFER_KB = 8 * 1024
RAISE_RMEM_MAX = f"{RUN_THE_INSTALLER}, or: sudo sysctl net.core.rmem_max={SOCKET_BUFFER_KB * 1024}"


def check_cameras(config: Config, *, in_use: bool) -> Iterator[Finding]:
    """Sets each camera up as each recipe would, unless a running station has them."""
    wanted = [recipe for recipe in config.recipes if recipe.cameras]
    if not wanted:
        found = ", ".join(f"{camera.device} ({camera.model})" for camera in list_cameras()) or "none"
        yield warning(f"The config names no camera. Found: {found}.", "Add one by its name, such as `camera: basler0`.")
    elif in_use:
        yield warning("The service has the cameras, so they were not opened.", "See: systemctl status edgeinspect")
    else:
        for recipe in wanted:
            yield from _check_cameras_of(recipe, config)
    if emulator_is_on():
        yield warning(
            "Basler's emulator is on, so no real camera is listed.", "Unset PYLON_CAMEMU and emulator_images."
        )


def _check_cameras_of(recipe: RecipeConfig, config: Config) -> Iterator[Finding]:
    triggers = []
    for settings in recipe.cameras:
        try:
            with closing(open_camera(settings)) as camera:
                triggers.append(camera.trigger)
                yield from _check_camera(camera)
        except CameraError as problem:
            yield error(str(problem))
    if len(triggers) == len(recipe.cameras):
        try:
            with config.locating(recipe.number):
                capture_mode(recipe, triggers, config.line, simulated=any(map(is_emulated, recipe.cameras)))
        except ConfigError as problem:
            yield error(str(problem))


def _check_camera(camera: Camera) -> Iterator[Finding]:
    yield ok(f"{camera} takes its settings.")
    if link := camera.gige_link():
        yield from check_gige_link(link)


def check_gige_link(link: GigELink) -> Iterator[Finding]:
    if link.mbit_s >= GIGE_MBIT_S:
        yield ok(f"Its link runs at {link.mbit_s:g} Mbit/s.")
    else:
        yield warning(
            f"Its link runs at only {link.mbit_s:g} Mbit/s."
            if link.mbit_s
            else "It does not say how fast its link is.",
            "Use a Gigabit port and switch, and a Cat 5e cable with all eight wires.",
        )
    if link.mtu and link.packet_bytes > link.mtu:
        yield error(
            f"Its packets have {link.packet_bytes} bytes and this device's port takes {link.mtu}, so no frame arrives.",
            f"Raise the port's MTU, or set `features: {{GevSCPSPacketSize: {link.mtu}}}`.",
        )
    else:
        yield ok(f"It sends packets of {link.packet_bytes} bytes, {link.packet_delay_us:.1f} µs apart.")
    if link.socket_buffer_kb is not None and link.socket_buffer_kb < LEAST_SOCKET_BUFFER_KB:
        yield warning(f"Its socket buffer is only {link.socket_buffer_kb} kB, so it may lose frames.", RAISE_RMEM_MAX)


def check_network(root: Path) -> Iterator[Finding]:
    """Reads the kernel's settings, which works while the service has the cameras."""
    if most_bytes := read_value(root / "proc/sys/net/core/rmem_max"):
        message = f"net.core.rmem_max allows a socket {int(most_bytes) // 1024} kB"
        if int(most_bytes) < LEAST_SOCKET_BUFFER_KB * 1024:
            yield warning(f"{message}, so a GigE camera may lose frames.", RAISE_RMEM_MAX)
        else:
            yield ok(f"{message}.")


def check_usb(root: Path) -> Iterator[Finding]:
    """Asks the kernel, which also sees a camera that pylon may not open."""
    devices = [
        path for path in root.glob("sys/bus/usb/devices/*") if read_value(path / "idVendor") == BASLER_USB_VENDOR
    ]
    for device in sorted(devices):
        yield from _check_usb_device(device, root)
    memory_mb = read_value(root / "sys/module/usbcore/parameters/usbfs_memory_mb")
    if not devices:
        yield ok("No Basler camera is on USB.")
    # Zero means no limit.
    if memory_mb and 0 < int(memory_mb) < USBFS_MB:
        yield (error if devices else warning)(
            f"usbfs has {memory_mb} MB, so a USB camera will lose frames.",
            f"{RUN_THE_INSTALLER}, or write {USBFS_MB} to /sys/module/usbcore/parameters/usbfs_memory_mb.",
        )
    elif memory_mb:
        yield ok(f"usbfs has {memory_mb} MB." if int(memory_mb) else "usbfs has no limit.")


def _check_usb_device(device: Path, root: Path) -> Iterator[Finding]:
    name, mbit_s = f"The camera {read_value(device / 'serial')}", float(read_value(device / "speed"))
    if mbit_s >= USB3_MBIT_S:
        yield ok(f"{name} is on USB 3, at {mbit_s:g} Mbit/s.")
    else:
        yield error(
            f"{name} is on USB 2, at {mbit_s:g} Mbit/s.", "Use a USB 3 port and a short USB 3 cable, pushed fully home."
        )
    node = root / f"dev/bus/usb/{read_value(device / 'busnum').zfill(3)}/{read_value(device / 'devnum').zfill(3)}"
    if not os.access(node, os.R_OK | os.W_OK):
        yield error(f"This user may not open {node}.", f"{RUN_THE_INSTALLER}, and join the group video.")
