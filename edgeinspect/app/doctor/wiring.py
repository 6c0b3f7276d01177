"""The wiring test: forces outputs and watches inputs, with no station running."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

from edgeinspect.config.camera import CameraConfig
from edgeinspect.config.loading import Config
from edgeinspect.core.errors import ConfigError, did_you_mean, import_extra
from edgeinspect.sources.camera import Camera, open_camera


def output_names(config: Config, wanted: list[str]) -> list[str]:
    """Returns names such as `gpio.accept`. The word `all` stands for each in turn."""
    known = [f"{section}.{name}" for section, wires in config.line.wire_groups.items() for name in wires.outputs]
    if not known:
        raise ConfigError("The config has no output under line.gpio or line.camera_output to force.")
    for name in wanted:
        if name not in (*known, "all"):
            raise ConfigError(f"There is no output '{name}'. {did_you_mean(name, [*known, 'all'])}")
    return known if "all" in wanted else wanted


@contextmanager
def forced_on(config: Config, output: str) -> Iterator[str]:
    """Yields the line's name. It fails while a station holds the line."""
    section, name = output.split(".", 1)
    line = config.line.wire_groups[section].outputs[name].line
    with ExitStack() as stack:
        if section == "gpio":
            request = stack.enter_context(_gpio().claim(_gpio().list_chips(), config.line.gpio, name))
            set_level = partial(_gpio().set_level, request)
        else:
            camera = stack.enter_context(closing(open_first_camera(config)))
            set_level = partial(camera.set_output, line)
        stack.callback(set_level, False)
        set_level(True)
        yield line


def count_input_edges(config: Config, seconds: float) -> dict[str, int]:
    """Returns the rising edges that the trigger and the encoder give in this time."""
    wires = config.line.gpio
    if not (wires and wires.inputs):
        raise ConfigError("The config has no line.gpio.trigger or line.gpio.encoder to watch.")
    gpio = _gpio()
    with ExitStack() as stack:
        requests = {name: stack.enter_context(gpio.claim(gpio.list_chips(), wires, name)) for name in wires.inputs}
        time.sleep(seconds)
        return {name: gpio.edges_so_far(request, 0, timeout_s=0) for name, request in requests.items()}


def open_first_camera(config: Config) -> Camera:
    """Opens it with none of the picture's settings, since one that the camera refuses must not keep an output on."""
    first = next(iter(config.recipe().cameras), CameraConfig())
    return open_camera(CameraConfig(device=first.device, emulator_images=first.emulator_images))


def _gpio() -> Any:
    return import_extra("edgeinspect.line.wires.gpio_chips", "gpio")
