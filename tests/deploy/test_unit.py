import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UNIT = Path(__file__).parents[2] / "deploy/systemd/edgeinspect.service"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")


@needs_systemd
def test_systemd_knows_every_key(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/edgeinspect/current/bin/edgeinspect", sys.executable))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    # It exits 0 on a misspelt key, and also speaks of the machine's other units.
    assert (done.returncode, [line for line in done.stderr.splitlines() if UNIT.name in line]) == (0, [])


@needs_systemd
def test_it_is_hardened():
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=30", UNIT]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_nothing_hides_the_devices_or_stops_a_compiler():
    keys = set(re.findall(r"^(\w+)=", UNIT.read_text(), re.MULTILINE))
    hiding = {"PrivateDevices", "DeviceAllow", "DevicePolicy", "ProtectClock", "PrivateUsers", "DynamicUser"}
    assert keys & {*hiding, "MemoryDenyWriteExecute"} == set()


def test_it_starts_after_a_jetsons_power_mode_is_set():
    assert "nvpmodel.service" in re.search(r"^After=(.*)", UNIT.read_text(), re.MULTILINE)[1].split()
