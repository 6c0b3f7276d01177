"""The polling thread, `doctor` and `plc-sim`, against snap7's and cpppo's servers."""

import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest
from pydantic import ValidationError

from edgeinspect.app.doctor.line import check_line
from edgeinspect.config.line import LineConfig
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.line.listeners import line_listeners
from edgeinspect.line.plc.memory import CONTROL_ARRAY, SIGNAL_ARRAY
from edgeinspect.line.plc.memory_client import MemoryClient
from edgeinspect.line.plc.signals import Signals
from tests.line.plc.plc_servers import open_memory, plc_server
from tests.line.plc.structured_text import FunctionBlock
from tests.line.stand_in import StandInStation, running
from tests.ports import free_port
from tests.stations import wait_until


@contextmanager
def plc_in_run(section, server, beat=lambda: None):
    """Scans the shipped function block on the server's memory, and calls `beat` at each scan."""
    block, stop = FunctionBlock(time.monotonic), threading.Event()

    def scan():
        with closing(open_memory(section, server)) as memory:
            while not stop.wait(0.02):
                beat()
                with suppress(ConnectionError):
                    block(Signals=memory.read(SIGNAL_ARRAY))
                    memory.write(CONTROL_ARRAY, block.Controls)

    thread = threading.Thread(target=scan)
    thread.start()
    try:
        yield block
    finally:
        stop.set()
        thread.join()


def doctor(**line):
    return " ".join(map(str, check_line(LineConfig.model_validate(line), in_use=False)))


def test_a_station_waits_for_its_plc_outlasts_it_and_leaves_its_memory_safe():
    settings = {"address": "127.0.0.1", "port": free_port(), "db": 7}
    with running(s7=settings) as station:
        station.judge = lambda part: "accept"
        for part in (1, 2):
            assert not wait_until(lambda: station.faults.get("s7_unreachable")).stops_line
            with plc_server("s7", settings["port"]), plc_in_run("s7", settings, station.beat) as block:
                wait_until(lambda: block.Ready and "s7_unreachable" not in station.faults)
                vars(block).update(PartNumber=part, GatePart=part, Trigger=True)
                wait_until(lambda: block.LetThrough)
                if part == 2:
                    station.listeners[1].close()
                    with closing(open_memory("s7", settings)) as memory:
                        assert Signals.of(SIGNAL_ARRAY.unpack(memory.read(SIGNAL_ARRAY)).values) == Signals()


def test_polling_waits_until_every_listener_has_started():
    station = StandInStation(line_listeners(LineConfig(s7={"address": "127.0.0.1", "port": free_port(), "db": 7})))
    link, transport = station.listeners
    with closing(transport):
        transport.start(station)
        assert "s7" not in [thread.name for thread in threading.enumerate()]
        link.start(station)
        station.change()
        wait_until(lambda: "s7_unreachable" in station.faults)


def test_memory_that_holds_something_else_is_never_written():
    with plc_server("s7") as server, closing(open_memory("s7", server)) as memory:
        for each in (CONTROL_ARRAY, SIGNAL_ARRAY):
            memory.write(each, range(each.size))
        with running(s7=server) as station:
            assert "it is not written" in wait_until(lambda: station.faults.get("s7_unreachable")).message
        with pytest.raises(EdgeInspectError, match="holds other data"):
            MemoryClient(memory, "DB7").read()
        assert all(memory.read(each) == list(range(each.size)) for each in (CONTROL_ARRAY, SIGNAL_ARRAY))


def test_doctor_tells_each_step_and_plc_sim_keeps_off_a_running_plc():
    with plc_server("s7") as server:
        assert "cannot use DB8" in doctor(s7=server | {"db": "DB8"})
        assert "no function block is running" in doctor(s7=server)
        with plc_in_run("s7", server):
            wait_until(lambda: "and the function block is running" in doctor(s7=server))
            sim = MemoryClient(open_memory("s7", server), "DB7")
            with closing(sim), pytest.raises(EdgeInspectError, match="Stop calling the function block"):
                sim.read()
    assert "PUT/GET" in doctor(s7=server)


def test_a_tag_of_the_wrong_type_or_name_is_named():
    with plc_server("logix", data_type="DINT") as server:
        assert "EdgeInspect_Signals is not an INT[128]" in doctor(logix=server)
        assert "Camera1_Signals: " in doctor(logix=server | {"tag": "Camera1"})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"s7": {"address": "192.0.2.1"}}, "db"),
        ({"s7": {"db": 1}}, "address"),
        ({"logix": {"address": "0.0.0.0"}}, "own IPv4 address"),
        ({"logix": {"address": "192.0.2.1", "tag": "Camera[1]"}}, "start of the tags' names"),
    ],
)
def test_a_config_that_cannot_work_is_refused(line, message):
    with pytest.raises(ValidationError, match=message):
        LineConfig.model_validate(line)
