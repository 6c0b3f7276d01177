"""Defines what every power sensor offers."""

from collections.abc import Callable
from dataclasses import dataclass


class SensorError(Exception):
    """The device has such a sensor, and it gives no reading. The message has the cause and the remedy."""


@dataclass(frozen=True, slots=True)
class Sensor:
    name: str
    covers: str
    rails: tuple[str, ...]
    """These rails are added up."""
    read_w: Callable[[], float]
    """This gives watts now, or a counter's mean since the last call. It raises SensorError, OSError or ValueError."""
