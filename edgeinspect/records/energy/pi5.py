"""Reads the Raspberry Pi 5's power management chip through vcgencmd."""

import re
import shutil
import subprocess
from pathlib import Path

from edgeinspect.records.energy.sensor import Sensor, SensorError

_READING = re.compile(r"^ *(\w{1,40})_([AV]) (?:current|volt)\(\d+\)=(-?\d{1,4}\.\d+)[AV]\s*$", re.MULTILINE)


def find_pi5(root: Path) -> Sensor | None:
    model = root / "proc/device-tree/model"
    if not model.exists() or not re.search(rb"Raspberry Pi (Compute Module )?5", model.read_bytes()):
        return None
    if shutil.which("vcgencmd") is None:
        raise SensorError("vcgencmd is missing. Install it: sudo apt install raspi-utils")
    covers = "the Pi's own rails, without USB (so the camera), HATs, NVMe and the regulators' losses"
    return Sensor("pi5", covers, tuple(_read_rails_w()), lambda: sum(_read_rails_w().values()))


def rails_w(output: str) -> dict[str, float]:
    """Returns the watts of each rail that has a current and a voltage in the output of `vcgencmd pmic_read_adc`."""
    values = {(rail, unit): float(value) for rail, unit, value in _READING.findall(output)}
    amps = {rail: value for (rail, unit), value in values.items() if unit == "A"}
    if not amps or any((rail, "V") not in values for rail in amps):
        raise SensorError(
            f"vcgencmd pmic_read_adc gave no whole reading ({output.strip()[:120]!r}). "
            "Add this user to the group 'video'."
        )
    return {rail: max(value * values[rail, "V"], 0) for rail, value in amps.items()}


def _read_rails_w() -> dict[str, float]:
    try:
        done = subprocess.run(["vcgencmd", "pmic_read_adc"], capture_output=True, text=True, timeout=2)
    except subprocess.TimeoutExpired:
        raise SensorError("vcgencmd does not answer. Restart the Pi.") from None
    return rails_w(done.stdout + done.stderr)
