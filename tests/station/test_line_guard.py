import socket

import pytest

from edgeinspect.core.errors import ConfigError
from edgeinspect.sources.basler.camera import BaslerCamera
from edgeinspect.station.station import Station
from tests.ports import free_port
from tests.stations import fail_next_frames, run_to_the_end, running, save_parts, wait_until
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
