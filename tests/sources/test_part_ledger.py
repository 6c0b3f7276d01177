from functools import partial

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edgeinspect.config.rules import JudgingSettings
from edgeinspect.core.detections import Detections
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.verdicts import Verdict, View
from edgeinspect.decision.judge import Judge
from edgeinspect.sources.part_ledger import Part, PartLayout, PartLedger
from edgeinspect.sources.streams import StreamCutter

PICTURE = Picture(np.zeros((2, 2), np.uint8), PIXEL_FORMATS["Mono8"])
JUDGE = Judge(JudgingSettings(), {"dent": 0.25}, {})
PERIOD_S, GAP_S, TIMEOUT_S = 1.0, 0.05, 0.3
LATE_S = {"late": GAP_S * 1.9, "very_late": TIMEOUT_S - 0.04}


def frame(part, at, camera="a", fault=None, lost_before=0, taken_at=None):
    picture = None if fault else PICTURE
    return Frame(str(part), at, picture, fault, camera, lost_before=lost_before, camera_time_s=taken_at)


def settle(part):
    for slot in sorted(part.pending_views):
        part.set_view(slot, View(part.views[slot].source, Detections.empty(), camera=part.views[slot].camera), {})


def accepted(part):
    return JUDGE.decide(part.views, part.fault).verdict is Verdict.ACCEPT


def play(ledger, events):
    """Runs (time, action) pairs in order of time, with instant inference, and returns the finished parts."""
    finished = []
    for at, action in [*sorted(events, key=lambda event: event[0]), (1e6, lambda: None)]:
        action()
        for part in ledger.open_parts:
            settle(part)
        finished += ledger.take_finished(at)
    assert not ledger.open_parts
    assert len(finished) == ledger.opened
    return finished


@st.composite
def lines(draw, fates):
    """The cameras, the views from each, and for each part the fate of each of its frames."""
    cameras, views = draw(st.sampled_from(["a", "ab"])), draw(st.integers(1, 3))
    slots = [(camera, view) for view in range(views) for camera in cameras]
    fate = st.sampled_from(["fine"] * 6 + fates)
    return cameras, views, draw(st.lists(st.fixed_dictionaries(dict.fromkeys(slots, fate)), min_size=1, max_size=8))


@settings(max_examples=300)
@given(lines(["lost", "failed", "late", "very late"]), st.sampled_from([0.2, float("inf")]))
def test_software_triggers_give_one_result_each_with_their_own_frames(line, deadline_s):
    cameras, views, script = line
    ledger = PartLedger(PartLayout(dict.fromkeys(cameras, views), timeout_s=TIMEOUT_S, deadline_s=deadline_s))
    events = []
    for number, fates in enumerate(script):
        part = Part(number * PERIOD_S, number, triggered=True)
        events.append((part.started_at, lambda part=part: ledger.trigger(part)))
        for (camera, view), fate in fates.items():
            at = part.started_at + 0.01 * (view + 1) + {"late": 0.5, "very late": PERIOD_S}.get(fate, 0)
            taken = frame(number, at, camera, "failed" if fate == "failed" else None)
            if fate != "lost":
                events.append((at, lambda part=part, taken=taken: ledger.deliver(part, taken)))
    finished = play(ledger, events)
    assert [part.plc_part for part in finished] == list(range(len(script)))
    assert [part.plc_part for part in ledger.take_exposed()] == list(range(len(script)))
    for part, fates in zip(finished, script, strict=True):
        assert {view.source for view in part.views} <= {str(part.plc_part)}
        assert accepted(part) == (set(fates.values()) == {"fine"})


def hardware_events(ledger, script, period_s=PERIOD_S, *, announced=True, stall=(0, 0), clock=None):
    """What the cameras' threads and the line tell the ledger. During `stall`, frames wait in the driver.

    `clock` gives the camera's time at an exposure.
    """
    arrivals = []
    for number, fates in enumerate(script):
        for (camera, view), fate in fates.items():
            taken_at = number * period_s + 0.01 * view
            at = taken_at + 0.01 + LATE_S.get(fate, 0)
            arrivals += [(at, clock and clock(taken_at), number, camera, fate)] * {"missed": 0, "surplus": 2}.get(
                fate, 1
            )
    events, lost, last_at = [], {"a": 0, "b": 0}, {"a": 0, "b": 0}
    for at, taken_at, number, camera, fate in arrivals:
        at = last_at[camera] = max(at, last_at[camera])  # A camera's frames queue up behind a late one.
        if fate == "lost":
            lost[camera] += 1
            continue
        at = stall[1] if stall[0] <= at < stall[1] else at
        taken = frame(number, at, camera, "failed" if fate == "failed" else None, lost[camera], taken_at)
        lost[camera] = 0
        events.append((at, lambda taken=taken: ledger.place(taken)))
    for at in np.arange(0.005, len(script) * period_s + 1, GAP_S):
        if not stall[0] <= at < stall[1]:
            events += [(at, lambda at=at, camera=camera: ledger.note_empty(camera, at)) for camera in "ab"]
    for number in range(len(script) * announced):
        events.append((number * period_s, lambda n=number: ledger.trigger(Part(n * period_s, n, triggered=True))))
    return events


def hardware_ledger(cameras, views, deadline_s=float("inf")):
    gap_s = GAP_S if views * len(cameras) > 1 else 0
    return PartLedger(PartLayout(dict.fromkeys(cameras, views), True, TIMEOUT_S, gap_s, deadline_s))


def single_views(fates, period_s, **options):
    """Plays one view a part, and returns the parts."""
    ledger = hardware_ledger("a", 1)
    return play(ledger, hardware_events(ledger, script_of(*fates.split()), period_s, **options))


def true_clock(at):
    return 5000 + at * 1.0001


def script_of(*parts):
    return [{("a", view): fate for view, fate in enumerate(fates.split())} for fates in parts]


@settings(max_examples=400)
@given(
    lines(["lost", "missed", "failed", "late", "very_late"]),
    st.booleans(),
    st.sampled_from([PERIOD_S, 0.14, 0.06]),
    st.sampled_from([(0, 0), (0, 0.15), (0.1, 0.6), (0, 1.02), (0.9, 3.015)]),
    st.sampled_from([float("inf"), 0.1]),
    st.sampled_from([None, true_clock, lambda at: 8 * at, lambda at: at % 0.4]),
)
@example(("a", 2, script_of("missed late", "fine missed")), False, 0.14, (0, 0), float("inf"), None)
@example(("a", 2, script_of("fine late", "fine lost")), True, 0.14, (0, 0), float("inf"), None)
@example(("a", 2, script_of("lost late", "fine lost")), True, 0.14, (0, 0), float("inf"), None)
def test_with_hardware_triggers_only_a_whole_part_of_its_own_frames_is_accepted(
    line, announced, period_s, stall, deadline_s, clock
):
    cameras, views, script = line
    ledger = hardware_ledger(cameras, views, deadline_s)
    finished = play(ledger, hardware_events(ledger, script, period_s, announced=announced, stall=stall, clock=clock))
    if announced:
        assert [part.plc_part for part in finished] == list(range(len(script)))
    for part in filter(accepted, finished):
        (source,) = {view.source for view in part.views}
        assert len(part.views) == len(cameras) * views
        assert part.plc_part == (int(source) if announced else None)


@settings(max_examples=200)
@given(lines(["lost", "missed", "failed", "surplus"]))
def test_a_missing_or_surplus_view_does_not_shift_later_parts(line):
    cameras, views, script = line
    ledger = hardware_ledger(cameras, views)
    finished = play(ledger, hardware_events(ledger, script))
    # A loss that did not leave its own part short is only noticed at the next part, and puts that in doubt.
    sound, unnoticed_loss = set(), False
    for number, fates in enumerate(script):
        kinds = set(fates.values())
        if kinds == {"fine"} and not unnoticed_loss:
            sound.add(number)
        unnoticed_loss = kinds != {"fine"} and (unnoticed_loss or {"lost", "surplus"} <= kinds)
    assert sound <= {part.plc_part for part in finished if accepted(part)}


def test_a_surplus_view_spoils_its_own_part():
    ledger = hardware_ledger("a", 2)
    first, second = play(ledger, hardware_events(ledger, script_of("fine surplus", "fine fine")))
    assert "more pictures" in first.fault
    assert accepted(second)


def test_views_that_nobody_announced_are_a_part_but_never_accepted():
    ledger = hardware_ledger("a", 2)
    (part,) = play(ledger, hardware_events(ledger, script_of("fine fine"), announced=False))
    assert "nobody announced it" in part.fault


@pytest.mark.parametrize("announced", [False, True])
@pytest.mark.parametrize("period_s", [PERIOD_S, 0.06])
def test_each_gap_in_the_counter_is_one_uninspected_part(announced, period_s):
    parts = single_views("fine lost lost fine fine", period_s, announced=announced)
    assert [accepted(part) for part in parts] == [True, False, False, True, True]


def test_a_picture_that_waited_in_the_driver_past_its_timeout_is_not_the_next_parts():
    parts = single_views("fine fine fine", PERIOD_S, stall=(0, 1.1))
    assert [(part.plc_part, accepted(part)) for part in parts] == [(0, False), (1, False), (2, True)]


def test_a_fast_line_is_in_step_again_once_its_late_pictures_have_come():
    parts = single_views("fine " * 5, 0.06, stall=(0.05, 0.14))
    assert [accepted(part) for part in parts] == [True, False, False, True, True]


@pytest.mark.parametrize("period_s", [0.1, 0.14, 0.25])
@given(lines(["missed", "lost"]))
def test_with_timestamps_a_missed_picture_costs_a_fast_line_only_its_own_part(period_s, line):
    cameras, views, script = line
    script = [dict.fromkeys(script[0], "fine")] * 2 + script
    ledger = hardware_ledger(cameras, views)
    finished = play(ledger, hardware_events(ledger, script, period_s, clock=true_clock))
    assert [accepted(part) for part in finished] == [set(fates.values()) == {"fine"} for fates in script]


def test_a_camera_that_runs_one_part_behind_is_not_taken_for_one_that_missed_a_picture():
    ledger, events = hardware_ledger("a", 1), []
    for number in range(12):
        at = number * 0.06 + (0.01 if number < 4 else 0.07)
        part, taken = Part(number * 0.06, number, triggered=True), frame(number, at, taken_at=true_clock(number * 0.06))
        events += [(part.started_at, partial(ledger.trigger, part)), (at, partial(ledger.place, taken))]
    assert [part.plc_part for part in play(ledger, events) if accepted(part)] == [0, 1, 2, 3]


def test_a_flush_is_due_only_once_the_newest_part_has_surely_been_pictured():
    ledger = hardware_ledger("a", 1)
    for number in range(4):
        ledger.trigger(Part(number * 0.1, number, triggered=True))
        assert ledger.needs_flush("a", number * 0.1 + 0.01) is None
        if number != 1:
            ledger.place(frame(number, number * 0.1 + (0.02 if number else 0.03)))
    assert ledger.needs_flush("a", 0.32) is None
    ledger.note_flushed("a", ledger.needs_flush("a", 0.34))
    ledger.trigger(Part(0.4, 4, triggered=True))
    assert ledger.place(frame(4, 0.42))[0].plc_part == 4


def test_after_a_missed_trigger_a_fast_line_without_timestamps_is_told_what_to_set():
    parts = single_views("fine missed fine fine", 0.06)
    assert [accepted(part) for part in parts] == [True, False, False, False]
    assert "set part.frame_timeout_ms" in parts[3].fault
    assert [accepted(part) for part in single_views("fine missed fine", 2 * TIMEOUT_S)] == [True, False, True]


def test_a_result_that_comes_after_the_deadline_is_not_accepted():
    ledger = PartLedger(PartLayout(deadline_s=0.1))
    slow, quick = ledger.add_whole([frame(0, 0)], 0), ledger.add_whole([frame(1, 0.08)], 0.08)
    settle(quick)
    assert ledger.take_finished(0.09) == []
    assert ledger.next_due() == 0.1
    settle(slow)
    assert [accepted(part) for part in ledger.take_finished(0.11)] == [False, True]


def test_frames_of_a_part_that_missed_its_deadline_start_no_other_part():
    ledger = PartLedger(PartLayout({"a": 3}, True, TIMEOUT_S, GAP_S, deadline_s=0.015))
    events = [(at, lambda at=at: ledger.place(frame(0, at))) for at in (0, 0.02, 0.04)]
    (part,) = play(ledger, [(0, lambda: ledger.trigger(Part(0, triggered=True))), *events])
    assert "deadline" in part.fault


@given(st.lists(st.booleans(), max_size=30), st.integers(1, 4))
def test_a_stream_keeps_its_step_through_lost_frames(lost_flags, views):
    cutter, parts, lost = StreamCutter(views), [], 0
    for number, is_lost in enumerate([*lost_flags, False]):
        if not is_lost:
            parts += cutter.add(frame(number, number, lost_before=lost))
        lost = lost + 1 if is_lost else 0
    parts += cutter.flush()
    assert sum(len(frames) for frames, _ in parts) == len(lost_flags) + 1
    for index, (frames, fault) in enumerate(parts):
        assert {int(each.source) // views for each in frames if each.picture} <= {index}
        assert (fault is None) == (len(frames) == views)


def test_announcements_that_come_after_their_pictures_do_not_take_the_next_parts():
    ledger = hardware_ledger("a", 1)
    events = hardware_events(ledger, script_of(*["fine"] * 5), 0.2, announced=False)
    for number in range(5):
        part = Part(number * 0.2 + 0.03, number, triggered=True)
        events.append((part.started_at, lambda part=part: ledger.trigger(part)))
    announced = [part for part in play(ledger, events) if part.triggered]
    assert [accepted(part) for part in announced] == [False] * 5
    assert "came just before it" in announced[0].fault


def test_a_picture_that_was_fetched_before_the_announcement_is_not_that_parts():
    ledger = hardware_ledger("a", 1)
    ledger.trigger(Part(1, triggered=True))
    (part,) = play(ledger, [(1, lambda: ledger.place(frame("earlier", 0.999)))])
    assert not accepted(part)
