"""`edgeinspect capture`"""

import math
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import repeat
from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.options import CameraOption, ConfigOption, RecipeOption
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import CameraError, ConfigError

_MOST_FAILURES_IN_A_ROW = 10


def command(
    folder: Annotated[Path, typer.Argument(help="Where the pictures go, such as parts/good.")],
    camera: CameraOption = None,
    every: Annotated[float | None, typer.Option(min=0, metavar="SECONDS", help="Take one at this interval.")] = None,
    trigger: Annotated[
        bool, typer.Option("--trigger", help="Take one at each signal on the camera's input, or on line.gpio.trigger.")
    ] = False,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many parts.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Keep the camera's own samples, such as a Bayer mosaic.")] = False,
    config: ConfigOption = None,
    recipe: RecipeOption = None,
) -> None:
    """Save a camera's pictures as PNG files: one for each press of Enter, each trigger or each interval."""
    from edgeinspect.app.capture import Capture, ticks, trigger_edges
    from edgeinspect.app.overrides import config_with

    if trigger and every is not None:
        raise ConfigError("Give either --every or --trigger.")
    if every is not None and not math.isfinite(every):
        raise ConfigError("--every takes a number of seconds.")
    settings = config_with(config, recipe, camera=camera)
    cameras, wires = settings.recipe().cameras, settings.line.gpio
    moments, hardware, prompt = _key_presses(), False, "Press Enter for each picture, and q then Enter to stop."
    if every is not None:
        moments, prompt = ticks(every), "Ctrl-C stops."
    elif trigger:
        prompt = "Waiting for triggers. Ctrl-C stops."
        if wires and wires.trigger and all(each.trigger != "hardware" for each in cameras):
            moments = trigger_edges(wires)
        else:
            moments, hardware = repeat(None), True
    saved = failures = 0
    with closing(Capture(cameras, folder, hardware=hardware, raw=raw)) as capture, suppress(KeyboardInterrupt):
        console.print(f"{'; '.join(map(str, capture.cameras))}\n{prompt}")
        for _ in moments:
            paths = capture.wait_for_trigger() if hardware else capture.take()
            for path in paths:
                print(path, flush=True)
            saved, failures = (saved + 1, 0) if paths else (saved, failures + 1)
            if failures == _MOST_FAILURES_IN_A_ROW:
                raise CameraError(f"{failures} pictures in a row have failed. Run `edgeinspect doctor`.")
            if saved == count:
                break
    console.print(f"Saved the pictures of {saved} part{'' if saved == 1 else 's'} in {folder}.")
    if raw:
        console.print(f"Read them with --pixel-format {capture.cameras[0].pixel_format.name}.")


def _key_presses() -> Iterable[None]:
    for line in sys.stdin or ():
        if line.strip().lower() == "q":
            return
        yield
