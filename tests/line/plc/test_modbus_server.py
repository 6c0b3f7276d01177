"""Against mbpoll and plain sockets, with the addresses as docs/plc.md gives them."""

import re
import shutil
import socket
import struct
import subprocess
import time
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.signals import Controls
from tests.line.stand_in import running
from tests.ports import free_port

needs_mbpoll = pytest.mark.skipif(not shutil.which("mbpoll"), reason="needs Debian's mbpoll")
READ_ALL = struct.pack(">BHH", 3, 100, 16)


@pytest.fixture
def station():
    with running(modbus={"port": free_port()}) as station:
        yield station


def mbpoll(station, options, *values):
    command = f"mbpoll -0 -1 -o 10 -p {station.line.modbus.port} {options} 127.0.0.1".split() + list(map(str, values))
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return [int(value) for value in re.findall(r"^\[\d+\]:\s+(-?\d+)", done.stdout, re.MULTILINE)]


def connect(station, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", station.line.modbus.port), 20, (source, 0))


def frame(request):
    return struct.pack(">HHHB", 1, 0, len(request) + 1, 1) + request


def ask(station, request, source="127.0.0.1"):
    with connect(station, source) as connection:
        connection.sendall(frame(request))
        return connection.recv(300)[7:]


@needs_mbpoll
def test_a_part_from_trigger_to_acknowledgement(station):
    assert mbpoll(station, "-r 100 -c 16") == [1, 1, 1, 0xA1B2, 0xC3D4] + [0] * 11
    mbpoll(station, "-r 0", 1, 0x0001, 0x0002)
    assert station.triggers == [0x10002]
    assert mbpoll(station, "-t 1 -r 1600 -c 5") == [1, 1, 1, 0, 0]
    station.give("rework", plc_part=0x10002, route="plane")
    for table in ("3", "4"):
        registers = mbpoll(station, f"-t {table} -r 100 -c 16")
        assert registers[0] == 0b10111
        assert registers[5:] == [1, 0, 1, 2, 2, 2, 1, 0xA1B2, 0xC3D4, 0, 1]
    mbpoll(station, "-r 0", 2)
    assert mbpoll(station, "-r 100 -c 16")[5:] == [0] * 11


@needs_mbpoll
def test_the_bits_are_coils_too_and_any_unit_number_will_do(station):
    mbpoll(station, "-a 255 -t 4:int -B -r 1", 70000)
    mbpoll(station, "-a 7 -t 0 -r 0", 1)
    mbpoll(station, "-t 0 -r 0", 1)
    assert station.triggers == [70000]
    mbpoll(station, "-r 3", 2, 0, 500, 0, 77)
    mbpoll(station, "-t 0 -r 2", 1, 0, 1)
    assert (station.status().recipe.number, station.encoder_count, station.coils) == (2, 500, ["77"])
    assert mbpoll(station, "-t 0 -r 0 -c 5") == [1, 0, 1, 0, 1]


@needs_mbpoll
def test_low_word_first():
    with running(modbus={"port": free_port(), "word_order": "low_first"}) as station:
        station.judge = lambda part: "accept"
        mbpoll(station, "-t 4:int -r 1", 70000)
        mbpoll(station, "-r 0", 1)
        assert station.triggers == mbpoll(station, "-t 4:int -r 107") == [70000]


def test_an_overrun_is_a_latched_fault_until_the_plc_resets_it(station):
    plc = ModbusClient(station.line.modbus)
    for _ in range(65):
        station.give("accept")
    status = plc.read().status
    assert (status.overrun, status.fault, status.ready, status.fault_number) == (True, True, False, 4)
    for part in range(1, 65):
        assert plc.read().result.result_station_part == part
        plc.write(Controls(result_ack=True))
        plc.write(Controls())
    assert not plc.read().status.ready
    plc.write(Controls(fault_reset=True))
    status = plc.read().status
    assert (status.overrun, status.fault, status.ready) == (False, False, True)
    plc.close()


@pytest.mark.parametrize(
    "request_",
    [
        pytest.param(struct.pack(">BHH", 6, 109, 1), id="writes the verdict"),
        pytest.param(struct.pack(">BHH", 5, 1604, 0xFF00), id="writes result valid"),
        pytest.param(struct.pack(">BHH", 5, 17, 0xFF00), id="writes one bit of a number"),
        pytest.param(struct.pack(">BHHBB", 15, 0, 8, 1, 0x41), id="sets a spare coil"),
        pytest.param(struct.pack(">BHH", 6, 0, 0x0101), id="sets a bit that has no meaning"),
        pytest.param(struct.pack(">BHHB73H", 16, 0, 73, 146, *[1] * 73), id="runs past the controls"),
        pytest.param(struct.pack(">BHHB1H", 16, 0, 3, 2, 1), id="has fewer values than it says"),
        pytest.param(struct.pack(">BHHHHBH", 23, 224, 1, 0, 1, 2, 1), id="writes well but reads out of range"),
        pytest.param(struct.pack(">BHH", 3, 210, 20), id="reads out of range"),
        pytest.param(struct.pack(">BHH", 99, 0, 1), id="has an unknown function"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(station, request_):
    before = station.listeners[0].read()
    assert ask(station, request_)[0] & 0x80
    assert station.listeners[0].read() == before
    assert station.triggers == []


def test_write_and_read_in_one_request(station):
    station.judge = lambda part: "scrap"
    reply = ask(station, struct.pack(">BHHHHB3H", 23, 107, 3, 0, 3, 6, 1, 0, 42))
    assert struct.unpack(">3H", reply[2:]) == (0, 42, 3)


def test_requests_sent_without_waiting_are_each_answered_in_order(station):
    writes = [frame(struct.pack(">BHH", 6, address, value)) for address, value in [(2, 5), (0, 1), (0, 0), (2, 6)]]
    with connect(station) as connection:
        connection.sendall(b"".join(writes))
        assert connection.makefile("rb").read(48) == b"".join(writes)
    assert station.triggers == [5]


def test_diagnostic_requests_cannot_silence_the_server(station):
    with connect(station) as connection:
        connection.sendall(frame(struct.pack(">BHH", 8, 4, 0)))
    for _ in range(2):
        assert len(ask(station, READ_ALL)) == 34


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(noise=st.binary(max_size=300), cut=st.integers(1, 18))
def test_noise_and_cut_off_requests_change_nothing(station, noise, cut):
    before = ask(station, READ_ALL)
    for data in (noise, frame(struct.pack(">BHHB3H", 16, 0, 3, 6, 1, 0, 42))[:cut]):
        with connect(station) as connection:
            connection.sendall(data)
    assert ask(station, READ_ALL) == before
    assert station.triggers == []


def test_a_client_that_never_reads_is_dropped(station):
    with socket.socket() as connection, pytest.raises(ConnectionError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.connect(("127.0.0.1", station.line.modbus.port))
        while True:
            connection.sendall(frame(READ_ALL) * 20)
            time.sleep(0.005)
    assert len(ask(station, READ_ALL)) == 34


def test_only_allowed_peers_are_served(caplog):
    trigger = struct.pack(">BHH", 6, 0, 1)
    with running(modbus={"port": free_port(), "allowed_peers": "127.0.0.2"}) as station:
        with suppress(ConnectionError):
            assert ask(station, trigger, source="127.0.0.3") == b""
        assert station.triggers == []
        assert ask(station, trigger, source="127.0.0.2") == trigger
        assert station.triggers == [0]
    assert "refused 127.0.0.3" in caplog.text


def test_a_port_in_use_is_one_clear_error(station):
    with pytest.raises(EdgeInspectError, match="already in use"), running(modbus={"port": station.line.modbus.port}):
        pass
