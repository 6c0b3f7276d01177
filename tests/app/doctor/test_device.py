"""Boards that are not at hand, as their files under /sys and /etc would show them."""

import os
import time
from contextlib import nullcontext
from dataclasses import replace

import pytest

from edgeinspect.app.doctor.board import check_energy, check_power_mode, check_throttling
from edgeinspect.app.doctor.cameras import check_gige_link, check_network, check_usb
from edgeinspect.app.doctor.host import check_clock, check_disk
from edgeinspect.config.energy import EnergyConfig
from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.errors import ModelError
from edgeinspect.inference.backends import offline_cores
from edgeinspect.sources.camera import GigELink

ORIN_NANO_MODES = """# < POWER_MODEL ID=id_num NAME=mode_name >
< POWER_MODEL ID=0 NAME=15W >
< POWER_MODEL ID=1 NAME=25W >
< POWER_MODEL ID=2 NAME=MAXN_SUPER >
< PM_CONFIG DEFAULT=1 >
"""


@pytest.fixture
def root(tmp_path):
    def with_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return with_files


@pytest.fixture
def program(root, monkeypatch):
    def install(name, output):
        folder = root({f"bin/{name}": f"#!/bin/sh\necho {output}"}) / "bin"
        (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    return install


def said(findings):
    return [f"{finding.level}: {finding.message} {finding.remedy or ''}".strip() for finding in findings]


def levels(findings):
    return [finding.level for finding in findings]


@pytest.mark.parametrize(
    ("modes", "status", "words"),
    [
        (ORIN_NANO_MODES, "pmode:0002", "ok: The power mode is MAXN_SUPER"),
        (ORIN_NANO_MODES, "pmode:0000 fmode:quiet", "sudo nvpmodel -m 2"),
        ("< POWER_MODEL ID=0 NAME=7W >\n< POWER_MODEL ID=1 NAME=15W >", "pmode:0000", "sudo nvpmodel -m 1"),
        (ORIN_NANO_MODES, "", "cannot be read"),
    ],
)
def test_a_jetsons_power_mode(root, modes, status, words):
    (finding,) = said(check_power_mode(root({"etc/nvpmodel.conf": modes, "var/lib/nvpmodel/status": status})))
    assert words in finding


@pytest.mark.parametrize(("governor", "level"), [("ondemand", "warning"), ("performance", "ok")])
def test_the_governor(root, governor, level):
    assert levels(check_power_mode(root({"sys/devices/system/cpu/cpu0/cpufreq/scaling_governor": governor}))) == [level]


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("throttled=0x0", "ok: The Pi has not been throttled"),
        ("throttled=0x50005", "error: The Pi's supply is too weak"),
        ("throttled=0x50000", "warning: The Pi's supply has been too weak"),
        ("throttled=0xe0008", "warning: The Pi is throttled"),
        ("throttled=0x80000", "warning: The Pi has been throttled"),
        ("VCHI initialization failed", "join the group video"),
    ],
)
def test_a_pis_supply_and_throttling(root, program, output, words):
    program("vcgencmd", output)
    assert words in said(check_throttling(root({"proc/device-tree/model": "Raspberry Pi 5 Model B\0"})))[0]


@pytest.mark.parametrize(("millidegrees", "words"), [(47_500, "ok: The board is at 48"), (91_000, "warning")])
def test_the_hottest_real_sensor_counts(root, millidegrees, words):
    zones = {f"sys/class/thermal/thermal_zone{n}/temp": value for n, value in enumerate([-256_000, "", millidegrees])}
    assert said(check_throttling(root(zones)))[0].startswith(words)


@pytest.mark.parametrize(
    ("speed", "usbfs_mb", "node", "expected"),
    [
        (5000, 1000, "002/003", ["ok", "ok"]),
        (5000, 0, "002/003", ["ok", "ok"]),
        (480, 1000, "002/003", ["error", "ok"]),
        (5000, 16, "002/003", ["ok", "error"]),
        (5000, 1000, "001/001", ["ok", "error", "ok"]),
    ],
)
def test_usb_speed_access_and_memory(root, speed, usbfs_mb, node, expected):
    camera = {"idVendor": "2676", "serial": "4711", "speed": speed, "busnum": 2, "devnum": 3}
    files = {f"sys/bus/usb/devices/2-1/{name}": value for name, value in camera.items()}
    files |= {"sys/bus/usb/devices/1-1/idVendor": "046d", f"dev/bus/usb/{node}": ""}
    assert levels(check_usb(root(files | {"sys/module/usbcore/parameters/usbfs_memory_mb": usbfs_mb}))) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ["ok", "ok"]),
        ({"mbit_s": 100}, ["warning", "ok"]),
        ({"mbit_s": 0}, ["warning", "ok"]),
        ({"packet_bytes": 8192}, ["ok", "error"]),
        ({"packet_bytes": 8192, "mtu": None}, ["ok", "ok"]),
        ({"socket_buffer_kb": 208}, ["ok", "ok", "warning"]),
    ],
)
def test_a_gige_link(change, expected):
    assert levels(check_gige_link(replace(GigELink(1000, 1500, 1.3, 32768, 1500), **change))) == expected


@pytest.mark.parametrize(("most_bytes", "words"), [(212992, "sysctl net.core.rmem_max=33554432"), (33554432, "ok: ")])
def test_the_limit_on_socket_buffers(root, most_bytes, words):
    assert words in said(check_network(root({"proc/sys/net/core/rmem_max": most_bytes})))[0]


@pytest.fixture
def sleeping():
    """Makes a file answer each read with EAGAIN, as an Orin Nano's sleeping sensors do."""
    writers = []

    def put_to_sleep(path):
        path.unlink()
        os.mkfifo(path)
        writers.append(os.open(path, os.O_RDWR))

    yield put_to_sleep
    for writer in writers:
        os.close(writer)


def test_a_sleeping_thermal_zone_is_passed_over(root, sleeping):
    folder = root({f"sys/class/thermal/thermal_zone{n}/temp": 44_125 for n in range(3)})
    sleeping(folder / "sys/class/thermal/thermal_zone1/temp")
    assert said(check_throttling(folder)) == ["ok: The board is at 44 °C."]


def test_a_sleeping_power_sensor_is_a_warning(root, sleeping):
    files = {"name": "ina3221", "in1_label": "VDD_IN", "in1_input": 5000, "curr1_input": 600}
    folder = root({f"sys/bus/i2c/devices/1-0040/hwmon/hwmon1/{name}": value for name, value in files.items()})
    sleeping(next(folder.rglob("curr1_input")))
    assert "warning: The jetson sensor cannot be read" in said(check_energy(EnergyConfig(sensor="jetson"), folder))[0]


AGX_ORIN_AT_30_W = {
    "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=2 NAME=MODE_30W >",
    "var/lib/nvpmodel/status": "pmode:0002",
    "sys/devices/system/cpu/present": "0-11",
    "sys/devices/system/cpu/online": "0-7",
}


def test_cores_that_are_off_are_named(root):
    assert "MODE_30W, with 4 cores switched off" in said(check_power_mode(root(AGX_ORIN_AT_30_W)))[0]


@pytest.mark.parametrize(
    ("online", "library", "refused"),
    [
        ("0-7", "import os; os.abort()", True),
        ("0-3,8-11", "import os\ndisable_telemetry_events = int\nInferenceSession = lambda *_, **__: os.abort()", True),
        ("0-7", None, False),
        ("0-11", "import os; os.abort()", False),
    ],
    ids=["aborts-on-import", "aborts-later", "a-version-that-copes", "every-core-on"],
)
def test_onnx_runtime_is_tried_apart_where_cores_are_off(root, monkeypatch, online, library, refused):
    folder = root(AGX_ORIN_AT_30_W | {"sys/devices/system/cpu/online": online})
    if library:
        monkeypatch.setenv("PYTHONPATH", str(root({"packages/onnxruntime.py": library}) / "packages"))
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    offline_cores._aborts_in_a_child.cache_clear()
    with pytest.raises(ModelError, match=r"4 of its cores.*sudo nvpmodel -m 0") if refused else nullcontext():
        offline_cores.check_onnxruntime_starts(folder)


def test_energy_with_no_sensor(tmp_path):
    assert levels(check_energy(EnergyConfig(sensor="rapl"), tmp_path)) == ["warning"]
    assert "estimated" in said(check_energy(EnergyConfig(sensor="rapl", declared_w=9), tmp_path))[0]


def test_the_disk(root):
    small = {"pictures_gb": 0, "journal_gb": 0.1, "recipes_gb": 0.1}
    folder = root({"file": ""})
    assert levels(check_disk(RecordsConfig(folder=folder / "new/records", **small))) == ["ok"]
    assert levels(check_disk(RecordsConfig(folder=folder, **small | {"recipes_gb": 1e9}))) == ["warning"]
    assert levels(check_disk(RecordsConfig(folder=folder, pictures_gb=1e9))) == ["warning"]
    assert levels(check_disk(RecordsConfig(folder=folder / "file/records"))) == ["error"]
    assert not (folder / "new").exists()


@pytest.mark.parametrize(("synchronised", "level"), [("yes", "ok"), ("no", "warning")])
def test_the_clock(program, monkeypatch, synchronised, level):
    program("timedatectl", synchronised)
    assert levels(check_clock()) == [level]
    monkeypatch.setattr(time, "time", lambda: 0)
    assert levels(check_clock()) == ["error"]
