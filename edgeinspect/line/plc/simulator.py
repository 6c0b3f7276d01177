"""Plays the PLC: a scan cycle that triggers parts, collects their results and checks each one's number."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.verdicts import Verdict
from edgeinspect.line.plc.signals import VERDICT_CODES, Controls, Result, Signals, Status

REPLY_TIMEOUT_S = 3.0
RECONNECT_S = 0.1
RESET_PAUSE_S = 0.005
VERDICTS = {code: verdict for verdict, code in VERDICT_CODES.items()}


class Connection(Protocol):
    """The PLC's side of a link. It connects when first used. On any failure it closes and raises ConnectionError."""

    name: str

    def read(self) -> Signals: ...

    def write(self, controls: Controls) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Plan:
    parts: int
    rate_hz: float = math.inf
    scan_ms: float = 1.0
    timeout_s: float = 30.0
    """How long to wait for Ready, for each result, and for a lost connection to return."""
    wait_for_ready: bool = True
    recipes: Sequence[int] = ()
    change_every: int = 100
    drop_every: int | None = None
    reset_faults: bool = False


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one trigger, or of one result that no trigger asked for."""

    part: int
    verdict: Verdict | None = None
    latency_ms: float | None = None
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class _PendingTrigger:
    triggered_at: float
    recipe: int
    missed: bool = False


class SimulatedPlc:
    def __init__(
        self, connection: Connection, plan: Plan, place_part: Callable[[int], None] = lambda part: None
    ) -> None:
        """`place_part` is called before each trigger, once the last part has been exposed."""
        self.triggers = 0
        self.missed_triggers = 0
        self.change_overs = 0
        self.reconnections = 0
        self.left_over_results = 0
        self._connection = connection
        self._plan = plan
        self._place_part = place_part
        self._controls = Controls()
        self._written: Controls | None = None
        self._awaited: dict[int, _PendingTrigger] = {}
        self._next_trigger_at = -math.inf
        self._dropped_at = 0

    def run(self) -> Iterator[Outcome]:
        try:
            self._clear_old_results()
            self._progress_at = time.perf_counter()
            while (
                self.triggers < self._plan.parts or self._awaited or self._controls.trigger or self._controls.result_ack
            ):
                status, result = self._scan()
                self._follow_trigger(status)
                yield from self._collect(status, result)
                self._next_step(status)
                self._reset_if_faulted(status)
        finally:
            # A bit left high would hide the real PLC's first edge.
            with suppress(ConnectionError):
                if self._written:
                    self._connection.write(Controls())
            self._connection.close()

    def _clear_old_results(self) -> None:
        """Discards the waiting results, as a PLC does when it starts, since it no longer tracks their parts."""
        status = self._scan(retry=False).status
        give_up_at = time.perf_counter() + self._plan.timeout_s
        while status.results_waiting or self._controls.result_ack:
            if time.perf_counter() > give_up_at:
                raise EdgeInspectError("Results keep coming without a trigger. Set the camera's trigger to software.")
            self.left_over_results += status.result_valid
            self._controls = Controls(result_ack=status.result_valid)
            status = self._scan().status

    def _scan(self, retry: bool = True) -> Signals:
        """Writes the controls and reads the signals. Writing the same levels again, after a failure, does no harm."""
        give_up_at = time.perf_counter() + self._plan.timeout_s * retry
        while True:
            try:
                if self._controls == self._written:
                    time.sleep(self._plan.scan_ms / 1000)
                else:
                    self._connection.write(self._controls)
                    self._written = self._controls
                self._drop_if_due()
                return self._connection.read()
            except ConnectionError as error:
                if time.perf_counter() >= give_up_at:
                    raise EdgeInspectError(
                        f"No answer from {self._connection.name}: {error}. "
                        "Is the station running, with this peer allowed and no other PLC driving it?"
                    ) from error
                self.reconnections += self._written is not None
                self._written = None
                time.sleep(RECONNECT_S)

    def _drop_if_due(self) -> None:
        if self._plan.drop_every and self.triggers >= self._dropped_at + self._plan.drop_every:
            self._dropped_at = self.triggers
            self._connection.close()
            raise ConnectionError("dropped on purpose")

    def _follow_trigger(self, status: Status) -> None:
        if self._controls.trigger and status.trigger_ack:
            self._controls = self._controls._replace(trigger=False)
            self.missed_triggers += status.missed_trigger
            part = self._controls.part_number
            if status.missed_trigger and part in self._awaited:
                self._awaited[part] = _PendingTrigger(self._awaited[part].triggered_at, status.recipe, missed=True)

    def _collect(self, status: Status, result: Result) -> Iterator[Outcome]:
        now = time.perf_counter()
        if status.result_valid:
            self._progress_at = now
            yield self._check(result, now)
        self._controls = self._controls._replace(result_ack=status.result_valid)
        for part, awaited in list(self._awaited.items()):
            if now - awaited.triggered_at > self._plan.timeout_s:
                del self._awaited[part]
                self._progress_at = now
                self._controls = self._controls._replace(trigger=False)
                yield Outcome(part, problem=f"no result within {self._plan.timeout_s:g} s")

    def _check(self, result: Result, now: float) -> Outcome:
        part, verdict = result.result_part_number, VERDICTS.get(result.verdict)
        oldest = next(iter(self._awaited), None)
        awaited = self._awaited.pop(part, None)
        if awaited is None:
            return Outcome(part, problem="a result that no trigger was waiting for")
        problem = None
        if verdict is None:
            problem = f"{result.verdict} is not a verdict"
        elif part != oldest:
            problem = f"its result came before that of part {oldest}"
        elif verdict is not Verdict.UNINSPECTED and awaited.missed:
            problem = f"{verdict} after a missed trigger"
        elif verdict is not Verdict.UNINSPECTED and result.result_recipe != awaited.recipe:
            problem = f"judged by recipe {result.result_recipe}, not {awaited.recipe}"
        return Outcome(part, verdict, (now - awaited.triggered_at) * 1000, problem)

    def _next_step(self, status: Status) -> None:
        now, plan = time.perf_counter(), self._plan
        if now - max(self._progress_at, self._next_trigger_at) > plan.timeout_s and not self._awaited:
            cause = "reports a fault" if status.fault else "is not Ready"
            raise EdgeInspectError(
                f"The station {cause} after {plan.timeout_s:g} s. See its log, or run `edgeinspect doctor`."
            )
        last_part_in_place = (
            status.trigger_ack or self._controls.trigger or (self._awaited and not status.exposure_done)
        )
        if self._controls.recipe_request:
            self._follow_change_over(status)
        elif self.triggers >= plan.parts or last_part_in_place:
            return
        elif plan.recipes and self.triggers >= self.change_overs * plan.change_every:
            if status.ready and not (status.recipe_done or status.recipe_failed):
                number = plan.recipes[self.change_overs % len(plan.recipes)]
                self._controls = self._controls._replace(recipe_request=True, recipe_number=number)
        elif now >= self._next_trigger_at and (status.ready or not plan.wait_for_ready):
            self._trigger(status.recipe)

    def _reset_if_faulted(self, status: Status) -> None:
        pulse = self._plan.reset_faults and status.fault and not self._controls.fault_reset
        self._controls = self._controls._replace(fault_reset=pulse)
        if pulse:
            time.sleep(RESET_PAUSE_S)

    def _follow_change_over(self, status: Status) -> None:
        if status.recipe_failed:
            raise EdgeInspectError(f"The station refused recipe {self._controls.recipe_number}. Its log says why.")
        if status.recipe_done:
            self.change_overs += 1
            self._progress_at = time.perf_counter()
            self._controls = self._controls._replace(recipe_request=False)

    def _trigger(self, recipe: int) -> None:
        part = self.triggers + 1
        self._place_part(part)
        now = self._progress_at = time.perf_counter()
        # The pace holds on average, but a wait is not made up for with a burst.
        self._next_trigger_at = max(self._next_trigger_at + 1 / self._plan.rate_hz, now + 0.5 / self._plan.rate_hz)
        self._awaited[part] = _PendingTrigger(now, recipe)
        self._controls = self._controls._replace(trigger=True, part_number=part)
        self.triggers += 1
