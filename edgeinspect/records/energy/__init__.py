"""Reports watts, joules a part and carbon, from the device's own sensor or from declared figures."""

from edgeinspect.records.energy.meter import EnergyMeter
from edgeinspect.records.energy.report import EnergyReport
from edgeinspect.records.energy.sensors import SensorSearch, find_sensor

__all__ = ["EnergyMeter", "EnergyReport", "SensorSearch", "find_sensor"]
