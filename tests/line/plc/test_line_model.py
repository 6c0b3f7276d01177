import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from edgeinspect.core.verdicts import Verdict
from edgeinspect.line.plc.handshake import Handshake
from edgeinspect.line.plc.peers import Drive, Peers
from edgeinspect.line.plc.signals import VERDICT_CODES
from edgeinspect.station import line_guard
from edgeinspect.station.saved_state import SavedState
from tests.line.plc.line_model import FreeRunningLine, Line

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


@pytest.mark.parametrize("lines", [60, pytest.param(3000, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])])
def test_good_parts_flow_again_to_a_plc_that_never_triggers(lines):
    run_state_machine_as_test(FreeRunningLine, settings=settings(max_examples=lines, stateful_step_count=40))


def test_a_second_masters_ack_does_not_cut_short_the_plcs_change_over():
    line = Line()
    line.start(Line.PLACES[0], first_number=1, always_reads=False)
    line.the_station_dies(restarts=False)
    line.the_product_changes(2, scans=8)
    line.the_station_starts()
    line.the_camera_sees_a_good_part_by_itself()
    line.only_the_plc_runs(3)
    assert not line.second.write({"result_ack": True})
    line.teardown()


@pytest.mark.parametrize("first_number", [1, None])
def test_a_restart_costs_no_unnumbered_part_unless_the_plc_has_used_0(first_number):
    line = Line()
    line.start(Line.PLACES[0], first_number, always_reads=False)
    if first_number:
        line.a_part_comes("bad", scans_before=8, scans_after=1)
    line.the_station_dies(restarts=True)
    line.the_camera_sees_a_good_part_by_itself()
    assert line.plc.read().result.verdict == VERDICT_CODES[Verdict.ACCEPT]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_second_master_that_takes_part_0s_result_does_not_leave_an_accept_in_its_place(restarts):
    line = Line()
    line.start(Line.PLACES[0], first_number=0, always_reads=False)
    for _ in range(2):
        line.plc.trigger("bad")
        line.only_the_plc_runs(3)
    if restarts:
        line.the_station_dies(restarts=True)
        line.the_camera_sees_a_good_part_by_itself()
    line.time_passes(4)
    assert line.second.write({"result_ack": True}) and line.second.write({"result_ack": False})
    line.the_camera_sees_a_good_part_by_itself()
    assert list(line.plc.awaited) == [0, 1]
    line.teardown()
    assert 0 not in line.plc.awaited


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
