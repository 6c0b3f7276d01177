"""Moves a listener's slow work onto a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable
from queue import Empty, Full, Queue

from edgeinspect.core.status import Fault, Listener, StationControl

_log = logging.getLogger(__name__)

_CLOSE_S = 5
_IDLE_AFTER_S = 1.0


class QueuedListener(Listener):
    """Works from a queue. When that is full, a `blocking` listener waits, and any other drops and counts the work."""

    def __init__(self, name: str, capacity: int, *, blocking: bool, rest_s: float = 0) -> None:
        """`rest_s` is a pause whenever the queue is empty, so that the thread works in bursts."""
        self.shortfall: str | None = None
        """This says how much work was dropped, and why."""
        self._lost = 0
        self._name = name
        self._rest_s = rest_s
        self._blocking = blocking
        self._queue: Queue[Callable[[], None] | None] = Queue(capacity)
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def start(self, station: StationControl) -> None:
        self._station = station
        self._thread.start()

    def close(self) -> None:
        timeout_s = None if self._blocking else _CLOSE_S
        try:
            self._queue.put(None, timeout=timeout_s)
        except Full:
            return
        self._thread.join(timeout_s)

    def _later(self, work: Callable[[], None], *, may_wait: bool = True) -> None:
        try:
            self._queue.put(work, block=may_wait and self._blocking)
        except Full:
            self._count_loss("it cannot keep up")

    def _when_idle(self) -> None:
        """Runs on the listener's thread, once its work has paused for a second."""

    def _next_work(self, worked: bool) -> Callable[[], None] | None:
        try:
            return self._queue.get(timeout=_IDLE_AFTER_S if worked else None)
        except Empty:
            return self._when_idle

    def _work(self) -> None:
        work = None
        while work := self._next_work(worked=work not in (None, self._when_idle)):
            try:
                work()
            except OSError as error:
                self._count_loss(str(error))
            except (Exception, SystemExit) as error:  # The queue must drain, or a blocking source waits for ever.
                _log.exception("The %s failed", self._name)
                self._count_loss(repr(error))
            if self._rest_s and self._queue.empty():
                time.sleep(self._rest_s)

    def _count_loss(self, cause: str) -> None:
        self._lost += 1
        self.shortfall = message = f"The {self._name} has left out {self._lost}: {cause}."
        code = f"{self._name.replace(' ', '_')}_behind"
        self._station.raise_fault(Fault(code, message, "Verdicts are not affected.", stops_line=False, latched=True))
