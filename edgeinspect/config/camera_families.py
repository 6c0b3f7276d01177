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
    extra: str | None = None
    """The optional extra that installs its library."""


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
)
DEVICE_EXAMPLES = "; ".join(family.examples for family in FAMILIES)


def family_of(device: str) -> CameraFamily | None:
    return next((family for family in FAMILIES if re.fullmatch(family.pattern, device)), None)
