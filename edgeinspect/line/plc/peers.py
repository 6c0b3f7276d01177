"""Decides which of a server's clients drives the handshake. It has no I/O, and its clock is the station's heartbeat."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from edgeinspect.line.plc.handshake import Handshake
from edgeinspect.line.plc.signals import Controls

BEATS_PER_SECOND = 10
_REQUESTS = {
    "trigger": "part_number",
    "result_ack": "result_ack",
    "recipe_request": "recipe_number",
    "coil_start": "coil_number",
}
"""The bits that only the driver may set, each with the control that says what it asks for."""


class Peer(NamedTuple):
    protocol: str
    host: str
    connection: int | None = None
    """Tells apart the programs on this device, which share one address. Any other device is one peer."""

    @property
    def address(self) -> "Peer":
        return self if self.connection is None else Peer(self.protocol, self.host)

    def __str__(self) -> str:
        return f"{self.host} ({self.protocol})"


@dataclass(frozen=True, slots=True)
class WatchOnly:
    """The write comes from a peer that does not drive, and leaves the handshake as it is."""

    reset_faults: bool = False
    refused: bool = False


@dataclass(frozen=True, slots=True)
class Drive:
    """The write comes from the peer that drives the handshake."""

    was_silent: bool = False
    """The peer was away for long enough to have restarted."""
    old_trigger: bool = False
    """A Trigger in this write may have been set before the station could receive it."""


_DRIVE = Drive()


class _Claim(IntEnum):
    """How surely a write comes from the PLC. A stronger claim displaces a driver that has made only weaker ones."""

    NONE = 0
    REQUEST = 1
    RESULT_ACK = 2
    TRIGGER = 3


class Peers:
    """One peer drives. The others may read and reset faults, and take over once the driver has gone.

    Until a peer triggers, the driver is a guess, and any driver can be away for a while. So each peer's controls are
    kept, and put back in the handshake for it. It then finds its own answers, and none of its bits acts twice.
    """

    def __init__(self, handshake: Handshake, timeout_s: float, *, restarted: bool) -> None:
        self.driver: Peer | None = None
        self._handshake = handshake
        self._timeout_beats = timeout_s * BEATS_PER_SECOND
        self._beat = self._last_request_at = self._busy_at = 0
        self._claim = _Claim.NONE
        self._disconnected = self._was_silent = False
        self._last_trigger_from: Peer | None = None
        self._refused_since: dict[tuple[Peer, _Claim], int] = {}
        self._triggers_may_be_old = restarted
        self._written: dict[Peer, dict[str, Any]] = {}
        self._answering: Peer | None = None
        self._trigger_low: set[Peer] = set()
        self._resetting: set[Peer] = set()
        self._watchers: set[Peer] = set()

    @property
    def lost(self) -> bool:
        return self._claim > _Claim.NONE and self._silent_beats > self._timeout_beats

    def beat(self, heartbeat: int) -> None:
        self._beat = max(self._beat, heartbeat)
        if self._handshake.changing_over:
            self._busy_at = self._beat

    def note_request(self, peer: Peer) -> bool:
        """Returns True if the handshake now answers another peer's controls than before."""
        before = self._answering
        if peer == self.driver:
            self._was_silent |= self.lost
            self._last_request_at = self._beat
        if peer == self.driver or self._has_reconnected(peer):
            self._answer(self.driver)
        elif peer in self._written and (self.lost or not (self._claim is _Claim.TRIGGER or self._busy)):
            self._answer(peer)
        return self._answering != before

    def disconnected(self, peer: Peer) -> None:
        """Keeps a local peer's state for its next connection, since some programs reconnect for each request."""
        if peer.connection is None:
            return
        if peer == self.driver:
            self._disconnected = True
            if peer in self._trigger_low:
                self._trigger_low.add(peer.address)
        else:
            self._written.pop(peer, None)
            if peer == self._answering:
                self._answer(self.driver)
            if peer in self._resetting:
                self._resetting.add(peer.address)
        for peers in (self._trigger_low, self._resetting, self._watchers):
            peers.discard(peer)

    def admit(self, peer: Peer, changes: Mapping[str, Any]) -> WatchOnly | Drive:
        """Decides what a write may do. For a write that drives, the handshake is left with that peer's controls."""
        if peer == self.driver and self._claim is _Claim.TRIGGER and not self._disconnected:
            # Almost every write is the PLC's next step, and there is nothing to decide.
            self.note_request(peer)
            self._refused_since.clear()
            return self._drive(peer, changes, self._triggers_may_be_old and not self._wrote_trigger_low(peer))
        takes_over = peer != self.driver and not self._has_reconnected(peer)
        written = self._written_by(peer if takes_over else self.driver)
        resets = bool(changes.get("fault_reset") or {peer, peer.address} & self._resetting)
        asked = _asked_for(changes, self._handshake.controls if resets else None)
        claim = _claim_of(asked, takes_result=self._handshake.has_results and not written.get("result_ack"))
        returns = peer.address == self._last_trigger_from and peer not in self._watchers
        strength = _Claim.TRIGGER if returns else claim
        only_resets = resets and not claim and peer != self.driver and not (returns and peer.connection is None)
        if only_resets or (takes_over and not self._may_take_over(peer, claim, strength)):
            refused = bool(claim and asked & _REQUESTS.keys()) if resets else bool(asked)
            return self._watch(peer, changes, claim if refused else None)
        old_trigger = self._triggers_may_be_old and not self._wrote_trigger_low(peer)
        if takes_over and self._written_by(self.driver).get("trigger"):
            self._triggers_may_be_old = True
            old_trigger = peer not in self._trigger_low
        self.note_request(peer)
        self._was_silent |= takes_over or (peer != self.driver and self._silent_beats >= BEATS_PER_SECOND)
        self._claim = strength if takes_over else max(self._claim, strength)
        is_new = claim and any(changes[name] != written.get(name) for name in asked)
        if is_new:
            self._busy_at = self._beat
        if is_new or takes_over:
            self._refused_since.clear()
        self._make_driver(peer, written)
        return self._drive(peer, changes, old_trigger)

    @property
    def _silent_beats(self) -> int:
        return self._beat - self._last_request_at

    @property
    def _busy(self) -> bool:
        """True while the driver may still be waiting for the answer to its last request."""
        return self._claim > _Claim.NONE and self._beat - self._busy_at <= self._timeout_beats

    def _drive(self, peer: Peer, changes: Mapping[str, Any], old_trigger: bool) -> Drive:
        was_silent, self._was_silent = self._was_silent, False
        self._written[peer].update(changes)
        if self._resetting:
            self._resetting -= {peer, peer.address}
        if changes.get("trigger"):
            self._last_trigger_from = peer.address
        self._note_trigger(peer, changes)
        return Drive(was_silent, old_trigger) if was_silent or old_trigger else _DRIVE

    def _wrote_trigger_low(self, peer: Peer) -> bool:
        return peer in self._trigger_low or peer.address in self._trigger_low

    def _written_by(self, peer: Peer | None) -> dict[str, Any]:
        return self._written.get(peer, {}) if peer else {}

    def _answer(self, peer: Peer | None) -> None:
        if peer != self._answering:
            self._answering = peer
            self._handshake.restore(self._written_by(peer))

    def _make_driver(self, peer: Peer, written: dict[str, Any]) -> None:
        if self.driver and self._disconnected:
            del self._written[self.driver]
        self._written[peer] = written
        self._answer(peer)
        self.driver, self._disconnected, self._last_request_at = peer, False, self._beat
        self._watchers.discard(peer)

    def _has_reconnected(self, peer: Peer) -> bool:
        same_address = self.driver is not None and peer.address == self.driver.address
        return same_address and self._disconnected and peer not in self._watchers

    def _may_take_over(self, peer: Peer, claim: _Claim, strength: _Claim) -> bool:
        if self.driver is None:
            return True
        driver_waits = self._busy and any(self._written_by(self.driver).get(bit) for bit in _REQUESTS)
        if strength > self._claim and (strength is _Claim.TRIGGER or not driver_waits):
            return True
        gone = self.lost and (self._disconnected or self.driver.connection is None)
        # A driver that has never triggered, and now only reads, may be a panel that happened to write first.
        refused_for = self._beat - self._refused_since.get((peer.address, claim), self._beat)
        if refused_for > self._timeout_beats and (gone or (self._claim < _Claim.TRIGGER and not driver_waits)):
            return True
        if claim is _Claim.TRIGGER and peer.host == self.driver.host:
            return self._disconnected or self._silent_beats >= BEATS_PER_SECOND
        return (self.lost and claim is _Claim.TRIGGER) or (gone and claim > _Claim.NONE)

    def _watch(self, peer: Peer, changes: Mapping[str, Any], refused: _Claim | None) -> WatchOnly:
        reset_faults = bool(changes.get("fault_reset")) and peer not in self._resetting
        if refused is not None:
            self._refused_since.setdefault((peer.address, refused), self._beat)
            # It will be written again, and by then its part has moved on.
            self._triggers_may_be_old |= bool(changes.get("trigger"))
        elif changes.get("result_ack") is False:
            # A master that pulses Result ack blindly is not a PLC that is stuck on a refused write.
            self._refused_since.pop((peer.address, _Claim.NONE), None)
        if peer.connection is not None:
            self._watchers.add(peer)
        if changes.get("fault_reset"):
            self._resetting.add(peer)
        elif "fault_reset" in changes:
            self._resetting -= {peer, peer.address}
        written = self._written.setdefault(peer, {})
        written.update({name: value for name, value in changes.items() if value is False})
        if peer == self._answering:
            self._handshake.restore(written)
        self._note_trigger(peer, changes)
        return WatchOnly(reset_faults, refused is not None)

    def _note_trigger(self, peer: Peer, changes: Mapping[str, Any]) -> None:
        if changes.get("trigger"):
            self._trigger_low -= {peer, peer.address}
        elif "trigger" in changes:
            self._trigger_low.add(peer)


def _asked_for(changes: Mapping[str, Any], read: Controls | None) -> set[str]:
    """Returns the controls that a write sets. A peer that resets faults may write back the bits that it has `read`."""
    asked = {name for name, value in changes.items() if value and name != "fault_reset"}
    for bit, number in _REQUESTS.items() if read else ():
        if getattr(read, bit) and changes.get(number) in (None, getattr(read, number)):
            asked.discard(bit)
    return asked


def _claim_of(asked: set[str], *, takes_result: bool) -> _Claim:
    if "trigger" in asked:
        return _Claim.TRIGGER
    if "result_ack" in asked and takes_result:
        return _Claim.RESULT_ACK
    return _Claim.REQUEST if asked - {"result_ack"} else _Claim.NONE
