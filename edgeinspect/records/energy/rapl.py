"""Reads the energy counters of Intel and AMD processors."""

import time
from pathlib import Path

from edgeinspect.records.energy.sensor import Sensor, SensorError
from edgeinspect.system.sysfs import read_text


def find_rapl(root: Path) -> Sensor | None:
    names = {zone: read_text(zone / "name") for zone in sorted(root.glob("sys/class/powercap/intel-rapl:*"))}
    # "core" and "uncore" lie inside their package, and "psys" contains everything.
    zones = {zone: name for zone, name in names.items() if name.startswith(("package", "dram"))}
    if not zones:
        return None
    try:
        counters = [_Counter(zone) for zone in zones]
    except PermissionError:
        raise SensorError(
            "Only root may read the RAPL counters. Let the station's group read "
            "/sys/class/powercap/intel-rapl:*/energy_uj, or give energy.declared_w."
        ) from None
    time.sleep(0.005)  # The counters step about once a millisecond.
    covers = "the processor and its memory" if "dram" in zones.values() else "the processor"
    return Sensor("rapl", covers, tuple(zones.values()), lambda: sum(counter.mean_w() for counter in counters))


class _Counter:
    def __init__(self, zone: Path) -> None:
        self._file = zone / "energy_uj"
        self._wraps_at_uj = int(read_text(zone / "max_energy_range_uj"))
        self._last = self._read()

    def _read(self) -> tuple[int, float]:
        return int(read_text(self._file)), time.perf_counter()

    def mean_w(self) -> float:
        (before_uj, before_s), (now_uj, now_s) = self._last, self._read()
        self._last = now_uj, now_s
        return (now_uj - before_uj) % (self._wraps_at_uj + 1) / 1e6 / (now_s - before_s)
