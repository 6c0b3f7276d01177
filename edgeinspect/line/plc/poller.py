"""Carries the handshake between a PlcLink and a PLC's memory. It has no thread, and its clock is handed in."""

import math
from collections.abc import Callable

from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.memory import CONTROL_ARRAY, SIGNAL_ARRAY, Message, PlcMemory
from edgeinspect.line.plc.peers import Peer
from edgeinspect.line.plc.signals import Controls, Signals

READ_BACK_S = 0.25
"""The signals are read back this often. It is longer than two heartbeats, so another station would have written."""
_CHANGES_BY_ANOTHER_WRITER = 4


class Poller:
    """It writes only where it has found the function block's controls, and where nothing else is writing.

    Every method may raise ConnectionError. After one, call `reset`.
    """

    def __init__(self, memory: PlcMemory, link: PlcLink, peer: Peer, clock: Callable[[], float]) -> None:
        self._memory, self._link, self._peer, self._clock = memory, link, peer, clock
        self._controls_taken_at: float | None = None
        self._plc_heartbeat: int | None = None
        self.reset()

    def reset(self) -> None:
        """Forgets what the memory holds, since the PLC may have been given another program."""
        self._whole_at: float | None = None
        self._first_read_at: float | None = None
        self._words: list[int] | None = None
        self._message: Message | None = None
        self._sequence: int | None = None
        self._signal_words: list[int] | None = None
        self._shown: tuple[int, Signals] | None = None
        self._read_back_at = -math.inf
        self._foreign_changes = 0

    @property
    def function_block_missing(self) -> bool:
        """True when the memory has held no whole controls for a second."""
        since = self._first_read_at if self._whole_at is None else self._whole_at
        return since is not None and self._clock() - since > 1

    @property
    def has_another_writer(self) -> bool:
        return self._foreign_changes >= _CHANGES_BY_ANOTHER_WRITER

    @property
    def linked(self) -> bool:
        """True while the station takes the controls and writes the signals."""
        return self._sequence is not None and self._message is not None and not self._foreign_changes

    def read_controls(self) -> None:
        asked_at = self._clock()
        words = self._memory.read(CONTROL_ARRAY)
        if self._first_read_at is None:
            self._first_read_at = asked_at
        if words != self._words:
            self._words, self._message = words, CONTROL_ARRAY.unpack(words)
        if self._message is None:
            return
        self._whole_at = asked_at
        if self._signal_words is not None and not self._foreign_changes:
            self._take(self._message, asked_at)

    def write_signals(self, signals: Signals | None = None) -> None:
        """Writes the link's signals, or the given ones, if they have changed."""
        if self._sequence is None or self._message is None or self._foreign_changes:
            return
        shown = (self._sequence, signals or self._link.read()[1])
        if shown != self._shown:
            words = SIGNAL_ARRAY.pack_signals(*shown)
            self._memory.write(SIGNAL_ARRAY, words, before=self._signal_words)
            self._shown, self._signal_words = shown, words

    def read_back(self) -> None:
        """Pauses the link while something else changes the signals, such as a second station or a download."""
        if self._whole_at is None or self._clock() - self._read_back_at < READ_BACK_S:
            return
        words = self._memory.read(SIGNAL_ARRAY)
        self._read_back_at = self._clock()
        if words == self._signal_words:
            self._foreign_changes = 0
        else:
            self._foreign_changes += 1
            self._signal_words, self._shown = words, None

    def _take(self, message: Message, asked_at: float) -> None:
        # The memory of a stopped PLC still answers, so only the program's own heartbeat shows that it runs.
        if message.plc_heartbeat != self._plc_heartbeat:
            self._plc_heartbeat = message.plc_heartbeat
            self._link.note_request(self._peer)
        since = self._controls_taken_at
        if message.sequence != self._sequence or Controls(**message.values) != self._link.controls:
            # A trigger can have been set at any time since the last read. Before the first, that time is unknown.
            waited_s = 0 if since is None else self._clock() - since
            if not self._link.write(message.values, self._peer, waited_s=waited_s, old_trigger=since is None):
                return
        self._sequence, self._controls_taken_at = message.sequence, asked_at
