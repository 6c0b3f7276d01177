"""The table of camera families. A new kind of camera is one line here and one class in `sources/`."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class CameraFamily:
    pattern: str
    """A regular expression for the device names that belong to this family."""
    examples: str
    """How those names are written, for help and error messages."""
    camera_class: str
    """`module:Class` of its `Camera`. The module is imported only when such a camera is used or listed."""
    genicam: bool = True
    """False for a camera that always runs, and has no trigger of its own."""
    knows_its_latency: bool = True
    """False if its frames' times say when they were sent, which is an unknown time after their exposure."""


FAMILIES = (
    CameraFamily(
        r"basler(?:[0-9]{1,3}|:\S+)",
        "basler0 for the first, or basler:SERIAL",
        "edgeinspect.sources.basler.camera:BaslerCamera",
    ),
    CameraFamily(
        r"genicam(?:[0-9]{1,3}|:\S+)",
        "genicam0, genicam:SERIAL or genicam:ADDRESS",
        "edgeinspect.sources.aravis.camera:AravisCamera",
    ),
    CameraFamily(
        r"webcam[0-9]{1,3}|/dev/video[0-9]+|/dev/v4l/\S+",
        "webcam0 or /dev/video0",
        "edgeinspect.sources.live.webcam:Webcam",
        genicam=False,
        knows_its_latency=False,
    ),
    CameraFamily(r"picamera[0-9]{1,3}", "picamera0", "edgeinspect.sources.live.picamera:PiCamera", genicam=False),
    CameraFamily(
        r"(?i:rtsps?)://\S+",
        "rtsp://HOST/PATH",
        "edgeinspect.sources.live.rtsp:RtspCamera",
        genicam=False,
        knows_its_latency=False,
    ),
    CameraFamily(
        r"(?s)gst:.*\S.*",
        "gst:PIPELINE",
        "edgeinspect.sources.live.gstreamer:GStreamerCamera",
        genicam=False,
        knows_its_latency=False,
    ),
)
DEVICE_EXAMPLES = "; ".join(family.examples for family in FAMILIES)


def family_of(device: str) -> CameraFamily | None:
    return next((family for family in FAMILIES if re.fullmatch(family.pattern, device)), None)
