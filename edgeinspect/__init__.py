"""Visual inspection on a production line: from a camera frame to accept, rework or scrap."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgeinspect.core.detections import Detections
    from edgeinspect.core.errors import EdgeInspectError
    from edgeinspect.inference.detector import Detector

__all__ = ["Detections", "Detector", "EdgeInspectError"]

# Imported on first use, so that `import edgeinspect` loads no back end.
_HOMES = {"Detections": "core.detections", "Detector": "inference.detector", "EdgeInspectError": "core.errors"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
