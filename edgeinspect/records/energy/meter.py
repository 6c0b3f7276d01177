"""Adds up a sensor's readings on a thread of its own."""

import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from edgeinspect.config.energy import EnergyConfig
from edgeinspect.core.errors import SettingError
from edgeinspect.core.status import Listener, StationControl
from edgeinspect.records.energy.report import EnergyReport
from edgeinspect.records.energy.sensor import Sensor, SensorError
from edgeinspect.records.energy.sensors import find_sensor
from edgeinspect.system.priority import use_batch_scheduling

SAMPLE_EVERY_S = 0.5
SETTLES_IN_S = 2.0
"""After the last part, clocks and the sensor's own averaging take this long to fall to idle."""
MEASURED_ABOVE_FRACTION = 0.9
"""With readings for less of the time than this, the total is an estimate."""


@dataclass(frozen=True, slots=True)
class MeterReading:
    """A reading holds the meter's running totals at one moment."""

    at: float
    sampled_j: float = 0.0
    sampled_s: float = 0.0
    watts: float | None = None


class EnergyMeter(Listener):
    """Works alone, or as a station's listener: then it also learns the idle draw whenever the line pauses."""

    def __init__(self, config: EnergyConfig, root: Path = Path("/")) -> None:
        self._config = config
        self._root = root
        self._sensor: Sensor | None = None
        self._why_no_sensor = "this device has no power sensor. For an estimate, give energy.declared_w."
        self._first = self._latest = MeterReading(time.perf_counter())
        self._idle_readings_w: deque[float] = deque(maxlen=120)
        self._sampling = threading.Lock()
        self._closed = threading.Event()

    def start(self, station: StationControl | None = None) -> None:
        choice = self._config.sensor
        search = find_sensor(choice, self._root)
        if search.sensor is None and choice not in ("auto", "none"):
            cause = " ".join(search.problems) or f"This device has no {choice} sensor. Set it to auto."
            raise SettingError(("energy", "sensor"), cause)
        if choice == "none" or search.problems:
            self._why_no_sensor = " ".join(search.problems) or "energy.sensor is none."
        self._sensor = search.sensor
        self._first = self._latest = MeterReading(time.perf_counter(), watts=search.watts)
        if self._sensor:
            threading.Thread(target=self._keep_sampling, args=(station,), name="energy", daemon=True).start()

    def close(self) -> None:
        """Stops the meter. Later reports end here."""
        self.mark()
        self._closed.set()

    def mark(self) -> MeterReading:
        """Takes a reading, from which a later report can count."""
        with self._sampling:
            if not self._closed.is_set():
                self._latest = self._sample_after(self._latest)
            return self._latest

    def measure_idle(self, seconds: float = 2.0) -> None:
        """Measures the idle power, so call it while nothing else runs. Without a sensor it returns at once."""
        if self._sensor is None:
            return
        for _ in range(max(round(seconds / SAMPLE_EVERY_S), 1)):
            time.sleep(min(seconds, SAMPLE_EVERY_S))
            self._note_idle(self.mark())

    def report(self, parts: int, since: MeterReading | None = None) -> EnergyReport:
        """Reports the energy from the start, or from `since`, to a reading taken now."""
        return self._report(parts, since or self._first, self.mark())

    def latest_report(self, parts: int) -> EnergyReport:
        """Reports the energy from the start to the last reading. It never waits for the sensor."""
        return self._report(parts, self._first, self._latest if self._sensor else self.mark())

    def _sample_after(self, last: MeterReading) -> MeterReading:
        try:
            watts = self._sensor.read_w() if self._sensor else None
        except (SensorError, OSError, ValueError):
            watts = None
        now = time.perf_counter()
        if watts is None or last.watts is None:
            return replace(last, at=now, watts=watts)
        seconds = now - last.at
        return MeterReading(now, last.sampled_j + watts * seconds, last.sampled_s + seconds, watts)

    def _keep_sampling(self, station: StationControl | None) -> None:
        use_batch_scheduling()
        parts_before, busy_at = 0, time.perf_counter()
        while not self._closed.wait(SAMPLE_EVERY_S):
            mark = self.mark()
            if station is None:
                continue
            status = station.status()
            parts = sum(status.counts.values())
            if parts != parts_before or not status.ready:
                parts_before, busy_at = parts, mark.at
            elif mark.at - busy_at > SETTLES_IN_S:
                self._note_idle(mark)

    def _note_idle(self, mark: MeterReading) -> None:
        if mark.watts is not None:
            self._idle_readings_w.append(mark.watts)

    def _report(self, parts: int, first: MeterReading, last: MeterReading) -> EnergyReport:
        config, sensor = self._config, self._sensor
        seconds, sampled_s = last.at - first.at, last.sampled_s - first.sampled_s
        if sensor is None and config.declared_w is None:
            return EnergyReport("unavailable", self._why_no_sensor, parts, seconds)
        idle_readings_w = list(self._idle_readings_w)
        estimate = EnergyReport(
            kind="estimated",
            covers="the watts declared in the config",
            parts=parts,
            seconds=seconds,
            energy_j=(config.declared_w or 0) * seconds,
            latest_w=config.declared_w,
            idle_w=median(idle_readings_w) if idle_readings_w else config.idle_w,
            grid_g_co2e_per_kwh=config.grid_g_co2e_per_kwh,
        )
        if sensor is None:
            return estimate
        if not sampled_s:
            return EnergyReport("unavailable", f"the {sensor.name} sensor has given no reading.", parts, seconds)
        whole = sampled_s >= MEASURED_ABOVE_FRACTION * seconds
        return replace(
            estimate,
            kind="measured" if whole else "estimated",
            covers=sensor.covers + ("" if whole else f"; it answered for {sampled_s / seconds:.0%} of the time"),
            sensor=sensor.name,
            rails=sensor.rails,
            energy_j=(last.sampled_j - first.sampled_j) / sampled_s * seconds,
            latest_w=last.watts,
        )
