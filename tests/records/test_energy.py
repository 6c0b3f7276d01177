import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.config.energy import EnergyConfig
from edgeinspect.core.errors import SettingError
from edgeinspect.records.energy import EnergyMeter, find_sensor, meter, rapl
from edgeinspect.records.energy.pi5 import rails_w
from edgeinspect.records.energy.sensor import SensorError
from tests.records.made_parts import started


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / f".{name}").write_text(f"{content}\n")
        (folder / f".{name}").replace(folder / name)


def jetson(root, rails_mw, iio=False):
    """Lays the rails out as the kernel shows them: three to a chip, at 1 V."""
    devices = root / "sys/bus/i2c/devices"
    write(devices / "0-004c/hwmon/hwmon0", name="tmp451", temp1_input=40000)
    for index, (rail, milliwatts) in enumerate(rails_mw.items()):
        chip, channel = divmod(index, 3)
        if rail == "VIN":
            write(devices / "2-0044/hwmon/hwmon9", name="ina238", power1_input=milliwatts * 1000)
        elif iio:
            files = {f"rail_name_{channel}": rail, f"in_power{channel}_input": milliwatts}
            write(devices / f"6-004{chip}/iio:device{chip}", **files)
        else:
            n = channel + 1
            files = {f"in{n}_label": rail, f"in{n}_input": 1000, f"curr{n}_input": milliwatts}
            write(devices / f"1-004{chip}/hwmon/hwmon{chip + 1}", name="ina3221", in7_label="sum of shunts", **files)
    return root


def pi5(root, monkeypatch, output):
    write(root / "proc/device-tree", model="Raspberry Pi 5 Model B Rev 1.0\0")
    write(root / "bin", output=output, vcgencmd=f"#!/bin/sh\n/bin/cat '{root}/bin/output'")
    (root / "bin/vcgencmd").chmod(0o755)
    monkeypatch.setenv("PATH", str(root / "bin"))
    return root


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(s=0.0)

    def sleep(seconds):
        now.s += seconds

    for module in (meter, rapl):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: now.s, sleep=sleep))
    monkeypatch.setattr(meter, "SAMPLE_EVERY_S", 1000)
    return now


@pytest.mark.parametrize(
    ("rails_mw", "iio", "watts"),
    [
        ({"VDD_IN": 7000, "VDD_CPU_GPU_CV": 3000, "VDD_SOC": 1500}, False, 7),
        ({"VDD_GPU_SOC": 9000, "VDD_CPU_CV": -400, "VIN_SYS_5V0": 4000, "NC": 0, "VDDQ_VDD2_1V8AO": 900}, False, 13),
        ({"VDD_GPU": 9000, "VDD_CPU_SOC_MSS": 8000, "VIN_SYS_5V0": 6000, "VIN": 30000}, False, 30),
        ({"GPU": 1000, "CPU": 2000, "SOC": 3000, "CV": 0, "VDDRQ": 500, "SYS5V": 2500}, False, 9),
        ({"POM_5V_IN": 4000, "POM_5V_GPU": 2000, "POM_5V_CPU": 500}, True, 4),
    ],
)
def test_a_jetson_counts_no_rail_twice(tmp_path, rails_mw, iio, watts):
    assert find_sensor(root=jetson(tmp_path, rails_mw, iio)).watts == pytest.approx(watts)


@pytest.mark.parametrize(
    ("board", "first_lines_w"),
    [
        ("agx_orin", [22.430, 8.726, 4.519, 4.216]),
        ("nano", [0.920, 1.537, 2.793]),
        ("orin_nano", [2.957]),
        ("thor", [16.670, 19.780, 87.426]),
        ("tx2", [3.624, 3.642, 3.621, 3.691]),
        ("xavier_nx", [5.542, 5.542, 5.542]),
        ("agx_xavier", [None, None]),
    ],
)
def test_real_jetson_readings_give_the_boards_total(shared, tmp_path, board, first_lines_w):
    lines = (shared / f"data/telemetry/tegrastats_{board}.log").read_text().splitlines()
    for index, watts in enumerate(first_lines_w):
        rails_mw = {rail: int(mw) for rail, mw in re.findall(r"\b((?:VDD|VIN|POM)\w*) (-?\d+)", lines[index])}
        root = jetson(tmp_path / str(index), rails_mw, iio=board in ("nano", "tx2"))
        assert find_sensor(root=root).watts == pytest.approx(watts)


@pytest.mark.parametrize(("name", "watts"), [("a", 10.800), ("b", 2.948)])
def test_real_pi_readings_give_the_sum_of_twelve_rails(shared, tmp_path, monkeypatch, name, watts):
    output = (shared / f"data/telemetry/pmic_read_adc_pi5_{name}.txt").read_text()
    search = find_sensor(root=pi5(tmp_path, monkeypatch, output))
    assert search.watts == pytest.approx(watts, abs=0.001) and len(search.sensor.rails) == 12


def test_a_pi_pairs_its_rails_by_name_and_says_what_it_misses(tmp_path, monkeypatch):
    output = " A_A current(0)=2.0A\n B_A current(1)=0.5A\n EXT5V_V volt(9)=5.0V\n B_V volt(2)=3.0V\n A_V volt(3)=1.0V"
    search = find_sensor(root=pi5(tmp_path, monkeypatch, output))
    assert search.watts == 3.5 and "camera" in search.sensor.covers
    search = find_sensor(root=pi5(tmp_path, monkeypatch, "Can't open device file: /dev/vcio"))
    assert search.sensor is None and "group 'video'" in search.problems[0]


@given(
    st.lists(st.sampled_from(["X_A current(1)=", "X_V volt(2)=", "-", "1", "9" * 400, ".5", "A\n", "V\n"]) | st.text())
)
def test_any_pmic_output_gives_sane_watts_or_an_error(pieces):
    try:
        assert all(0 <= watts < 1e8 for watts in rails_w("".join(pieces)).values())
    except SensorError as error:
        assert len(str(error)) < 2000


def test_one_rail_of_an_unknown_board_is_not_passed_off_as_its_total(tmp_path):
    search = find_sensor(root=jetson(tmp_path, {"VDD_GPU_SOC": 2000}))
    assert search.sensor is None and "declared_w" in search.problems[0]


def graphics_card(root, monkeypatch, milliwatts):
    class NVMLError(Exception):
        pass

    def power(_):
        if milliwatts is None:
            raise NVMLError("Not Supported")
        return milliwatts

    import pynvml

    write(root / "dev", nvidiactl="")
    answers = {"Init": None, "DeviceGetCount": 1, "DeviceGetHandleByIndex": 0, "DeviceGetName": "RTX"}
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", lambda *_, answer=answer: answer)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetPowerUsage", power)
    monkeypatch.setattr(pynvml, "NVMLError", NVMLError)


def test_a_pc_adds_processor_and_card_and_survives_a_counters_wrap(tmp_path, monkeypatch, clock):
    zones = {"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"}

    def set_counters(microjoules):
        for zone, name in zones.items():
            folder = tmp_path / f"sys/class/powercap/intel-rapl:{zone}"
            write(folder, name=name, energy_uj=microjoules, max_energy_range_uj=99_999_999)

    set_counters(90_000_000)
    assert "0 W" in find_sensor(root=tmp_path).problems[0]
    graphics_card(tmp_path, monkeypatch, 50_000)
    monkeypatch.setattr(rapl.time, "sleep", lambda _: (set_counters(95_000_000), setattr(clock, "s", clock.s + 1)))
    search = find_sensor(root=tmp_path)
    assert (search.sensor.name, search.sensor.rails, search.watts) == ("rapl+nvml", ("package-0", "dram", "RTX"), 60)
    set_counters(15_000_000)
    clock.s += 2
    assert search.sensor.read_w() == pytest.approx(2 * 10 + 50)


def test_nvml_that_starts_but_gives_no_power_is_no_sensor(tmp_path, monkeypatch):
    graphics_card(tmp_path, monkeypatch, None)
    search = find_sensor(root=tmp_path)
    assert search.sensor is None and "Not Supported" in search.problems[0]


def test_joules_a_part_above_idle_and_carbon(tmp_path, clock):
    energy = EnergyMeter(EnergyConfig(grid_g_co2e_per_kwh=400, declared_w=99), jetson(tmp_path, {"VDD_IN": 4000}))
    energy.start()
    energy.measure_idle(2)
    at_work = energy.mark()
    for milliwatts in (8000, 12000):
        jetson(tmp_path, {"VDD_IN": milliwatts})
        clock.s += 180
        energy.mark()
    energy.close()
    clock.s += 1000
    report = energy.report(100, since=at_work)
    expected = {"mean_w": 10, "idle_w": 4, "energy_wh": 1, "j_per_part": 36, "j_per_part_above_idle": 21.6}
    assert {key: report.to_json()[key] for key in expected} == pytest.approx(expected)
    assert str(report).startswith("Energy, measured: 10 W, 36 J a part, 21.6 J a part above idle, 1 Wh, 0.4 gCO2e.")
    assert energy.report(100).energy_j == pytest.approx(3608)


def test_a_sensor_that_fails_for_long_makes_the_total_an_estimate(tmp_path, clock):
    energy = EnergyMeter(EnergyConfig(), jetson(tmp_path, {"VDD_IN": 5000}))
    energy.start()
    clock.s += 10
    energy.mark()
    jetson(tmp_path, {"VDD_IN": "I/O error"})
    clock.s += 30
    report = energy.report(1)
    energy.close()
    assert (report.kind, report.energy_j, report.latest_w) == ("estimated", pytest.approx(200), None)
    assert "25% of the time" in report.covers


def test_without_a_sensor_figures_are_estimated_or_absent_and_never_zero(tmp_path, clock):
    declared, undeclared = (EnergyMeter(EnergyConfig(declared_w=watts), tmp_path) for watts in (10, None))
    declared.start()
    undeclared.start()
    clock.s += 5
    estimate, nothing = declared.report(25).to_json(), undeclared.report(25).to_json()
    assert (estimate["kind"], estimate["j_per_part"], estimate["co2e_g"]) == ("estimated", 2, None)
    assert declared.report(0).to_json()["j_per_part"] is None
    assert (nothing["kind"], nothing["mean_w"], nothing["j_per_part"]) == ("unavailable", None, None)
    json.dumps([estimate, nothing], allow_nan=False)


def test_a_named_sensor_that_is_absent_is_an_error(tmp_path):
    with pytest.raises(SettingError, match="no jetson sensor"):
        EnergyMeter(EnergyConfig(sensor="jetson", declared_w=5), tmp_path).start()


def test_a_pause_of_the_line_gives_the_idle_draw(tmp_path, monkeypatch):
    monkeypatch.setattr(meter, "SAMPLE_EVERY_S", 0.005)
    monkeypatch.setattr(meter, "SETTLES_IN_S", 3600)
    energy = EnergyMeter(EnergyConfig(), jetson(tmp_path, {"VDD_IN": 9000}))
    with started(energy) as station:
        station.give("accept")
        station.beat_until(lambda: energy.latest_report(1).seconds > 0.05)
        assert energy.latest_report(1).idle_w is None
        jetson(tmp_path, {"VDD_IN": 3000})
        station.beat_until(lambda: energy.latest_report(1).latest_w == pytest.approx(3))
        monkeypatch.setattr(meter, "SETTLES_IN_S", 0)
        assert station.beat_until(lambda: energy.latest_report(1).idle_w) == pytest.approx(3)
