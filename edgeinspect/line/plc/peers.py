"""Decides which of a server's clients drives the handshake. It has no I/O, and its clock is the station's heartbeat."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from edgeinspect.line.plc.signals import Controls

BEATS_PER_SECOND = 10


@dataclass(frozen=True, slots=True)
class Peer:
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

    takes_over: bool = False
    """The control bits that are set now were set by another peer."""
    was_silent: bool = False
    """The peer was silent for long enough to have restarted."""
    old_trigger: bool = False
    """A Trigger in this write may have been set before the station could receive it."""


class _Claim(IntEnum):
    """How surely a write comes from the PLC. A stronger claim displaces a driver that has made only weaker ones."""

    NONE = 0
    REQUEST = 1
    RESULT_ACK = 2
    TRIGGER = 3


class Peers:
    """One peer drives. The others may read and reset faults, and take over once the driver has gone."""

    def __init__(self, timeout_s: float, *, restarted: bool) -> None:
        self.driver: Peer | None = None
        self._timeout_beats = timeout_s * BEATS_PER_SECOND
        self._beat = self._last_request_at = 0
        self._claim = _Claim.NONE
        self._disconnected = self._was_silent = False
        self._last_trigger_from: Peer | None = None
        self._refused_since: dict[Peer, int] = {}
        self._triggers_may_be_old = restarted
        self._trigger_low: set[Peer] = set()
        self._resetting: set[Peer] = set()
        self._watchers: set[Peer] = set()

    @property
    def lost(self) -> bool:
        return self._claim > _Claim.NONE and self._silent_beats > self._timeout_beats

    def beat(self, heartbeat: int) -> None:
        self._beat = max(self._beat, heartbeat)

    def note_request(self, peer: Peer) -> None:
        if peer == self.driver:
            self._was_silent |= self.lost
            self._last_request_at = self._beat

    def disconnected(self, peer: Peer) -> None:
        """Keeps a local peer's state for its next connection, since some programs reconnect for each request."""
        if peer.connection is None:
            return
        if peer == self.driver:
            self._disconnected = True
            if peer in self._trigger_low:
                self._trigger_low.add(peer.address)
        elif peer in self._resetting:
            self._resetting.add(peer.address)
        for peers in (self._trigger_low, self._resetting, self._watchers):
            peers.discard(peer)

    def admit(
        self, peer: Peer, changes: Mapping[str, Any], controls: Controls, *, result_valid: bool
    ) -> WatchOnly | Drive:
        """Decides what a write may do. `controls` are the values before the write."""
        own = {peer, peer.address}
        old_trigger = self._triggers_may_be_old and not own & self._trigger_low
        resets = bool(changes.get("fault_reset") or own & self._resetting)
        claim = _claim_of(changes, controls, result_valid=result_valid, resets=resets)
        returns = peer.address == self._last_trigger_from and peer not in self._watchers
        if resets and not claim and peer != self.driver and not (returns and peer.connection is None):
            return self._watch(peer, changes, refused=False)
        takes_over = peer != self.driver and not self._has_reconnected(peer)
        strength = _Claim.TRIGGER if returns else claim
        if takes_over and not self._may_take_over(peer, claim, strength):
            return self._watch(peer, changes, refused=not resets and any(changes.values()))
        self._was_silent |= peer != self.driver and self._silent_beats >= BEATS_PER_SECOND
        if takes_over and controls.trigger:
            self._triggers_may_be_old = True
            old_trigger = peer not in self._trigger_low
        self.note_request(peer)
        was_silent, self._was_silent = self._was_silent, False
        self._claim = strength if takes_over else max(self._claim, strength)
        self.driver, self._disconnected, self._last_request_at = peer, False, self._beat
        if claim or takes_over:
            self._refused_since.clear()
        self._watchers.discard(peer)
        self._resetting -= own
        if changes.get("trigger"):
            self._last_trigger_from = peer.address
        self._note_trigger(peer, changes)
        return Drive(takes_over, was_silent, old_trigger)

    @property
    def _silent_beats(self) -> int:
        return self._beat - self._last_request_at

    def _has_reconnected(self, peer: Peer) -> bool:
        same_address = self.driver is not None and peer.address == self.driver.address
        return same_address and self._disconnected and peer not in self._watchers

    def _may_take_over(self, peer: Peer, claim: _Claim, strength: _Claim) -> bool:
        if self.driver is None or strength > self._claim:
            return True
        # A driver that has never triggered, and now only reads, may be a panel that happened to write first.
        refused_for = self._beat - self._refused_since.get(peer.address, self._beat)
        if self._claim < _Claim.TRIGGER and refused_for > self._timeout_beats:
            return True
        if claim is _Claim.TRIGGER and peer.host == self.driver.host:
            return self._disconnected or self._silent_beats >= BEATS_PER_SECOND
        gone = self._disconnected or self.driver.connection is None
        return self.lost and (claim is _Claim.TRIGGER or (gone and claim > _Claim.NONE))

    def _watch(self, peer: Peer, changes: Mapping[str, Any], *, refused: bool) -> WatchOnly:
        reset_faults = bool(changes.get("fault_reset")) and peer not in self._resetting
        if refused:
            self._refused_since.setdefault(peer.address, self._beat)
        if peer.connection is not None:
            self._watchers.add(peer)
        if changes.get("fault_reset"):
            self._resetting.add(peer)
        elif "fault_reset" in changes:
            self._resetting -= {peer, peer.address}
        # It will be written again, and by then its part has moved on.
        self._triggers_may_be_old |= refused and bool(changes.get("trigger"))
        self._note_trigger(peer, changes)
        return WatchOnly(reset_faults, refused)

    def _note_trigger(self, peer: Peer, changes: Mapping[str, Any]) -> None:
        if changes.get("trigger"):
            self._trigger_low -= {peer, peer.address}
        elif "trigger" in changes:
            self._trigger_low.add(peer)


def _claim_of(changes: Mapping[str, Any], controls: Controls, *, result_valid: bool, resets: bool) -> _Claim:
    """Rates a write. A peer that resets faults may write back the bits that it has read, and those do not count."""
    written = {name for name, value in changes.items() if value and not (resets and getattr(controls, name) is True)}
    if "trigger" in written:
        return _Claim.TRIGGER
    if "result_ack" in written and result_valid:
        return _Claim.RESULT_ACK
    return _Claim.REQUEST if written - {"fault_reset", "result_ack"} else _Claim.NONE
