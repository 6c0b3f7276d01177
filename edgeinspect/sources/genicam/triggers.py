"""Sets and reads what starts a camera's pictures. A camera has several triggers, and any can hold a frame back."""

from edgeinspect.config.camera import CameraConfig, Trigger
from edgeinspect.core.errors import CameraError
from edgeinspect.sources.genicam.features import Features

FRAME_START = "FrameStart"
# Each with the feature that says how many frames one signal gives. Classic GigE cameras have the second.
_BURSTS = {"FrameBurstStart": "AcquisitionBurstFrameCount", "AcquisitionStart": "AcquisitionFrameCount"}
_GATES = ("FrameBurstActive", "AcquisitionActive")
"""Frames come for as long as the signal is high."""
_EXPOSURES = ("ExposureStart", "ExposureActive")


def apply_trigger(features: Features, config: CameraConfig) -> Trigger:
    """Returns the kind of trigger that the camera is left with, and leaves that trigger selected."""
    if config.trigger:
        switch_triggers_off(features)
        switched_on = [] if config.trigger == "free" else [_picture_trigger(features)]
    else:
        switched_on = [name for name in _frame_triggers(features) if _is_on(features, name)]
    selector = switched_on[0] if switched_on else _picture_trigger(features)
    if switched_on or selector in features.choices("TriggerSelector"):
        features.set("TriggerSelector", selector)
    if not switched_on:
        return "free"
    if config.trigger:
        _switch_on(features, config)
    frames = features.get(_BURSTS[selector]) if selector in _BURSTS else 1
    if selector in _GATES or frames not in (None, 1):
        raise CameraError(
            f"its trigger is on {selector}, which gives {'several' if selector in _GATES else frames} frames for one "
            "signal, and each would count as a part. Set `trigger: hardware` in the config, which uses FrameStart"
        )
    return "software" if features.get("TriggerSource") == "Software" else "hardware"


def switch_triggers_off(features: Features) -> None:
    for name in _frame_triggers(features):
        if _is_on(features, name):
            features.set("TriggerMode", "Off")


def _picture_trigger(features: Features) -> str:
    """Returns the trigger that takes one picture. Some makers have only ExposureStart for that."""
    offered = _frame_triggers(features)
    return "ExposureStart" if FRAME_START not in offered and "ExposureStart" in offered else FRAME_START


def _frame_triggers(features: Features) -> list[str]:
    """Those that the camera has, with the one that decides first. A line-scan camera's line triggers are left out."""
    offered = features.choices("TriggerSelector")
    exposures = () if "LineStart" in offered else _EXPOSURES
    return [name for name in (FRAME_START, "FrameActive", *exposures, *_BURSTS, *_GATES) if name in offered]


def _is_on(features: Features, selector: str) -> bool:
    features.set("TriggerSelector", selector)
    return features.get("TriggerMode") == "On"


def _switch_on(features: Features, config: CameraConfig) -> None:
    features.set("TriggerMode", "On")
    if config.trigger == "software":
        features.set("TriggerSource", "Software")
        return
    # A general-purpose line, the only kind on a dart, may have been left as an output.
    if config.trigger_line in features.choices("LineSelector"):
        features.set("LineSelector", config.trigger_line)
        features.set_if_present("LineMode", "Input")
    features.set("TriggerSource", config.trigger_line)
    features.set("TriggerActivation", f"{config.trigger_edge.title()}Edge")
