"""Turns the outputs off after a crash. A gate may be open meanwhile, so heavy imports wait until they are needed."""

import logging
import time
from contextlib import closing
from pathlib import Path

from edgeinspect.config.wires import CameraOutputConfig, GpioConfig
from edgeinspect.core.errors import CameraError, ConfigError, import_extra
from edgeinspect.line.wires.held import read_held

log = logging.getLogger(__name__)

CAMERA_RELEASE_S = 6
"""A GigE camera belongs to a dead process until it misses that process's heartbeat."""


def make_outputs_safe(config_path: Path | None) -> None:
    """Turns off the lines that the service last held, or else those of the config."""
    gpio, camera = read_held("gpio", GpioConfig), read_held("camera_output", CameraOutputConfig)
    if not (gpio or camera):
        from edgeinspect.config.loading import load_config

        line = load_config(config_path).line
        gpio, camera = line.gpio, line.camera_output
    if not (gpio or camera):
        log.info("There are no wires to turn off.")
    try:
        if gpio:
            import_extra("edgeinspect.line.wires.gpio_chips", "gpio").make_safe(gpio)
            log.info("The GPIO outputs are off.")
    finally:
        if camera:
            _make_camera_safe(camera, config_path)
            log.info("The camera's outputs are off.")


def _make_camera_safe(wires: CameraOutputConfig, config_path: Path | None) -> None:
    from edgeinspect.app.doctor.wiring import open_first_camera
    from edgeinspect.config.loading import default_config, load_config

    try:
        config = load_config(config_path)
    except ConfigError as problem:
        log.warning("%s Trying the first camera.", problem)
        config = default_config()
    give_up_at = time.monotonic() + CAMERA_RELEASE_S
    while True:
        try:
            with closing(open_first_camera(config)) as camera:
                for wire in wires.outputs.values():
                    camera.set_output(wire.line, False)
            return
        except CameraError:
            if time.monotonic() >= give_up_at:
                raise
            time.sleep(0.5)
