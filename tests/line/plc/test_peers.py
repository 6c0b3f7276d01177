"""Several masters on one Modbus server."""

import socket
import struct
import subprocess
from contextlib import ExitStack, closing

import pytest

from edgeinspect.core.status import Fault
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.signals import Controls
from tests.line.plc.test_modbus_server import READ_ALL, ask, connect, frame, needs_mbpoll
from tests.line.stand_in import running
from tests.manual import DOCS, code_blocks
from tests.ports import free_port
from tests.stations import wait_until

PART_77 = Controls(trigger=True, part_number=77)


@pytest.fixture
def station():
    with running(modbus={"port": free_port()}) as station:
        station.judge = lambda part: "scrap"
        yield station


@pytest.fixture
def plc(station):
    with closing(ModbusClient(station.line.modbus)) as plc:
        yield plc


def word(value):
    return struct.pack(">BHH", 6, 0, value)


def let_seconds_pass(station, seconds):
    for _ in range(round(seconds * 10)):
        station.beat()


@pytest.mark.parametrize("source", ["127.0.0.1", "127.0.0.2"])
@pytest.mark.parametrize("plc_reconnects", [False, True])
def test_a_second_masters_reset_leaves_the_trigger_alone(station, plc, source, plc_reconnects):
    plc.write(PART_77)
    if plc_reconnects:
        plc.close()
    station.raise_fault(Fault("gate", "Missed.", "Reset.", latched=True))
    for value in (8, 0):
        assert ask(station, word(value), source) == word(value)
    plc.write(PART_77)
    assert (station.faults, station.triggers, plc.read().result.verdict) == ({}, [77], 3)


@pytest.mark.parametrize("source", ["127.0.0.1", "127.0.0.2"])
@pytest.mark.parametrize("bits", [1, 2, 4])
def test_a_second_master_cannot_trigger_acknowledge_or_change_over(station, plc, source, bits):
    plc.write(PART_77)
    plc.write(Controls())
    assert ask(station, word(bits), source) == bytes([0x86, 6])
    assert (station.triggers, plc.read().status.results_waiting) == ([77], 1)


def test_a_lost_plc_is_a_warning_and_another_may_take_its_place(station, plc):
    plc.write(PART_77)
    plc.write(Controls(result_ack=True))
    for _ in range(3):
        let_seconds_pass(station, 2)
        assert not plc.read().status.warning
    let_seconds_pass(station, 3.1)
    assert list(station.faults) == ["plc_lost"]
    assert ask(station, word(1), "127.0.0.2") == word(1)
    station.beat()
    assert (station.faults, len(station.triggers), plc.read().result.verdict) == ({}, 2, 3)


@pytest.mark.parametrize("clears_its_bits", [True, False])
def test_a_restarted_plc_never_reads_the_accept_of_an_earlier_part(station, plc, clears_its_bits):
    station.judge = lambda part: "accept"
    plc.write(PART_77)
    plc.close()
    let_seconds_pass(station, 1.5)
    if clears_its_bits:
        plc.write(Controls())
    plc.write(PART_77)
    assert plc.read().result[:2] == (77, 4)


def test_a_result_that_nobody_triggered_does_not_answer_part_zero(station, plc):
    station.judge = None
    station.give("accept")
    plc.write(Controls(trigger=True))
    station.give("accept")
    station.give("scrap", plc_part=0)
    for verdict in (4, 4, 3):
        assert plc.read().result[:2] == (0, verdict)
        plc.write(Controls(result_ack=True))
        plc.write(Controls())


def test_idle_connections_lock_nobody_out(station, plc, caplog):
    plc.write(PART_77)
    with ExitStack() as idle:
        for _ in range(150):
            idle.enter_context(connect(station))
        assert len(ask(station, READ_ALL)) == 34
        assert plc.read().status.trigger_ack
    assert "closes the idlest" in caplog.text


@pytest.mark.parametrize("coils", [8, 16])
def test_coils_by_the_byte_and_all_registers_at_once(station, coils):
    assert ask(station, struct.pack(">BHHB", 15, 0, coils, coils // 8) + b"\1\0"[: coils // 8])[0] == 15
    registers = struct.unpack(">116H", ask(station, struct.pack(">BHH", 3, 0, 116))[2:])
    assert (registers[0], registers[109], any(registers[8:100])) == (1, 3, False)


def test_a_master_that_hangs_up_before_the_reply_does_not_stay_the_driver(station, plc):
    with connect(station) as connection:
        connection.sendall(frame(word(1)))
        connection.shutdown(socket.SHUT_WR)
        wait_until(lambda: station.triggers and not connection.recv(300))
    plc.write(Controls(result_ack=True))
    assert plc.read().status.results_waiting == 0


@needs_mbpoll
def test_the_manuals_example_gives_a_new_result_each_time(station):
    (example,) = [block for block in code_blocks(DOCS / "plc.md", "sh") if block.startswith("mbpoll")]
    example = example.replace("mbpoll", f"mbpoll -o 10 -p {station.line.modbus.port}")
    for verdict, code in (("accept", 1), ("scrap", 3)):
        station.judge = lambda part, verdict=verdict: verdict
        shown = subprocess.run(["sh", "-ec", example], capture_output=True, text=True, check=True).stdout
        assert f"[109]: \t{code}\n" in shown
