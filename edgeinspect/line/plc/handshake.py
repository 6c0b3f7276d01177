"""The handshake with the PLC, as a state machine with no I/O, threads or clock."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from edgeinspect.config.line import HandshakeConfig
from edgeinspect.core.status import StationStatus
from edgeinspect.core.verdicts import PartResult
from edgeinspect.line.plc.results import invalidated, plc_result, short_checksum
from edgeinspect.line.plc.signals import (
    FAULT_NUMBERS,
    OTHER_FAULT,
    UINT16,
    UINT32,
    Controls,
    Result,
    Signals,
    Status,
    kind,
)

READY_RESULTS = 16
"""Ready falls when this many results are waiting or on their way."""
MAX_RESULTS = 64
"""This many results can wait. The room above READY_RESULTS is for parts that arrive while Ready is low."""
MAX_LOST_TRIGGERS = 16
"""A longer jump in the PLC's part number is a new count, not a run of lost triggers."""
OVERRUN = "result_overrun"
OLD_TRIGGER = "its Trigger was set before the station could receive it, so the part may have moved on"
_NO_RESULT = Result()
_NO_BITS: dict[str, Any] = {name: False for name in Controls._fields if kind(name) == "bit"}


@dataclass(frozen=True, slots=True)
class StartPart:
    part_number: int
    refusal: str | None = None
    serial: str | None = None
    expected_text: str | None = None


@dataclass(frozen=True, slots=True)
class ChangeRecipe:
    number: int
    request: int


@dataclass(frozen=True, slots=True)
class ResetFaults:
    pass


@dataclass(frozen=True, slots=True)
class SetEncoder:
    count: int


@dataclass(frozen=True, slots=True)
class StartCoil:
    number: int


Command = StartPart | ChangeRecipe | ResetFaults | SetEncoder | StartCoil


@dataclass(slots=True)
class _PendingPart:
    part_number: int
    invalid: bool = False


class Handshake:
    """Each method takes one event. `write` returns the commands that the station must execute."""

    def __init__(self, config: HandshakeConfig) -> None:
        self.controls = Controls()
        self.zero_awaited = False
        """True from a trigger numbered 0, or from `await_zero`, until a result under 0 has been taken."""
        self._config = config
        self._station: Status | None = None
        self._results: deque[Result] = deque()
        self._awaiting_exposure: list[int] = []
        self._awaiting_verdict: list[_PendingPart] = []
        self._last_part: int | None = None
        self._trigger_ack = False
        self._missed_trigger = False
        self._recipe_requests = 0
        self._recipes_changing = 0
        self._recipe_succeeded: bool | None = None
        self._requested_recipe = 0
        self._request_overtaken = False
        self._encoder_count = 0

    @property
    def has_results(self) -> bool:
        return bool(self._results)

    @property
    def changing_over(self) -> bool:
        return bool(self._recipes_changing)

    def write(self, controls: Controls, *, old_trigger: bool = False) -> list[Command]:
        """Takes new controls. With `old_trigger`, the time of Trigger is unknown, so its part gets no picture."""
        before, self.controls = self.controls, controls
        commands: list[Command] = []
        if controls.result_ack and not before.result_ack and self._results:
            self.zero_awaited &= self._results.popleft().result_part_number != 0
        if controls.fault_reset and not before.fault_reset:
            commands.append(ResetFaults())
        if controls.encoder_count != before.encoder_count:
            # The register wraps round; the station's count does not.
            self._encoder_count += (controls.encoder_count - before.encoder_count + UINT32 // 2) % UINT32 - UINT32 // 2
            commands.append(SetEncoder(self._encoder_count))
        if controls.coil_start and not before.coil_start:
            commands.append(StartCoil(controls.coil_number))
        # A request goes before a trigger in the same write, so that the old recipe never judges the new kind of part.
        if controls.recipe_request and not before.recipe_request:
            self._recipe_requests += 1
            self._recipes_changing += 1
            self._requested_recipe = controls.recipe_number
            self._recipe_succeeded, self._request_overtaken = None, False
            commands.append(ChangeRecipe(controls.recipe_number, self._recipe_requests))
        if controls.trigger != before.trigger:
            self._trigger_ack = False
            if controls.trigger:
                commands += self._start_parts(controls.part_number, OLD_TRIGGER if old_trigger else self._refusal())
        return commands

    def restore(self, written: Mapping[str, Any]) -> None:
        """Puts back the controls that a peer has written, in place of another's. They have acted, so nothing starts."""
        values: dict[str, Any] = {**_NO_BITS, **written, "encoder_count": self.controls.encoder_count}
        self.controls = self.controls._replace(**values)
        self._trigger_ack = self.controls.trigger
        self._request_overtaken = self.controls.recipe_number != self._requested_recipe

    def await_zero(self) -> None:
        """Notes that a PLC may await a part 0 whose result is gone, so that no other result is taken for it."""
        self.zero_awaited = True
        self.invalidate(0)

    def invalidate(self, part_number: int) -> None:
        """Makes the results under this number uninspected, since the PLC may take them for another part's."""
        self._results = deque(
            invalidated(result) if result.result_part_number == part_number else result for result in self._results
        )
        for part in self._awaiting_verdict:
            part.invalid |= part.part_number == part_number

    def trigger_answered(self, taken: bool) -> None:
        """Takes the station's answer to the last StartPart of a write."""
        self._trigger_ack = self.controls.trigger
        self._missed_trigger = not taken

    def recipe_answered(self, request: int, succeeded: bool) -> None:
        self._recipes_changing -= 1
        if request == self._recipe_requests:
            self._recipe_succeeded = succeeded

    def station_changed(self, status: StationStatus) -> None:
        faults = [FAULT_NUMBERS.get(fault.code, OTHER_FAULT) for fault in status.faults if fault.stops_line]
        self._station = Status(
            ready=status.ready,
            fault=bool(faults),
            warning=any(not fault.stops_line for fault in status.faults),
            overrun=any(fault.code == OVERRUN for fault in status.faults),
            simulated=status.simulated,
            heartbeat=status.heartbeat % UINT16,
            recipe=status.recipe.number,
            checksum=short_checksum(status.recipe),
            fault_number=min(faults, default=0),
        )

    def exposed(self, part_number: int | None) -> None:
        if part_number in self._awaiting_exposure:
            self._awaiting_exposure.remove(part_number)

    def judged(self, result: PartResult) -> bool:
        """Queues a result. Returns False if the queue is full, and the result is lost."""
        part = next((part for part in self._awaiting_verdict if part.part_number == result.plc_part), None)
        if part:
            self._awaiting_verdict.remove(part)
        invalid = part.invalid if part else self._looks_like_part_zero(result)
        if not self._config.result_ack:
            self._results.clear()
            self.zero_awaited &= bool(result.plc_part)
        if len(self._results) >= MAX_RESULTS:
            return False
        self._results.append(invalidated(plc_result(result)) if invalid else plc_result(result))
        return True

    def signals(self) -> Signals:
        station = self._station
        if station is None:
            return Signals()
        # The next result stays hidden until the acknowledgement of the last has fallen.
        result_valid = bool(self._results) and not self.controls.result_ack
        answered = self.controls.recipe_request and self._recipe_succeeded is not None
        succeeded = bool(self._recipe_succeeded) and not self._request_overtaken
        # They go by position, in Status's order, since keywords would double the time that this takes.
        status = Status(
            station.ready and self._refusal() is None,
            self._trigger_ack,
            self._last_part is not None and not self._awaiting_exposure,
            self._missed_trigger,
            result_valid,
            answered and succeeded,
            answered and not succeeded,
            station.fault,
            station.warning,
            station.overrun,
            station.simulated,
            station.heartbeat,
            station.recipe,
            station.checksum,
            len(self._results),
            station.fault_number,
        )
        return Signals(status, self._results[0] if result_valid else _NO_RESULT)

    def _looks_like_part_zero(self, result: PartResult) -> bool:
        """A result that no trigger asked for is shown under 0, which a PLC may also use as a part's number."""
        zero_in_use = self._last_part == 0 or any(part.part_number == 0 for part in self._awaiting_verdict)
        return result.plc_part is None and (zero_in_use or self.zero_awaited)

    def _refusal(self) -> str | None:
        if self._recipes_changing:
            return "triggered during a change-over"
        if len(self._results) + len(self._awaiting_verdict) >= READY_RESULTS:
            return f"triggered while {READY_RESULTS} results were not yet acknowledged"
        return None

    def _start_parts(self, part_number: int, refusal: str | None) -> list[StartPart]:
        parts = [
            StartPart(lost, "the PLC counted this part, but its trigger never came")
            for lost in self._lost_before(part_number)
        ]
        parts.append(StartPart(part_number, refusal, _text(self.controls.serial), _text(self.controls.expected_text)))
        self.invalidate(part_number)
        self._last_part = part_number
        self.zero_awaited |= part_number == 0
        self._awaiting_exposure += [part.part_number for part in parts]
        self._awaiting_verdict += [_PendingPart(part.part_number) for part in parts]
        if not self._config.result_ack:
            self._results.clear()
        return parts

    def _lost_before(self, part_number: int) -> list[int]:
        if not self._config.consecutive_parts or self._last_part is None:
            return []
        lost = (part_number - self._last_part - 1) % UINT32
        return [(self._last_part + 1 + step) % UINT32 for step in range(lost if lost <= MAX_LOST_TRIGGERS else 0)]


def _text(data: bytes) -> str | None:
    """A text ends at its first zero byte. Bytes that are not UTF-8 are kept as escapes, so no two texts merge."""
    return data.partition(b"\0")[0].decode(errors="backslashreplace") or None
