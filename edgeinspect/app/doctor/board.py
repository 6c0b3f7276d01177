"""The board's power mode, supply and temperature. `root` stands for `/`."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from edgeinspect.app.doctor.findings import Finding, error, ok, warning
from edgeinspect.config.energy import EnergyConfig
from edgeinspect.records.energy import find_sensor
from edgeinspect.system.nvpmodel import current_mode, fastest_mode, offline_cores, power_modes, speed_rank
from edgeinspect.system.sysfs import read_value

HOT_C = 80
PI_UNDER_VOLTAGE, PI_SLOWED = 0b0001, 0b1110
PI_SINCE_BOOT = 16
"""The same flags, shifted up by this much, say that it has happened since the Pi started."""
COOL_IT = "Fit a fan or a larger heat sink, and let air into the cabinet."


def program_output(*command: str) -> str:
    """Returns the program's output, or nothing if it is absent."""
    if shutil.which(command[0]) is None:
        return ""
    return subprocess.run(command, capture_output=True, text=True, timeout=10).stdout.strip()


def check_power_mode(root: Path) -> Iterator[Finding]:
    if modes := power_modes(root):
        yield _jetson_mode(modes, root)
    governor = read_value(root / "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")
    if governor == "performance":
        yield ok("The processor stays at its full clock.")
    elif governor:
        command = "jetson_clocks" if modes else "cpupower frequency-set -g performance"
        yield warning(
            f"The '{governor}' governor slows the processor between parts, so the first frame after a pause is late.",
            f"Where the deadline is tight, run at each boot: sudo {command}",
        )
    elif not modes:
        yield ok("This device shows no power mode to choose.")


def _jetson_mode(names: dict[int, str], root: Path) -> Finding:
    now, best = current_mode(root), fastest_mode(names)
    if now is None or now not in names:
        return warning("The Jetson's power mode cannot be read.", "Check it with: sudo nvpmodel -q")
    if speed_rank(names[now]) == speed_rank(names[best]):
        return ok(f"The power mode is {names[now]}, the fastest.")
    cores = f", with {off} cores switched off" if (off := offline_cores(root)) else ""
    remedy = f"For {names[best]}, the fastest, run: sudo nvpmodel -m {best}"
    return warning(f"The power mode is {names[now]}{cores}.", remedy)


def check_throttling(root: Path) -> Iterator[Finding]:
    if "Raspberry Pi" in read_value(root / "proc/device-tree/model"):
        yield from _pi_flags(program_output("vcgencmd", "get_throttled"))
    readings = [read_value(path) for path in root.glob("sys/class/thermal/thermal_zone*/temp")]
    # A Jetson's sensor that is off reads -256 degrees.
    hottest = max((int(reading) / 1000 for reading in readings if reading.isdecimal()), default=None)
    if hottest is None:
        yield ok("This device shows no temperature.")
    elif hottest >= HOT_C:
        yield warning(f"The board is at {hottest:.0f} °C, near where it slows down.", COOL_IT)
    else:
        yield ok(f"The board is at {hottest:.0f} °C.")


def _pi_flags(output: str) -> Iterator[Finding]:
    found = re.search(r"throttled=(0x[0-9a-fA-F]+)", output)
    if found is None:
        yield warning(
            "vcgencmd does not say whether the Pi is throttled.", "Install raspi-utils, and join the group video."
        )
        return
    now = int(found[1], 16)
    ever = now | now >> PI_SINCE_BOOT
    if ever & PI_UNDER_VOLTAGE:
        level, when = (error, "is") if now & PI_UNDER_VOLTAGE else (warning, "has been")
        yield level(f"The Pi's supply {when} too weak.", "Use its official supply, and a powered hub for the camera.")
    elif ever & PI_SLOWED:
        yield warning(f"The Pi {'is' if now & PI_SLOWED else 'has been'} throttled.", COOL_IT)
    else:
        yield ok("The Pi has not been throttled since it started.")


def check_energy(config: EnergyConfig, root: Path) -> Iterator[Finding]:
    search = find_sensor(config.sensor, root)
    yield from map(warning, search.problems)
    if search.sensor:
        yield ok(f"The {search.sensor.name} sensor reads {search.watts:.1f} W. It covers {search.sensor.covers}.")
    elif config.declared_w:
        yield ok(f"Energy is estimated from the declared {config.declared_w:g} W.")
    elif config.sensor == "none":
        yield ok("Energy is not measured.")
    else:
        yield warning("No power sensor answers, so energy is unavailable.", "For an estimate, set energy.declared_w.")
