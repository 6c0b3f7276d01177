"""Chooses the sensor of this device, by taking a real reading."""

from dataclasses import dataclass
from pathlib import Path

from edgeinspect.records.energy.jetson import find_jetson
from edgeinspect.records.energy.nvml import find_nvml
from edgeinspect.records.energy.pi5 import find_pi5
from edgeinspect.records.energy.rapl import find_rapl
from edgeinspect.records.energy.sensor import Sensor, SensorError

_FINDERS = {"jetson": find_jetson, "pi5": find_pi5, "rapl": find_rapl, "nvml": find_nvml}
_WHOLE_BOARDS = ("jetson", "pi5")


@dataclass(frozen=True, slots=True)
class SensorSearch:
    sensor: Sensor | None
    watts: float | None
    """This is the sensor's first reading."""
    problems: tuple[str, ...]
    """These give the cause and the remedy for each sensor that is present and gives no reading."""


def find_sensor(choice: str = "auto", root: Path = Path("/")) -> SensorSearch:
    """Finds a board's own monitor or, on a PC, the processor and the graphics cards together."""
    found: list[Sensor] = []
    problems = []
    total_w = 0.0
    for name, find in _FINDERS.items():
        if choice not in ("auto", name):
            continue
        try:
            sensor = find(root)
            if sensor is None:
                continue
            watts = sensor.read_w()
            if watts <= 0:
                raise SensorError(f"The {name} sensor reads 0 W, as in a virtual machine. Give energy.declared_w.")
        except SensorError as error:
            problems.append(str(error))
        except (OSError, ValueError) as error:
            problems.append(f"The {name} sensor cannot be read ({error}). Let this user read it.")
        else:
            if name in _WHOLE_BOARDS:
                return SensorSearch(sensor, watts, ())
            found.append(sensor)
            total_w += watts
    if not found:
        return SensorSearch(None, None, tuple(problems))
    together = Sensor(
        name="+".join(sensor.name for sensor in found),
        covers=" and ".join(sensor.covers for sensor in found) + ", and nothing else",
        rails=tuple(rail for sensor in found for rail in sensor.rails),
        read_w=lambda: sum(sensor.read_w() for sensor in found),
    )
    return SensorSearch(together, total_w, tuple(problems))
