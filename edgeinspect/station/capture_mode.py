"""How a recipe's cameras take their pictures, and which set-ups cannot tell one part from the next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgeinspect.config.camera import Trigger
from edgeinspect.config.camera_families import family_of
from edgeinspect.config.line import LineConfig
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import SettingError
from edgeinspect.sources.part_ledger import PartLayout
from edgeinspect.station.line_guard import line_triggers

# Cameras on one trigger wire deliver within this of each other, unless the config says otherwise.
_CAMERA_SKEW_MS = 20


@dataclass(frozen=True)
class CaptureMode:
    trigger: Trigger
    pulled: bool
    """The station asks for each picture."""
    self_triggering: bool
    """The line cannot trigger cameras that wait to be asked, so the station starts each part too."""
    blocking: bool
    """Only the pipeline sets the pace, so the feed waits for it."""
    layout: PartLayout


def capture_mode(
    recipe: RecipeConfig, triggers: Sequence[Trigger], line: LineConfig, *, simulated: bool
) -> CaptureMode:
    """`triggers` are the cameras' own, as read back. A set-up that could mix parts raises SettingError."""
    part, trigger, rate_hz = recipe.part, triggers[0], recipe.cameras[0].rate_hz
    announced = line_triggers(line, simulated=simulated)
    unpaced = trigger == "free" and simulated and not rate_hz
    pulled = trigger == "software" or (unpaced and len(triggers) > 1)
    self_triggering = pulled and not (trigger == "software" and announced)
    if len(set(triggers)) > 1:
        raise SettingError(("cameras",), "the cameras of a part must all have the same kind of trigger")
    if len(triggers) > 1 and trigger == "free" and not pulled:
        raise SettingError(("cameras",), "cameras that run free do not see the same part. Give them a trigger")
    if part.presence and (trigger != "free" or len(triggers) > 1):
        raise SettingError(("part", "presence"), "presence stands in for a trigger, on one free-running camera")
    if trigger == "free" and announced and line.gpio and line.gpio.trigger:
        problem = "the line has a trigger wire, but this camera runs free, so any frame could open the gate for a part"
        raise SettingError(("cameras",), f"{problem}. Set its `trigger` to software or hardware")
    if trigger == "hardware":
        _check_hardware_trigger(recipe, announced=announced)
    if trigger == "software" and announced and not line.simulation:
        _check_latencies_are_known(recipe)
    layout = PartLayout(
        wanted={camera.label: part.views for camera in recipe.cameras},
        hardware_triggered=trigger == "hardware",
        timeout_s=(part.frame_timeout_ms + (part.view_interval_ms or 0)) / 1000,
        gap_s=(part.gap_ms or _CAMERA_SKEW_MS) / 1000 if recipe.pictures_a_part > 1 else 0,
        deadline_s=(part.deadline_ms or math.inf) / 1000,
    )
    return CaptureMode(trigger, pulled, self_triggering, unpaced or (self_triggering and not rate_hz), layout)


def _check_latencies_are_known(recipe: RecipeConfig) -> None:
    """No default is safe: too short a wait gives the part before, and on a belt too long a wait gives the next."""
    for index, camera in enumerate(recipe.cameras):
        if camera.latency_ms is None and (family := family_of(camera.device)) and not family.knows_its_latency:
            problem = (
                f"{camera.label} does not say when a frame was exposed, so a part could get a picture from before its "
                "trigger. Film a running clock, and give the longest lag that you see as the camera's latency_ms"
            )
            raise SettingError(("cameras", index), problem)


def _check_hardware_trigger(recipe: RecipeConfig, *, announced: bool) -> None:
    if recipe.part.views > 1 and recipe.part.gap_ms is None:
        problem = "with hardware triggers, give gap_ms: a pause longer than any between one part's views"
        raise SettingError(("part", "views"), problem)
    if recipe.pictures_a_part > 1 and not announced:
        problem = (
            "with hardware triggers alone, one part's late picture can pass for the next part's missing one. "
            "Have each part announced: wire its sensor to line.gpio.trigger too, or let a PLC set Trigger"
        )
        raise SettingError(("part", "views") if recipe.part.views > 1 else ("cameras",), problem)
