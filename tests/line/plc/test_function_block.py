"""The shipped Structured Text, scan by scan against the station's poller."""

import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deploy.plc.convert import CONVERTERS, FOLDER
from edgeinspect.config.line import HandshakeConfig
from edgeinspect.core.status import Fault
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.memory import CONTROL_ARRAY, SIGNAL_ARRAY, Message
from edgeinspect.line.plc.peers import Peer
from edgeinspect.line.plc.poller import Poller
from edgeinspect.line.plc.register_map import NO_VALUE
from edgeinspect.line.plc.signals import Controls, Result, Signals, Status
from tests.line.plc.plc_servers import LocalMemory
from tests.line.plc.structured_text import SOURCE, FunctionBlock
from tests.line.plc.test_values import FINDINGS
from tests.line.stand_in import StandInStation

DINTS = st.integers(-(1 << 31), (1 << 31) - 1)
TEXTS = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=16)


class Cell:
    """A PLC and a station, which take turns every 50 ms."""

    def __init__(self):
        self.now_s, self.memory = 0, LocalMemory()
        self.block = FunctionBlock(lambda: self.now_s)
        self.block.Controls, self.block.Signals = self.memory.arrays.values()
        self.start_station()
        self.run(12)

    def start_station(self):
        link = PlcLink(HandshakeConfig())
        self.station = StandInStation([link])
        self.station.judge = lambda part: "accept"
        link.start(self.station)
        self.poller = Poller(self.memory, link, Peer("s7", "192.0.2.1"), lambda: self.now_s)

    def poll(self):
        self.station.beat()
        self.poller.read_controls()
        self.poller.write_signals()
        self.poller.read_back()

    def run(self, scans, polls=True):
        for _ in range(scans):
            self.now_s += 0.05
            self.block()
            if polls:
                self.poll()

    def pulse(self, name, **inputs):
        self.block(**{name: True}, **inputs)
        self.block(**{name: False})

    def trigger(self, number, **inputs):
        self.pulse("Trigger", PartNumber=number, GatePart=number, **inputs)


def characters(text):
    return [(byte + 128) % 256 - 128 for byte in text.encode().ljust(64, b"\0")]


def test_an_accept_opens_the_gate_for_its_own_part_alone():
    cell = Cell()
    assert cell.block.Ready
    cell.trigger(7)
    assert not (cell.block.Ready or cell.block.ExposureDone or cell.block.LetThrough)
    cell.run(4)
    assert cell.block.Ready and cell.block.ExposureDone and cell.block.LetThrough
    cell.station.judge = lambda part: "scrap"
    cell.trigger(8)
    cell.run(4)
    assert [(cell.block(GatePart=n), cell.block.GateVerdict, cell.block.LetThrough)[1:] for n in (7, 8, 9)] == [
        (1, True),
        (3, False),
        (0, False),
    ]


def test_the_accept_that_a_dead_station_left_in_memory_opens_no_gate():
    cell = Cell()
    cell.trigger(1)
    cell.poll()
    assert SIGNAL_ARRAY.unpack(cell.block.Signals).values["verdict"] == 1
    cell.run(25, polls=False)
    assert not (cell.block.Alive or cell.block.Ready or cell.block.LetThrough)
    cell.pulse("FirstScan")
    cell.trigger(1)
    for _ in range(30):
        cell.run(1, polls=False)
        assert cell.block.MissedTrigger and not (cell.block.Ready or cell.block.LetThrough or cell.block.NewResult)
    cell.start_station()
    cell.run(12)
    assert cell.block.Ready and not cell.block.LetThrough and cell.station.triggers == []


@pytest.mark.parametrize("checks_the_echo", [True, False])
def test_an_old_accept_does_not_answer_a_new_part_with_the_same_number(checks_the_echo, monkeypatch):
    if not checks_the_echo:
        monkeypatch.setattr(FunctionBlock, "source", SOURCE.replace(" AND (Rx[2] = Tx[2])", ""))
    cell = Cell()
    cell.station.give("accept", plc_part=5)
    cell.poll()
    cell.block(Trigger=False, Signals=[0] * SIGNAL_ARRAY.size)
    cell.trigger(5)
    cell.block(Signals=cell.memory.arrays["Signals"])
    assert bool(cell.block.LetThrough) != checks_the_echo
    cell.run(8)
    assert cell.block.GateVerdict == (4 if checks_the_echo else 1)


def test_a_trigger_that_stood_in_memory_before_the_station_started_gets_no_picture():
    cell = Cell()
    cell.trigger(3)
    cell.start_station()
    cell.run(12)
    assert (cell.station.triggers, cell.block.GateVerdict) == ([3], 4)


def test_every_cut_of_a_write_is_ignored_by_the_reader():
    old = SIGNAL_ARRAY.pack(Message(9, 0, Signals(Status(result_valid=True), Result(1, 1)).by_name()))
    new = SIGNAL_ARRAY.pack(Message(9, 0, Signals(Status(result_valid=True), Result(2, 3, texts=("a", "b"))).by_name()))
    for cut in range(SIGNAL_ARRAY.size + 1):
        for words in (new[:cut] + old[cut:], old[:cut] + new[cut:]):
            block = FunctionBlock(lambda: 0)
            block(Controls=[0, 0, 8] + [0] * 73)
            block(Signals=words)
            assert bool(block.Fresh) == (words in (old, new)) == bool(SIGNAL_ARRAY.unpack(words))
    old, new = (CONTROL_ARRAY.pack(Message(n, 0, Controls(n > 1, part_number=n)._asdict())) for n in (1, 2))
    assert [CONTROL_ARRAY.unpack(new[:cut] + old[cut:]) for cut in range(1, 7)] == [None] * 6
    assert CONTROL_ARRAY.unpack([0] * CONTROL_ARRAY.size) is SIGNAL_ARRAY.unpack([0] * SIGNAL_ARRAY.size) is None


@settings(max_examples=15)
@given(part=DINTS, coil=DINTS, encoder=DINTS, serial=TEXTS, expected=TEXTS)
def test_any_input_reaches_the_station(part, coil, encoder, serial, expected):
    cell = Cell()
    cell.pulse("CoilStart", CoilNumber=coil, EncoderCount=encoder)
    cell.trigger(part, Serial=characters(serial), ExpectedText=characters(expected))
    cell.run(6)
    station = cell.station
    assert (station.triggers, station.coils) == ([part % (1 << 32)], [str(coil % (1 << 32))])
    assert (station.encoder_count or 0, station.texts) == (encoder, [(serial or None, expected or None)])
    assert cell.block.LetThrough and cell.block.ResultPartNumber == part


def test_the_whole_result_reaches_the_outputs():
    cell = Cell()
    cell.station.give("rework", route="plane", **FINDINGS)
    cell.poll()
    block = cell.block
    block()
    assert (block.NewResult, block.Verdict, block.Route, block.ResultStationPart) == (True, 2, 2, 1)
    assert block.ResultChecksum == block.Checksum == 0xA1B2C3D4 - (1 << 32)
    assert (block.DefectClass, block.DefectView, block.DefectX, block.DefectY) == (2, 1, 70_500, -2_250)
    assert (block.DefectLength, block.DefectWidth, block.Numbers[:4]) == (3_000, 1_500, [12_010, NO_VALUE, -40_125, 0])
    assert (block.Text1Length, block.Text1, block.Text2Length, block.Text2) == (9, characters("SN-Ä0017"), 0, [0] * 64)
    block()
    assert not block.NewResult


def test_short_pulses_and_quick_change_overs_are_not_lost_between_polls():
    cell = Cell()
    cell.station.raise_fault(Fault("gate", "Missed.", "Reset.", latched=True))
    cell.run(2)
    assert (cell.block.Fault, cell.block.FaultNumber, cell.block.Ready) == (True, 255, False)
    cell.block(RecipeRequest=True, RecipeNumber=2)
    cell.pulse("FaultReset")
    cell.run(4)
    assert (cell.block.Fault, cell.block.RecipeDone, cell.block.Recipe) == (False, True, 2)
    cell.block(RecipeRequest=False)
    cell.block(RecipeRequest=True, RecipeNumber=9)
    cell.trigger(1)
    assert cell.block.MissedTrigger and not cell.block.RecipeDone
    cell.run(4)
    assert cell.block.RecipeFailed and cell.station.triggers == []


def test_a_plc_in_stop_is_lost_though_its_memory_answers():
    cell = Cell()
    cell.trigger(1)
    cell.run(4)
    for _ in range(40):
        cell.poll()
    assert "plc_lost" in cell.station.faults


def test_a_second_station_on_the_same_memory_writes_nothing():
    cell, link = Cell(), PlcLink(HandshakeConfig())
    second = StandInStation([link])
    link.start(second)
    second.change(recipe=replace(second.status().recipe, number=2))
    poller = Poller(cell.memory, link, Peer("s7", "192.0.2.1"), lambda: cell.now_s)
    for part in range(40):
        cell.trigger(part)
        poller.read_controls()
        poller.write_signals()
        poller.read_back()
        cell.run(1)
        assert cell.block.Recipe == 1
    assert poller.has_another_writer and not cell.poller.has_another_writer and second.triggers == []


def test_the_makers_files_are_made_from_the_source():
    assert {name: (FOLDER / name).read_text() for name in CONVERTERS} == {
        name: convert(SOURCE) for name, convert in CONVERTERS.items()
    }
    parameters = ElementTree.parse(FOLDER / "EdgeInspect.L5X").iter("Parameter")
    sizes = {each.get("Name"): each.get("Dimensions") for each in parameters}
    assert (sizes["Controls"], sizes["Signals"]) == (str(CONTROL_ARRAY.size), str(SIGNAL_ARRAY.size))


@pytest.mark.skipif(not find_spec("blark"), reason="needs blark, which scripts/set-up installs")
@pytest.mark.parametrize("broken", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_another_parser_takes_the_syntax(tmp_path, broken):
    (tmp_path / "block.st").write_text(SOURCE.replace(" THEN", "", int(broken)))
    done = subprocess.run([sys.executable, "-m", "blark", "parse", "block.st"], cwd=tmp_path, capture_output=True)
    assert bool(done.returncode) == broken, done.stdout[-2000:]
