import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from edgeinspect.core.verdicts import Verdict
from edgeinspect.line.plc.handshake import Handshake
from edgeinspect.line.plc.peers import Drive, Peers
from edgeinspect.line.plc.signals import VERDICT_CODES
from edgeinspect.station import line_guard
from edgeinspect.station.saved_state import SavedState
from tests.line.plc.line_model import Line

_write, _admit = Handshake.write, Peers.admit

WITHOUT_ITS_FIX = {
    "a restart forgets the recipe": (SavedState, "recipe_to_start", lambda self, numbers, first: first),
    "the old recipe runs on after a failed change-over": (SavedState, "change_failed", lambda *_: None),
    "a trigger outlives the station": (Handshake, "write", lambda self, controls, **_: _write(self, controls)),
    "an old result answers a new part": (Handshake, "invalidate", lambda *_: None),
    "an unnumbered result answers part 0": (Handshake, "_looks_like_part_zero", lambda *_: False),
    "every master drives": (Peers, "admit", lambda *args, **keys: as_the_driver(_admit(*args, **keys))),
    "a trigger never grows old": (line_guard, "late_trigger", lambda *_: None),
}


def as_the_driver(access):
    return access if isinstance(access, Drive) else Drive()


@pytest.mark.parametrize("lines", [100, pytest.param(10_000, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])])
def test_no_bad_part_is_let_through_and_good_ones_flow_again(lines):
    run_state_machine_as_test(Line, settings=settings(max_examples=lines, stateful_step_count=40))


def test_an_unnumbered_accept_does_not_answer_a_part_0_from_before_a_restart():
    line = Line()
    line.start(Line.PLACES[0], first_number=0, always_reads=False)
    line.a_part_comes("bad", scans_before=8, scans_after=1)
    line.the_station_dies(restarts=True)
    line.the_camera_sees_a_good_part_by_itself()
    line.run(8)
    assert not line.plc.awaited and not line.plc.let_through
    line.the_camera_sees_a_good_part_by_itself()
    assert line.station.link.listener.read()[1].result.verdict == VERDICT_CODES[Verdict.ACCEPT]


@pytest.mark.parametrize("fault", WITHOUT_ITS_FIX)
def test_the_model_finds_each_fault_when_its_fix_is_taken_out(fault, monkeypatch):
    monkeypatch.setattr(*WITHOUT_ITS_FIX[fault])
    monkeypatch.setattr(Line, "teardown", lambda self: self.plc and self.run(8))
    searching = settings(
        max_examples=10_000, stateful_step_count=40, phases=[Phase.generate], report_multiple_bugs=False
    )
    with pytest.raises(AssertionError, match="a bad part was let through"):
        run_state_machine_as_test(Line, settings=searching)
