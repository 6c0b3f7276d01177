from collections import deque
from dataclasses import replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from edgeinspect.config.line import HandshakeConfig
from edgeinspect.core.verdicts import Verdict
from edgeinspect.line.plc.handshake import (
    MAX_RESULTS,
    READY_RESULTS,
    ChangeRecipe,
    Handshake,
    SetEncoder,
    StartPart,
)
from edgeinspect.line.plc.register_map import SIGNALS
from edgeinspect.line.plc.signals import VERDICT_CODES, Result, Signals
from tests.line.stand_in import STATUS, result


def handshake(**config):
    machine = Handshake(HandshakeConfig(**config))
    machine.station_changed(STATUS)
    return machine


def write(machine, **changes):
    return machine.write(machine.controls._replace(**changes))


def pulse_trigger(machine, part_number):
    commands = write(machine, trigger=True, part_number=part_number)
    write(machine, trigger=False)
    return commands


class AnyPlcAndStation(RuleBasedStateMachine):
    """The PLC writes any bits at any time, and the station answers at its own pace."""

    def __init__(self):
        super().__init__()
        self.machine = handshake()
        self.station_ready = True
        self.next_part = 1
        self.unexposed, self.unjudged, self.unread, self.changing = deque(), deque(), deque(), deque()

    @rule(trigger=st.booleans(), ack=st.booleans(), recipe=st.booleans())
    def plc_writes(self, trigger, ack, recipe):
        before, shown = self.machine.controls, self.machine.signals().status
        commands = write(
            self.machine, trigger=trigger, result_ack=ack, recipe_request=recipe, part_number=self.next_part
        )
        if ack and not before.result_ack and shown.result_valid:
            self.unread.popleft()
        self.changing += [command.request for command in commands if isinstance(command, ChangeRecipe)]
        parts = [command for command in commands if isinstance(command, StartPart)]
        assert [part.part_number for part in parts] == ([self.next_part] if trigger and not before.trigger else [])
        for part in parts:
            taken = self.station_ready and part.refusal is None
            assert not (taken and self.changing), "the old recipe would judge the new kind of part"
            assert taken or not shown.ready or self.changing, "Ready promised to take it"
            self.machine.trigger_answered(taken)
            assert self.machine.signals().status.missed_trigger != taken
            self.unexposed.append((part.part_number, taken))
            self.next_part += 1

    @rule(count=st.integers(1, 12))
    def plc_triggers_a_burst(self, count):
        controls = self.machine.controls
        for level in (False, True) * count:
            self.plc_writes(level, controls.result_ack, controls.recipe_request)

    @rule()
    def plc_repeats_its_last_write(self):
        before = self.machine.signals()
        assert self.machine.write(self.machine.controls) == []
        assert self.machine.signals() == before

    @precondition(lambda self: self.unexposed)
    @rule(count=st.integers(1, 12))
    def station_exposes(self, count):
        for _ in range(min(count, len(self.unexposed))):
            self.unjudged.append(self.unexposed.popleft())
            self.machine.exposed(self.unjudged[-1][0])

    @precondition(lambda self: self.unjudged)
    @rule(verdicts=st.lists(st.sampled_from(Verdict), min_size=1, max_size=12))
    def station_judges(self, verdicts):
        for verdict in verdicts[: len(self.unjudged)]:
            part, taken = self.unjudged.popleft()
            self.give(verdict if taken else Verdict.UNINSPECTED, part)

    @rule(verdict=st.sampled_from(Verdict))
    def camera_sees_a_part_by_itself(self, verdict):
        self.machine.exposed(None)
        self.give(verdict, None)

    @precondition(lambda self: self.changing)
    @rule(succeeded=st.booleans())
    def station_ends_a_change_over(self, succeeded):
        self.machine.recipe_answered(self.changing.popleft(), succeeded)

    @rule(ready=st.booleans())
    def station_changes_state(self, ready):
        self.station_ready = ready
        self.machine.station_changed(replace(STATUS, state="ready" if ready else "faulted"))

    def give(self, verdict, part):
        kept = self.machine.judged(result(verdict, plc_part=part))
        assert kept == (len(self.unread) < MAX_RESULTS)
        if kept:
            self.unread.append((part or 0, VERDICT_CODES[verdict]))

    @invariant()
    def the_oldest_unread_result_is_shown_or_all_is_zero(self):
        status, shown = self.machine.signals()
        assert status.result_valid == (bool(self.unread) and not self.machine.controls.result_ack)
        assert shown[:2] == self.unread[0] if status.result_valid else shown == Result()
        assert status.results_waiting == len(self.unread)

    @invariant()
    def ready_means_room_and_health(self):
        room = len(self.unread) + len(self.unjudged) + len(self.unexposed) < READY_RESULTS
        assert self.machine.signals().status.ready == (self.station_ready and room and not self.changing)

    @invariant()
    def answers_follow_their_requests(self):
        status, controls = self.machine.signals().status, self.machine.controls
        assert status.trigger_ack == controls.trigger
        assert status.exposure_done == (self.next_part > 1 and not self.unexposed)
        assert status.recipe_done + status.recipe_failed == (controls.recipe_request and not self.changing)


TestAnyPlcAndStation = AnyPlcAndStation.TestCase
TestAnyPlcAndStation.settings = settings(max_examples=40, stateful_step_count=50)


def test_a_fresh_device_shows_zero_and_zero_is_no_verdict():
    assert Handshake(HandshakeConfig()).signals() == Signals()
    assert not any(SIGNALS.encode(Signals().by_name()))
    assert 0 not in VERDICT_CODES.values()


def test_a_result_carries_its_route_and_recipe():
    machine = handshake()
    machine.judged(result("rework", 2**32 + 5, plc_part=9, route="plane"))
    assert machine.signals().result == Result(9, 2, 2, 1, 0xA1B2C3D4, 5)


def test_an_overrun_keeps_the_older_results():
    machine = handshake()
    kept = [machine.judged(result("scrap", part)) for part in range(1, MAX_RESULTS + 2)]
    assert kept == [True] * MAX_RESULTS + [False]
    assert machine.signals().result.result_station_part == 1


@pytest.mark.parametrize(
    ("last", "now", "lost"),
    [(7, 8, []), (7, 10, [8, 9]), (2**32 - 2, 1, [2**32 - 1, 0]), (7, 7, []), (5000, 1, []), (7, 900, [])],
)
def test_the_plcs_own_count_is_reconciled(last, now, lost):
    machine = handshake(consecutive_parts=True)
    pulse_trigger(machine, last)
    *skipped, part = pulse_trigger(machine, now)
    assert [command.part_number for command in skipped] == lost
    assert all(command.refusal for command in skipped)
    assert part == StartPart(now)


def test_part_numbers_may_be_serials():
    machine = handshake()
    pulse_trigger(machine, 7)
    assert pulse_trigger(machine, 10) == [StartPart(10)]


def test_without_acknowledgement_the_newest_result_is_shown_until_the_next_trigger():
    machine = handshake(result_ack=False)
    assert all(machine.judged(result("accept", part)) for part in range(1, 101))
    assert machine.signals().status.ready
    assert machine.signals().result.result_station_part == 100
    pulse_trigger(machine, 1)
    assert machine.signals().result == Result()


def test_the_encoder_count_goes_on_where_its_register_wraps():
    machine = handshake()
    counts = [write(machine, encoder_count=count % 2**32) for count in (2**30, 2**31 + 5, 2**32 - 1, 2**32 + 3)]
    assert counts[-1] == [SetEncoder(2**32 + 3)]
