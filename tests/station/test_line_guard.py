import socket

import pytest

from edgeinspect.core.errors import ConfigError
from edgeinspect.sources.basler.camera import BaslerCamera
from edgeinspect.station.capture_mode import capture_mode
from edgeinspect.station.line_guard import goes_by_timing
from edgeinspect.station.station import Station
from tests.ports import free_port
from tests.stations import fail_next_frames, run_to_the_end, running, save_parts, slow_down, wait_until
from tests.tiny_models import blob_model


@pytest.fixture
def line():
    pytest.importorskip("pymodbus")
    return {"modbus": {"port": free_port()}, "handshake": {"result_ack": False}}


def is_listening(line):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", line["modbus"]["port"])) == 0


def test_neither_files_nor_the_emulator_move_a_gate_unless_a_simulation_is_declared(configure, line, tmp_path):
    with running(configure("g", line=line)) as (station, _):
        assert not is_listening(line)
        assert station.status().faults[0].code == "outputs_off"
    heard = run_to_the_end(configure(line=line), [save_parts(tmp_path / "parts", "g")])
    assert (heard.verdicts, heard.statuses[0].faults[0].code) == ("a", "outputs_off")
    with running(configure("g", {"trigger": "software"}, line={**line, "simulation": True})):
        assert is_listening(line)


@pytest.mark.parametrize("simulation", [False, True])
def test_demonstration_weights_never_drive_a_line_from_a_real_camera(
    configure, line, tmp_path, monkeypatch, simulation
):
    monkeypatch.setattr(BaslerCamera, "emulated", False)
    model = blob_model(tmp_path / "demo.onnx", demonstration=True)
    with pytest.raises(ConfigError, match="demonstration weights"):
        Station(configure("g", model=model, line={**line, "simulation": simulation}))


def test_line_outputs_need_a_self_test_that_can_fail(configure, line, tmp_path):
    keys = {"model": blob_model(tmp_path / "bare.onnx", samples=False), "line": {**line, "simulation": True}}
    with pytest.raises(ConfigError, match="no self-test samples"):
        Station(configure("g", self_test={"good": save_parts(tmp_path / "good", "g")}, **keys))
    with running(configure("g", self_test={"bad": save_parts(tmp_path / "bad", "b")}, **keys)):
        assert is_listening(line)


def test_uninspected_parts_in_a_row_latch_a_fault_while_the_heartbeat_goes_on(configure, line):
    keys = {"line": {**line, "simulation": True}, "fail_safe": {"latch_after": 2}, "part": {"frame_timeout_ms": 20_000}}
    with running(configure("g", {"trigger": "software"}, **keys)) as (station, heard):
        fail_next_frames(station, 2)
        for count, taken in enumerate([True, True, False], 1):
            assert station.trigger() is taken
            heard.wait_for(count)
        beat = station.status().heartbeat
        wait_until(lambda: station.status().heartbeat > beat + 1)
        assert station.status().state == "faulted"
        station.reset_faults()
        assert station.trigger()
        heard.wait_for(4)
    assert heard.verdicts == "uuua"


def test_with_no_deadline_a_late_verdict_is_refused_unless_it_has_its_part_s_number(configure, line):
    keys = {"line": {**line, "simulation": True}, "part": {"frame_timeout_ms": 20_000}}
    with running(configure("g", {"trigger": "software"}, **keys)) as (station, heard):
        for count, number in enumerate([None, None, 7], 1):
            if count == 2:
                slow_down(station, 0.6 + station.recipe.quickest_ms / 1000)
            assert station.trigger(number)
            heard.wait_for(count)
    assert heard.verdicts == "aua" and "later than usual" in heard.results[1].reason


@pytest.mark.parametrize(("accept", "by_timing"), [("GPIO22", True), ({"line": "GPIO22", "delay_ms": 3000}, False)])
def test_a_pulse_with_no_delay_goes_by_its_timing_alone(configure, accept, by_timing):
    assert goes_by_timing(configure(line={"gpio": {"accept": accept}}).line, 7) is by_timing


@pytest.mark.parametrize("device", ["webcam0", "rtsp://127.0.0.1/live", "gst:v4l2src"])
def test_a_line_triggers_no_stream_whose_latency_is_a_guess(configure, line, device):
    def mode(line, **camera):
        config = configure(camera={"device": device, "trigger": "software", **camera}, line=line)
        return capture_mode(config.recipe(), ["software"], config.line, simulated=False)

    with pytest.raises(ConfigError, match="latency_ms"):
        mode(line)
    assert not mode(line, latency_ms=250).self_triggering and not mode(line, device="picamera0").self_triggering
    assert mode({}).self_triggering
