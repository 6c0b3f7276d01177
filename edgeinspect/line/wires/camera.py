"""Drives the first camera's own output lines."""

from collections.abc import Mapping

from edgeinspect.config.wires import CameraOutputConfig
from edgeinspect.core.status import StationControl


class CameraLines:
    def __init__(self, config: CameraOutputConfig) -> None:
        self._wires = config.outputs

    def open(self, station: StationControl) -> None:
        self._station = station

    def set(self, levels: Mapping[str, bool]) -> None:
        for name, active in levels.items():
            self._station.set_camera_output(self._wires[name].line, active)

    def close(self) -> None:
        """Does nothing, since the station closes the camera."""
