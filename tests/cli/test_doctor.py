import json
import os
import platform
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from edgeinspect.app.doctor.examination import examine
from edgeinspect.app.doctor.report import DoctorReport
from edgeinspect.building.build import build_engine
from edgeinspect.cli.doctor import command as doctor
from edgeinspect.core.errors import ConfigError
from edgeinspect.sources.basler.camera import BaslerCamera
from tests.line.stand_in import running
from tests.ports import free_port
from tests.tiny_models import blob_model

SOUND = "model: model.onnx\nbackend: onnxruntime\npart: {deadline_ms: 100}\n"


@pytest.fixture
def config(tmp_path):
    def write(text, **model):
        blob_model(tmp_path / "model.onnx", **model)
        (tmp_path / "edgeinspect.yaml").write_text(text)
        return tmp_path / "edgeinspect.yaml"

    return write


def found(path, topic, level):
    findings = [finding for its_topic, finding in examine(path, root=path.parent) if its_topic == topic]
    return " ".join(f"{finding.message} {finding.remedy}" for finding in findings if finding.level == level)


def test_a_sound_station_and_its_json(config, cli):
    mqtt = f"mqtt: {{port: {free_port()}, username: a, password: hunter2}}"
    config(f"{SOUND}camera: basler0\nrecords:\nline: {{simulation: true, modbus: {{port: {free_port()}}}, {mqtt}}}")
    done = cli("doctor", "--json")
    report = json.loads(done.stdout)
    assert [check for check in report["checks"] if check["level"] == "error"] == []
    assert (done.returncode, report["ok"]) == (0, True)
    topics = "config usb network gpio backends power_mode throttling energy clock disk camera model line"
    assert " ".join(dict.fromkeys(check["topic"] for check in report["checks"])) == topics
    assert "passes its self-test" in done.stdout and "cannot be reached" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr


def test_a_broken_config_is_one_error_and_the_device_is_still_checked(config, cli):
    config("modle: model.onnx\n")
    done = cli("doctor")
    assert (done.returncode, done.stdout) == (1, "")
    assert "line 1: modle: unknown key. Did you mean 'model'?" in done.stderr
    assert "onnxruntime" in done.stderr and "Errors: 1." in done.stderr


@pytest.mark.parametrize(
    ("text", "model", "topic", "words"),
    [
        ("", {"fault": "blind"}, "model", "self-test"),
        ("min_score: {dnet: 0.5}", {}, "model", "line 4"),
        ("line: {simulation: true, modbus: }", {"samples": False}, "model", "no self-test samples"),
        ("line: {modbus: }", {}, "model", "emulated camera"),
        ("line: {simulation: true, camera_output: {accept: {line: Line2, delay_ms: 50}}}", {}, "model", "below 50"),
        ("camera: basler:123", {}, "camera", "no camera basler:123"),
        ("camera: {exposure_us: 1.0e+12}", {}, "camera", "refuses"),
        ("cameras: [{trigger: hardware}, {trigger: hardware, device: basler1}]", {}, "camera", "each part announced"),
        ("line: {gpio: {chip: none such, accept: 1}}", {}, "gpio", "GPIO chip"),
        ("line: {opcua: {certificate: model.onnx, private_key: model.onnx}}", {}, "line", "openssl"),
    ],
)
def test_what_would_stop_the_station_is_an_error(config, text, model, topic, words):
    assert words in found(config(SOUND + text, **model), topic, "error")


def test_a_port_in_use_is_an_error_unless_the_service_runs(config):
    with socket.create_server(("127.0.0.1", 0)) as other:
        path = config(f"{SOUND}camera: basler0\nline: {{modbus: {{port: {other.getsockname()[1]}}}}}")
        assert "already in use" in found(path, "line", "error")
        (path.parent / "run/edgeinspect").mkdir(parents=True)
        assert found(path, "line", "error") == ""
        assert "not opened" in found(path, "camera", "warning")


def test_an_engine_older_than_its_model_is_stale(config, tmp_path):
    path = config("model: built.engine\n")
    build_engine(tmp_path / "model.onnx", tmp_path / "built.engine", backend="onnxruntime", precision="fp32", threads=1)
    assert "stale" not in found(path, "model", "warning")
    blob_model(tmp_path / "model.onnx", ("dent", "rust"))
    assert "Rebuild it: edgeinspect build" in found(path, "model", "warning")


@pytest.fixture
def camera_levels(monkeypatch):
    """What the emulator reads back after each output is set."""
    levels, set_output = [], BaslerCamera.set_output

    def set_and_read_back(camera, line, active):
        set_output(camera, line, active)
        levels.append((camera.get_feature("LineSelector"), camera.get_feature("UserOutputValue")))

    monkeypatch.setattr(BaslerCamera, "set_output", set_and_read_back)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return levels


def test_forcing_the_cameras_outputs(config, camera_levels):
    path = config("camera: basler0\nline: {camera_output: {accept: Line2, heartbeat: Line3}}")
    with pytest.raises(ConfigError, match=r"Did you mean 'camera_output\.accept'"):
        doctor(path, force=["camera_output.acept"])
    doctor(path, force=["all"], seconds=0)
    assert camera_levels == [("Line2", True), ("Line2", False), ("Line3", True), ("Line3", False)]


def test_the_lines_that_were_held_are_made_safe_whatever_became_of_the_config(
    config, camera_levels, tmp_path, monkeypatch
):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    with running(camera_output={"accept": "Line2"}):
        pass
    doctor(config("camera: {exposure_us: 1.0e+12}\nline: {camera_output: {accept: Line3}}"), safe_outputs=True)
    doctor(config("line: ["), safe_outputs=True)
    assert camera_levels == [("Line2", False)] * 2


def test_safe_outputs_loads_nothing_heavy_before_the_gpio_lines_are_off():
    modules = "edgeinspect.cli.doctor, edgeinspect.app.doctor.safe_outputs, edgeinspect.line.wires.gpio_chips"
    assert (
        subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('numpy' in sys.modules)"]).returncode
        == 0
    )


def test_the_report_tells_all_but_the_secrets(config, cli, tmp_path):
    (tmp_path / "password").write_text("open sesame now\n")
    (tmp_path / "journalctl").write_text("#!/bin/sh\necho 'said hunter 2, open sesame now, rtsp://me:swordfish@cam/1'")
    (tmp_path / "journalctl").chmod(0o755)
    mqtt = f"mqtt: {{port: {free_port()}, username: a, password: hunter 2}}"
    config(f"{SOUND}camera: basler0\npage: {{password_file: password}}\nline: {{simulation: true, {mqtt}}}")
    done = cli("doctor", "--report", "report.txt", "--json", env=os.environ | {"PATH": f"{tmp_path}:/usr/bin:/bin"})
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (0, True)
    text = (tmp_path / "report.txt").read_text()
    sections = dict(section.split("\n", 1) for section in text.split("\n== ")[1:])
    assert "pypylon " in sections["Versions"] and platform.machine() in sections["Board"]
    assert "basler:0815-0000" in sections["Cameras"] and "DeviceFirmwareVersion" in sections["Cameras"]
    assert "passes its self-test" in sections["Checks"]
    assert json.loads(sections["Benchmark"])["latency_ms"]["p50"] > 0
    assert sections["Log"] == "said [hidden], [hidden], rtsp://[hidden]@cam/1\n"
    assert len(text) < 20_000


def test_a_report_hides_a_broken_configs_password_and_spares_a_running_station(config, tmp_path):
    path = config("line: {mqtt: {username: a, password: *hunter2}}")
    (tmp_path / "run/edgeinspect").mkdir(parents=True)
    with closing(DoctorReport(tmp_path / "report.txt", path, root=tmp_path)) as report:
        report.write(found(path, "config", "error"))
        report.finish()
    text = (tmp_path / "report.txt").read_text()
    assert "line 1" in text and "hunter2" not in text
    assert "it would slow the running station" in text


def test_a_report_replaces_only_an_earlier_report(config, tmp_path):
    path = config(SOUND)
    for _ in range(2):
        DoctorReport(tmp_path / "report.txt", path).close()
    with pytest.raises(ConfigError, match="not a report"):
        doctor(path, report=path)
    assert path.read_text() == SOUND
