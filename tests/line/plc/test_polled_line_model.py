import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.memory import HEADER_WORDS, Message, PlcArray
from tests.line.plc.plc_servers import open_memory, plc_server
from tests.line.plc.polled_line_model import PolledLine
from tests.line.plc.structured_text import SOURCE, FunctionBlock

SLOW = [pytest.mark.slow, pytest.mark.timeout(3600)]
_write = PlcLink.write


def unchecked(plc_array, words):
    return Message(words[2], words[3], plc_array.registers.decode([word & 0xFFFF for word in words[HEADER_WORDS:]]))


def block_without(safeguard):
    assert safeguard in SOURCE
    return FunctionBlock, "source", SOURCE.replace(safeguard, "")


WITHOUT_ITS_SAFEGUARD = {
    "the PLC takes half-written signals": block_without("(HashA = Signals[0]) AND (HashB = Signals[1]) AND "),
    "a trigger in memory never grows old": (
        PlcLink,
        "write",
        lambda self, changes, peer, **_: _write(self, changes, peer),
    ),
    "the station takes half-written controls": (PlcArray, "unpack", unchecked),
}


def explore(line, examples, steps=40, **more):
    line.torn_writes.clear()
    options = settings(
        max_examples=examples, stateful_step_count=steps, suppress_health_check=list(HealthCheck), **more
    )
    run_state_machine_as_test(line, settings=options)
    assert sum(line.torn_writes) > examples


@pytest.mark.parametrize("lines", [25, pytest.param(2000, marks=SLOW)])
def test_no_bad_part_is_let_through_and_good_ones_flow_again(lines):
    explore(PolledLine, lines)


@pytest.mark.parametrize(
    ("section", "lines", "steps"),
    [
        ("s7", 4, 20),
        ("logix", 1, 5),
        pytest.param("s7", 200, 40, marks=SLOW),
        pytest.param("logix", 20, 40, marks=SLOW),
    ],
)
def test_the_same_through_a_server_that_others_wrote(section, lines, steps):
    with plc_server(section) as server:

        class OnServer(PolledLine):
            def open_memories(self):
                return open_memory(section, server), open_memory(section, server)

        explore(OnServer, lines, steps, phases=[Phase.generate])


@pytest.mark.parametrize("fault", WITHOUT_ITS_SAFEGUARD)
def test_the_model_finds_each_fault_when_its_safeguard_is_taken_out(fault, monkeypatch):
    monkeypatch.setattr(*WITHOUT_ITS_SAFEGUARD[fault])
    monkeypatch.setattr(PolledLine, "teardown", lambda self: self.plc and self.run(8))
    with pytest.raises(AssertionError, match=r"a bad part was let through|acted on half a write"):
        explore(PolledLine, 300, phases=[Phase.generate], report_multiple_bugs=False)
