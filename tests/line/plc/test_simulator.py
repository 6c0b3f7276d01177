"""The simulator must notice what a station does wrong."""

import socket
import threading
from contextlib import suppress

import pytest

from edgeinspect.config.line import ModbusConfig
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Fault
from edgeinspect.core.verdicts import Verdict
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.simulator import Plan, SimulatedPlc
from tests.line.stand_in import running
from tests.ports import free_port


@pytest.fixture
def station():
    with running(modbus={"port": free_port()}) as station:
        station.judge = lambda part: "scrap" if part % 3 == 0 else "accept"
        yield station


def problems(station, **plan):
    plc = SimulatedPlc(ModbusClient(station.line.modbus), Plan(**plan))
    return [(outcome.part, outcome.problem) for outcome in plc.run() if outcome.problem]


def test_a_sound_station_has_no_problems_through_drops_and_change_overs(station):
    station.give("accept")
    plc = SimulatedPlc(ModbusClient(station.line.modbus), Plan(parts=30, recipes=(2, 1), change_every=10, drop_every=7))
    outcomes = [(outcome.part, outcome.verdict, outcome.problem) for outcome in plc.run()]
    assert outcomes == [(part, Verdict(station.judge(part)), None) for part in range(1, 31)]
    assert station.triggers == list(range(1, 31))
    assert (plc.left_over_results, plc.change_overs, plc.reconnections) == (1, 3, 4)


def test_a_repeated_result(station):
    def twice(part):
        if part == 2:
            station.give("accept", plc_part=1)
        return "accept"

    station.judge = twice
    assert problems(station, parts=3) == [(1, "a result that no trigger was waiting for")]


def test_a_lost_result(station):
    give = station.give
    station.give = lambda verdict, plc_part: plc_part != 2 and give(verdict, plc_part=plc_part)
    assert problems(station, parts=3, timeout_s=1.5) == [
        (3, "its result came before that of part 2"),
        (2, "no result within 1.5 s"),
    ]


def test_a_verdict_after_a_missed_trigger(station):
    station.raise_fault(Fault("camera_lost", "Gone.", "Plug it in."))
    assert problems(station, parts=2, wait_for_ready=False) == []
    give = station.give
    station.give = lambda verdict, plc_part: give("accept", plc_part=plc_part)
    assert problems(station, parts=1, wait_for_ready=False) == [(1, "accept after a missed trigger")]


def test_a_station_that_never_gets_ready_or_refuses_the_recipe(station):
    with pytest.raises(EdgeInspectError, match="refused recipe 9"):
        problems(station, parts=1, recipes=(9,))
    assert not any(station.listeners[0].read()[0]), "it leaves no bit high"
    station.raise_fault(Fault("camera_lost", "Gone.", "Plug it in."))
    with pytest.raises(EdgeInspectError, match="reports a fault"):
        problems(station, parts=1, timeout_s=0.1)


def test_no_station():
    with pytest.raises(EdgeInspectError, match=r"No answer from modbus://127\.0\.0\.1"):
        list(SimulatedPlc(ModbusClient(ModbusConfig(port=free_port())), Plan(parts=1)).run())


def test_a_late_reply_resets_the_link_and_repeats_nothing(station):
    replies = 0

    def relay(plc):
        nonlocal replies
        held = b""
        with plc, socket.create_connection(("127.0.0.1", station.line.modbus.port)) as server, suppress(OSError):
            while request := plc.recv(300):
                server.sendall(request)
                reply, replies = server.recv(300), replies + 1
                # The station has acted. Its reply would come only ahead of the next one.
                if replies % 11 == 0:
                    held = reply
                else:
                    plc.sendall(held + reply)

    def accept(proxy):
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=(proxy.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=accept, args=(proxy,), daemon=True).start()
        plc = SimulatedPlc(ModbusClient(ModbusConfig(port=proxy.getsockname()[1]), timeout_s=0.5), Plan(parts=10))
        outcomes = [(outcome.part, outcome.problem) for outcome in plc.run()]
        proxy.shutdown(socket.SHUT_RDWR)
    assert outcomes == [(part, None) for part in range(1, 11)]
    assert station.triggers == list(range(1, 11))
    assert plc.reconnections >= 3
