"""Values, the worst defect and the PLC's texts, on every link."""

import math
import struct
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.config.line import HandshakeConfig, LineConfig, PlcConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.findings import ValueInfo
from edgeinspect.core.verdicts import View, WorstDefect
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.memory import SIGNAL_ARRAY, Message
from edgeinspect.line.plc.register_map import CONTROLS, SIGNALS, Order
from edgeinspect.line.plc.results import plc_result
from edgeinspect.line.plc.signals import Controls, Result, Signals, Status
from edgeinspect.line.plc.transports import TRANSPORTS, build_transport
from tests.line.plc.plc_servers import plc_server
from tests.line.plc.test_modbus_server import ask
from tests.line.stand_in import RECIPE, result, running
from tests.ports import free_port
from tests.stations import wait_until

VALUES = (ValueInfo("bore"), ValueInfo("serial", True), ValueInfo("gap"), ValueInfo("angle"), ValueInfo("lot", True))
FINDINGS = {
    "recipe": replace(RECIPE, values=VALUES, classes=("dent", "rust")),
    "views": (View("a", Detections.empty(), values={"bore": 12.01, "angle": -40.125, "serial": "SN-Ä0017"}),),
    "worst_defect": WorstDefect("rust", 0.9, 0, (10, 20, 40, 35), 3.0, 1.5, 70.5, -2.25),
}


def test_each_link_in_the_config_is_in_the_table():
    sections = {name: field.annotation for name, field in LineConfig.model_fields.items()}
    kinds = {name: getattr(annotation, "__args__", [object])[0] for name, annotation in sections.items()}
    assert [name for name, kind in kinds.items() if issubclass(kind, PlcConfig)] == list(TRANSPORTS)


@pytest.mark.parametrize("section", TRANSPORTS)
def test_texts_come_with_the_trigger_and_findings_with_the_result(section):
    with ExitStack() as stack:
        server = plc_server(section) if section in ("s7", "logix") else nullcontext({"port": free_port()})
        station = stack.enter_context(running(**{section: stack.enter_context(server)}))
        transport = build_transport(section, station.line.plcs[section], PlcLink(HandshakeConfig()))
        plc = stack.enter_context(closing(transport.plc_side()))
        wait_until(lambda: plc.read().status.ready)
        plc.write(Controls(trigger=True, part_number=4, serial="Nº 1".encode(), expected_text=b"x" * 64))
        assert plc.read().status.trigger_ack and station.texts == [("Nº 1", "x" * 64)]
        station.give("scrap", plc_part=4, **FINDINGS)
        shown = wait_until(lambda: (signals := plc.read()).status.result_valid and signals.result)
        assert shown[:12] == (4, 3, 0, 1, 0xA1B2C3D4, 1, 2, 1, 70.5, -2.25, 3.0, 1.5)
        assert (shown.values, shown.texts) == ((12.01, None, -40.125, *[0] * 13), ("SN-Ä0017", ""))
        plc.write(Controls(result_ack=True))
        assert plc.read().result == Result()


def test_the_registers_as_the_manual_gives_them_in_one_request():
    with running(modbus={"port": free_port()}) as station:
        for address, word in [(9, 0x3100), (10, 0x4F4C), (8, 0x41C3), (8, 0x4142), (0, 1)]:
            ask(station, struct.pack(">BHH", 6, address, word))
        assert station.texts == [("AB1", None)]
        station.give("scrap", plc_part=0, **FINDINGS)
        reply = ask(station, struct.pack(">BHH", 3, 100, 124))[2:]
    assert struct.unpack_from(">HH4i3i", reply, 32) == (2, 1, 70500, -2250, 3000, 1500, 12010, -(1 << 31), -40125)
    assert struct.unpack_from(">H10s", reply, 2 * 58) == (9, "SN-Ä0017\0".encode())


def test_without_a_scale_the_defect_is_in_pixels():
    shown = plc_result(result("scrap", worst_defect=WorstDefect("dent", 0.9, 2, (10, 20, 40, 35))))
    assert shown[6:12] == (1, 3, 25, 27.5, 30, 15)


def test_a_result_that_may_be_another_parts_loses_its_findings():
    with running(modbus={"port": free_port()}) as station:
        station.give("accept", plc_part=4, **FINDINGS)
        station.listeners[0].write({"trigger": True, "part_number": 4})
        shown = station.listeners[0].read()[1].result
    assert (shown.verdict, shown.defect_class, shown.texts, set(shown.values)) == (4, 0, ("", ""), {None})


def test_what_does_not_fit_is_marked_or_named(caplog):
    long = Signals(result=Result(values=(math.nan, math.inf, 3e6, -3e6, *[0] * 12), texts=("y" * 70, "")))
    registers = SIGNALS.encode(long.by_name())
    assert registers[SIGNALS.places["texts"].start] == 70
    assert (SIGNALS.decode(registers)["values"][:4], SIGNALS.decode(registers)["texts"][0]) == ((None,) * 4, "y" * 64)
    with running(modbus={"port": free_port()}) as station:
        station.change(recipe=replace(RECIPE, values=(*VALUES, ValueInfo("date", True))))
    assert "does not get: date." in caplog.text


@given(
    order=st.builds(Order, st.booleans(), st.booleans()),
    words=st.lists(st.integers(0, 65535), min_size=CONTROLS.count - 1, max_size=CONTROLS.count - 1),
    thousandths=st.integers(-2_000_000_000, 2_000_000_000),
)
def test_registers_come_back_as_they_went_in(order, words, thousandths):
    assert CONTROLS.encode(CONTROLS.decode([0, *words], order), order) == [0, *words]
    signals = Signals(result=Result(defect_x=thousandths / 1000, texts=("abc", "é")))
    assert Signals.of(SIGNALS.decode(SIGNALS.encode(signals.by_name(), order), order)) == signals
    signals = signals._replace(status=Status(True, simulated=True, heartbeat=words[0], checksum=words[1] << 16))
    assert SIGNAL_ARRAY.pack_signals(9, signals) == SIGNAL_ARRAY.pack(Message(9, 0, signals.by_name()))
