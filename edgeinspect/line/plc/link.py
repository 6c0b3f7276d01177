"""Joins the handshake to a station, and lets any thread read and write it."""

import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from edgeinspect.config.line import HandshakeConfig
from edgeinspect.core.changes import PLC
from edgeinspect.core.status import Fault, Listener, StationControl, StationStatus
from edgeinspect.core.verdicts import PartResult, RecipeInfo
from edgeinspect.line.plc.handshake import (
    MAX_RESULTS,
    OVERRUN,
    ChangeRecipe,
    Command,
    Handshake,
    ResetFaults,
    SetEncoder,
    StartCoil,
    StartPart,
)
from edgeinspect.line.plc.peers import Drive, Peer, Peers
from edgeinspect.line.plc.results import values_left_out
from edgeinspect.line.plc.signals import MAX_NUMBERS, MAX_TEXTS, Controls, Signals

log = logging.getLogger(__name__)

OVERRUN_FAULT = Fault(
    OVERRUN,
    f"{MAX_RESULTS} results were waiting for the PLC, and the next was lost.",
    "Have the PLC acknowledge each result, then reset. If it only watches, set line.handshake.result_ack to false.",
    latched=True,
)
PLC_LOST = "plc_lost"
ONLY_PEER = Peer("direct", "this process")


class PlcLink(Listener):
    """Servers read the signals from here when asked, so a result is readable as soon as `on_result` returns."""

    drives_line = True

    def __init__(self, config: HandshakeConfig) -> None:
        self._handshake = Handshake(config)
        self._config = config
        self._reported_lost = False
        self._awaits_zero: str | None = None
        """The peer that may still wait for the result of its part 0."""
        self._recipe: RecipeInfo | None = None
        self._watchers: list[Callable[[], None]] = []
        # The station calls in while it holds its own locks, so `_state` is never held while calling the station.
        self._state = threading.Lock()
        self._one_write = threading.Lock()

    def watch(self, changed: Callable[[], None]) -> None:
        """Calls `changed`, on any thread, whenever the signals may have changed. It must not block."""
        self._watchers.append(changed)

    def read(self) -> tuple[Controls, Signals]:
        with self._state:
            return self._handshake.controls, self._handshake.signals()

    @property
    def controls(self) -> Controls:
        return self._handshake.controls

    @property
    def driver(self) -> Peer | None:
        return self._peers.driver

    def note_request(self, peer: Peer) -> None:
        with self._state:
            changed = self._peers.note_request(peer) | self._guard_part_zero(peer)
        if changed:
            self._tell_watchers()

    def disconnected(self, peer: Peer) -> None:
        with self._state:
            self._peers.disconnected(peer)
        self._tell_watchers()

    def write(
        self, changes: Mapping[str, Any], peer: Peer = ONLY_PEER, *, waited_s: float = 0, old_trigger: bool = False
    ) -> bool:
        """Sets some of the Controls at one instant. Returns False if it is refused, because another peer drives.

        `changes` holds all that was written, changed or not. `waited_s` is how long ago it may have arrived.
        `old_trigger` means that nobody knows how long ago.
        """
        with self._one_write:
            with self._state:
                if self._awaits_zero:
                    self._guard_part_zero(peer)
                access = self._peers.admit(peer, changes)
                if isinstance(access, Drive):
                    commands = self._drive(peer, changes, replace(access, old_trigger=True) if old_trigger else access)
                else:
                    commands = [ResetFaults()] if access.reset_faults else []
            for command in commands:
                taken = self._execute(command, waited_s)
            if commands and isinstance(commands[-1], StartPart):
                if commands[-1].part_number == 0:
                    self._station.save_part_zero_peer(str(peer))
                with self._state:
                    self._handshake.trigger_answered(taken)
        self._tell_watchers()
        if isinstance(access, Drive) or not access.refused:
            return True
        _warn_once(str(peer), str(self.driver))
        return False

    def start(self, station: StationControl) -> None:
        self._station = station
        status = station.status()
        self._peers = Peers(self._handshake, self._config.timeout_s, restarted=status.restarted)
        self._awaits_zero = status.part_zero_peer
        self.on_status(status)

    def on_status(self, status: StationStatus) -> None:
        with self._state:
            self._handshake.station_changed(status)
            self._peers.beat(status.heartbeat)
            if lost := self._peers.lost:
                # Only its timing says which part an unnumbered result is for, and the PLC has missed that.
                self._handshake.invalidate(0)
        self._tell_watchers()
        if status.recipe is not self._recipe:
            self._recipe = status.recipe
            if names := values_left_out(status.recipe):
                message = "The PLC gets the first %d numbers and %d texts of a recipe, so it does not get: %s."
                log.warning(message, MAX_NUMBERS, MAX_TEXTS, ", ".join(names))
        if lost != self._reported_lost:
            self._reported_lost = lost
            if lost:
                message = f"The PLC at {self.driver} has been silent for {self._config.timeout_s:g} s."
                self._station.raise_fault(Fault(PLC_LOST, message, "Check its power and cable.", stops_line=False))
            else:
                self._station.clear_fault(PLC_LOST)

    def on_exposed(self, plc_part: int | None) -> None:
        with self._state:
            self._handshake.exposed(plc_part)
        self._tell_watchers()

    def on_result(self, result: PartResult) -> None:
        with self._state:
            kept = self._handshake.judged(result)
        self._tell_watchers()
        if not kept:
            self._station.raise_fault(OVERRUN_FAULT)

    def _guard_part_zero(self, peer: Peer) -> bool:
        """Returns True if this peer may await a part 0 whose result a restart or another peer has taken away."""
        if self._awaits_zero is None or self._handshake.zero_awaited or str(peer) != self._awaits_zero:
            return False
        self._handshake.await_zero()
        if not self._config.result_ack:
            self._awaits_zero = None
        return True

    def _drive(self, peer: Peer, changes: Mapping[str, Any], access: Drive) -> list[Command]:
        handshake = self._handshake
        # A PLC that has restarted, and triggers without clearing its bits, looks like one that repeats its last write.
        if access.was_silent and handshake.controls.trigger and changes.get("trigger"):
            handshake.invalidate(handshake.controls.part_number)
        whole = len(changes) == len(Controls._fields)
        controls = Controls(**changes) if whole else handshake.controls._replace(**changes)
        commands = handshake.write(controls, old_trigger=access.old_trigger)
        if commands and isinstance(commands[-1], StartPart) and commands[-1].part_number == 0:
            self._awaits_zero = str(peer) if self._config.result_ack else None
        elif self._awaits_zero and not handshake.zero_awaited and str(peer) == self._awaits_zero:
            self._awaits_zero = None
        return commands

    def _execute(self, command: Command, waited_s: float) -> bool:
        match command:
            case StartPart(part_number, refusal, serial, expected_text):
                return self._station.trigger(
                    part_number, refusal=refusal, waited_s=waited_s, serial=serial, expected_text=expected_text
                )
            case ChangeRecipe(number, request):
                answer = self._station.request_recipe(number, required=True, by=PLC)
                answer.add_done_callback(partial(self._recipe_answered, request))
            case ResetFaults():
                self._station.reset_faults(by=PLC)
            case SetEncoder(count):
                self._station.set_encoder_count(count)
            case StartCoil(number):
                self._station.start_coil(str(number), by=PLC)
        return True

    def _recipe_answered(self, request: int, answer: Future[RecipeInfo]) -> None:
        # Recipe done must never be read beside the old recipe's number.
        status = self._station.status()
        with self._state:
            self._handshake.station_changed(status)
            self._handshake.recipe_answered(request, not answer.cancelled() and answer.exception() is None)
        self._tell_watchers()

    def _tell_watchers(self) -> None:
        for changed in self._watchers:
            changed()


@lru_cache(maxsize=256)
def _warn_once(peer: str, driver: str) -> None:
    log.warning("A write from %s was refused, since another client, at %s, drives the handshake.", peer, driver)
