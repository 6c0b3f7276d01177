"""GenICam features through pylon, in the same way for every pypylon version."""

from typing import Any

from pypylon import genicam, pylon

from edgeinspect.core.errors import CameraError
from edgeinspect.sources.genicam.features import Features, Limits, Value


def cause_of(error: Exception) -> str:
    """Returns pylon's message without the place in its source that threw it."""
    return str(error).split(" : ")[0].strip().rstrip(".")


class PylonFeatures(Features):
    viewer = "the pylon Viewer"

    def __init__(self, node_map: Any) -> None:
        self._nodes = node_map

    def has(self, name: str) -> bool:
        return self._node(name) is not None

    def writable(self, name: str) -> bool:
        node = self._node(name)
        return node is not None and genicam.IsWritable(node)

    def is_command(self, name: str) -> bool:
        return hasattr(self._node(name), "Execute")

    def get(self, name: str) -> Any:
        node = self._node(name)
        return None if node is None else node.GetValue()

    def choices(self, name: str) -> list[str]:
        node = self._node(name)
        return list(node.GetSymbolics()) if hasattr(node, "GetSymbolics") else []

    def limits(self, name: str) -> Limits | None:
        node = self._node(name)
        if not hasattr(node, "GetMin"):
            return None
        return Limits(node.GetMin(), node.GetMax(), node.GetInc() if isinstance(node.GetValue(), int) else None)

    def write(self, name: str, value: Value) -> None:
        node = self._node(name)
        try:
            if hasattr(node, "Execute"):
                node.Execute()
            else:
                node.FromString(str(int(value) if isinstance(value, bool) else value))
        except genicam.GenericException as error:
            raise CameraError(cause_of(error)) from error

    def load(self, text: str) -> None:
        # pylon has saved lines with an empty value, such as DeviceUserID, that it now refuses to load.
        lines = "".join(f"{line}\n" for line in text.splitlines() if len(line.split()) > 1)
        try:
            pylon.FeaturePersistence.LoadFromString(lines, self._nodes, True)
        except (genicam.GenericException, ValueError, TypeError) as error:
            cause = " ".join(cause_of(error).split())[:300]
            raise CameraError(f"{cause}. Save it from this camera in {self.viewer}") from error

    def _node(self, name: str) -> Any:
        try:
            node = self._nodes.GetNode(name)
            return node if genicam.IsAvailable(node) else None
        except genicam.LogicalErrorException:
            return None
