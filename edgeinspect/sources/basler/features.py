"""Reads and writes a camera's GenICam features, in the same way for every pypylon version."""

import math
from typing import Any

from pypylon import genicam, pylon

from edgeinspect.core.errors import CameraError

Value = bool | int | float | str


def cause_of(error: Exception) -> str:
    """pylon's message without the place in its source that threw it."""
    return str(error).split(" : ")[0].strip().rstrip(".")


class Features:
    def __init__(self, camera: Any, *, stream_grabber: bool = False) -> None:
        """`stream_grabber` chooses the features of pylon's receiving end instead of the camera's own."""
        self._nodes = camera.GetStreamGrabberNodeMap() if stream_grabber else camera.GetNodeMap()

    def node(self, name: str) -> Any:
        """None if the camera lacks the feature."""
        try:
            node = self._nodes.GetNode(name)
            return node if genicam.IsAvailable(node) else None
        except genicam.LogicalErrorException:
            return None

    def writable(self, name: str) -> bool:
        node = self.node(name)
        return node is not None and genicam.IsWritable(node)

    def get(self, name: str) -> Any:
        node = self.node(name)
        return None if node is None else node.GetValue()

    def set(self, name: str, value: Value) -> None:
        """Sets a feature and reads it back. A command is executed, whatever the value."""
        node = self.node(name)
        if node is None:
            raise CameraError(f"the camera has no feature {name}. Check its name in the pylon Viewer")
        try:
            if hasattr(node, "Execute"):
                node.Execute()
                return
            if not self.holds(name, value):
                node.FromString(str(int(value) if isinstance(value, bool) else value))
        except genicam.GenericException as error:
            raise CameraError(f"the camera refuses {name} = {value}: {_allowed(node) or cause_of(error)}") from error
        self.verify(name, value)

    def set_if_present(self, name: str, value: Value) -> None:
        if self.writable(name):
            self.set(name, value)

    def set_nearest(self, name: str, value: int) -> None:
        """Sets an integer feature to the nearest value that it takes, rounding down."""
        if (node := self.node(name)) is not None:
            value = max(min(value, node.GetMax()), node.GetMin())
            value -= (value - node.GetMin()) % node.GetInc()
        self.set(name, value)

    def holds(self, name: str, value: Value) -> bool:
        actual = self.get(name)
        if isinstance(actual, float) and not isinstance(value, str):
            return math.isclose(actual, value, rel_tol=1e-6)
        return actual == value or str(actual) == str(value)

    def verify(self, name: str, value: Value) -> None:
        actual = self.get(name)
        # A sensor rounds exposure, gain and rate to its own steps.
        rounded = isinstance(actual, float) and math.isclose(actual, float(value), rel_tol=0.02, abs_tol=0.1)
        if not (rounded or self.holds(name, value)):
            raise CameraError(
                f"{name} was set to {value} but reads back as {actual}. Use a value that the camera keeps"
            )

    def load(self, text: str) -> None:
        """Applies a `.pfs` file's text. pylon reads each value back."""
        # pylon has saved lines with an empty value, such as DeviceUserID, that it now refuses to load.
        lines = "".join(f"{line}\n" for line in text.splitlines() if len(line.split()) > 1)
        pylon.FeaturePersistence.LoadFromString(lines, self._nodes, True)


def _allowed(node: Any) -> str:
    if not genicam.IsWritable(node):
        return "it is read-only with the other settings as they are"
    if hasattr(node, "GetSymbolics"):
        return f"it offers {', '.join(node.GetSymbolics())}"
    if hasattr(node, "GetMin"):
        step = f" in steps of {node.GetInc()}" if isinstance(node.GetValue(), int) else ""
        return f"it takes {node.GetMin():g} to {node.GetMax():g}{step}"
    return ""
