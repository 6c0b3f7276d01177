"""deploy/install.sh, really run, in a mount namespace whose system folders are scratch overlays."""

import subprocess
import sys

import pytest

from tests.deploy.systems import PROJECT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_from_wheels_with_no_network_then_an_upgrade_then_a_failure(device):
    wheels = device.folder / "my wheels"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", f"{PROJECT}[gpio,modbus,mqtt]", "-w", wheels], check=True
    )
    install = f"{PROJECT}/deploy/install.sh --wheels '{wheels}' --extras"
    done = device(f"{install} gpio,modbus,mqtt")
    assert done.returncode == 0, done.stderr

    assert {"edgeinspect", "gpio", "video", "render"} == set(device("id -Gn edgeinspect").stdout.split())
    assert device("stat -c '%U %G %a' /etc/edgeinspect/edgeinspect.yaml").stdout == "root edgeinspect 640\n"
    assert "rmem_max" in device("cat /etc/sysctl.d/60-edgeinspect.conf").stdout
    verified = device("systemd-analyze verify /etc/systemd/system/edgeinspect.service")
    assert verified.returncode == 0 and "edgeinspect" not in verified.stderr
    doctor = device("runuser -u edgeinspect -- env -u PYLON_CAMEMU edgeinspect doctor").stderr
    assert "/etc/edgeinspect/edgeinspect.yaml is sound" in doctor
    assert "/var/lib/edgeinspect/records" in doctor and "cannot write" not in doctor
    assert "There is no camera basler0. Found: none" in doctor

    first = device("echo '# mine' >>/etc/edgeinspect/edgeinspect.yaml; readlink /opt/edgeinspect/current").stdout
    assert device(f"{install} modbus").returncode == 0
    second = device("readlink /opt/edgeinspect/current").stdout
    assert device("readlink /opt/edgeinspect/previous").stdout == first != second
    assert device("tail -n 1 /etc/edgeinspect/edgeinspect.yaml").stdout == "# mine\n"

    failed = device(f"{install} opcua")
    assert failed.returncode == 2 and "nothing was changed" in failed.stderr
    assert device("readlink /opt/edgeinspect/current; edgeinspect --help >/dev/null").stdout == second
    assert len(device("ls /opt/edgeinspect").stdout.split()) == 4
