"""Decides which gates are open, with several parts in flight. It has no I/O, threads or clock."""

import math
from collections import deque
from dataclasses import dataclass

from edgeinspect.config.wires import OutputWires
from edgeinspect.core.verdicts import PartResult, Verdict

MAX_IN_FLIGHT = 4096
MAX_GAP_S = 0.02
"""Between two pulses a line rests for as long as a pulse, up to this, so that a PLC's scan sees both edges."""
AT_THE_VERDICT = ""


@dataclass(frozen=True, slots=True, eq=False)
class _Pulse:
    part: int
    gate: str
    due: float
    """This is in encoder counts if the gate's delay is, and otherwise in seconds."""
    deadline: float


class GateQueue:
    def __init__(self, wires: OutputWires) -> None:
        self._gates = wires.gates
        # Gates with no delay share a lane, so their pulses come one at a time, in the order of the parts.
        self._lanes: dict[str, deque[_Pulse]] = {self._lane(name): deque() for name in self._gates}
        self._lane_free_at = dict.fromkeys(self._lanes, -math.inf)
        self._open_until: dict[str, float] = {}
        # The pulses under way, each with its end, and those that the lines have not yet been set for.
        self._under_way: dict[_Pulse, float] = {}
        self._unconfirmed: list[_Pulse] = []
        self._missed: list[tuple[int, str]] = []

    @property
    def busy(self) -> bool:
        return bool(self._open_until) or any(self._lanes.values())

    @property
    def has_missed(self) -> bool:
        return bool(self._missed)

    def add(self, result: PartResult, now: float) -> None:
        name = self._gate_for(result)
        if name is None:
            return
        gate, lane = self._gates[name], self._lanes[self._lane(name)]
        if len(lane) >= MAX_IN_FLIGHT or (gate.delay_counts and result.encoder_count is None):
            self._missed.append((result.part, name))
        elif gate.delay_counts:
            due: float = (result.encoder_count or 0) + gate.delay_counts
            lane.append(_Pulse(result.part, name, due, due + (gate.tolerance_counts or 0)))
        else:
            due = result.started_at + gate.delay_ms / 1000 if gate.delay_ms else now
            lane.append(_Pulse(result.part, name, due, due + gate.tolerance_ms / 1000))

    def advance(self, now: float, encoder_count: int) -> set[str]:
        """Starts and ends the pulses that are due, and returns the gates that are open now."""
        self._under_way = {pulse: end for pulse, end in self._under_way.items() if now < end}
        for name, until in list(self._open_until.items()):
            if now >= until:
                del self._open_until[name]
                self._lane_free_at[self._lane(name)] = now + min(self._gates[name].pulse_ms / 1000, MAX_GAP_S)
        for lane in self._lanes.values():
            while lane and self._fire_or_miss(lane[0], now, encoder_count):
                lane.popleft()
        return set(self._open_until)

    def confirm(self, now: float, encoder_count: int) -> None:
        """Notes that the lines are set as `advance` last said. A pulse that was set too late has missed its part."""
        for pulse in self._unconfirmed:
            if self._position(pulse, now, encoder_count) > pulse.deadline:
                self._missed.append((pulse.part, pulse.gate))
                self._under_way.pop(pulse, None)
        self._unconfirmed.clear()

    def cut_pulses(self) -> None:
        """Counts the open pulses as missed after the lines have failed. They end at the next `advance`."""
        self._missed += [(pulse.part, pulse.gate) for pulse in self._under_way]
        self._under_way.clear()
        self._unconfirmed.clear()
        self._open_until = dict.fromkeys(self._open_until, -math.inf)

    def give_up(self) -> None:
        """Counts every unfinished pulse as missed, when the lines are no longer driven."""
        self.cut_pulses()
        for lane in self._lanes.values():
            self._missed += [(pulse.part, pulse.gate) for pulse in lane]
            lane.clear()

    def take_missed(self) -> list[tuple[int, str]]:
        """Returns the parts that got no pulse since the last call, each with its gate."""
        missed, self._missed = self._missed, []
        return missed

    def next_time(self, now: float) -> float:
        """Returns the time at which `advance` next has something to do, not counting the encoder."""
        times = [*self._open_until.values()]
        for name, lane in self._lanes.items():
            if lane:
                waits = [self._lane_free_at[name], -math.inf if self._gates[lane[0].gate].delay_counts else lane[0].due]
                times += [time for time in waits if time > now]
        return min(times, default=math.inf)

    def _fire_or_miss(self, pulse: _Pulse, now: float, encoder_count: int) -> bool:
        """Fires the pulse, or counts it as missed. Returns False if it must wait."""
        position = self._position(pulse, now, encoder_count)
        if position > pulse.deadline:
            self._missed.append((pulse.part, pulse.gate))
            return True
        if position < pulse.due or (self._needs_an_edge(pulse.gate) and not self._is_free(self._lane(pulse.gate), now)):
            return False
        self._open_until[pulse.gate] = self._under_way[pulse] = now + self._gates[pulse.gate].pulse_ms / 1000
        self._unconfirmed.append(pulse)
        return True

    def _position(self, pulse: _Pulse, now: float, encoder_count: int) -> float:
        return encoder_count if self._gates[pulse.gate].delay_counts else now

    def _needs_an_edge(self, name: str) -> bool:
        """Returns True if each part needs its own pulse. A delayed reject flap may stay open for two parts in a row."""
        return name == "accept" or not self._gates[name].is_delayed

    def _is_free(self, lane: str, now: float) -> bool:
        return now >= self._lane_free_at[lane] and all(self._lane(name) != lane for name in self._open_until)

    def _lane(self, name: str) -> str:
        return name if self._gates[name].is_delayed else AT_THE_VERDICT

    def _gate_for(self, result: PartResult) -> str | None:
        if result.verdict is Verdict.ACCEPT:
            choices = ["accept"]
        else:
            choices = [f"routes.{result.route}" if result.verdict is Verdict.REWORK else result.verdict.value, "scrap"]
        return next((name for name in choices if name in self._gates), None)
