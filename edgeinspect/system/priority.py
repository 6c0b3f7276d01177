"""Keeps the cores for inspection. Priorities hold for the calling thread, and for the threads that it starts."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

SIDECAR_NICENESS = 10

_Result = TypeVar("_Result")


def wait_in_line() -> None:
    """The thread takes no core from another when it wakes. It keeps its share, as one that holds locks must."""
    _set_policy("SCHED_BATCH")


def give_way() -> None:
    """For a sidecar, which must not keep the precedence that it inherits from a service."""
    os.nice(max(SIDECAR_NICENESS - os.nice(0), 0))
    extend_niceness_to_session()
    wait_in_line()


def extend_niceness_to_session(process: int = 0) -> None:
    """Linux shares the cores between sessions first, so a niceness acts on other sessions only through its own.

    Only the session's leader, such as a service, speaks for it: a station in a terminal leaves the terminal alone.
    """
    process = process or os.getpid()
    niceness = os.getpriority(os.PRIO_PROCESS, process)
    if not niceness or os.getsid(process) != process:
        return
    for _ in range(10):
        try:
            Path(f"/proc/{process}/autogroup").write_text(str(niceness))
            return
        except BlockingIOError:  # Linux takes one such change in 0.1 s, from all users together.
            time.sleep(0.1)
        except OSError:  # This kernel does not group by session.
            return


class CoreShare:
    """The share of the device's cores that this process has lately used."""

    def __init__(self) -> None:
        self._cores = os.cpu_count() or 1
        self._since_s, self._used_s = time.monotonic(), time.process_time()
        self.latest = 0.0

    def update(self) -> None:
        """Call it often: it measures a second at a time."""
        now_s, used_s = time.monotonic(), time.process_time()
        if now_s - self._since_s >= 1:
            self.latest = (used_s - self._used_s) / (now_s - self._since_s) / self._cores
            self._since_s, self._used_s = now_s, used_s


class SpareTime:
    """Runs work where it takes nothing from inspection: on a core that would otherwise stand idle."""

    def __init__(self) -> None:
        self._idle_thread = ThreadPoolExecutor(1, initializer=_set_policy, initargs=("SCHED_IDLE",))
        self._job: Future[Any] | None = None

    def run(self, work: Callable[[], _Result], patience_s: float) -> _Result:
        """If no core falls idle in time, this thread does the work as well, so it must have no side effects."""
        if self._job is None or self._job.done():
            job = self._job = self._idle_thread.submit(work)
            if wait([job], patience_s).done:
                return job.result()
        return work()


def _set_policy(name: str) -> None:
    with suppress(AttributeError, OSError):  # Only Linux has these policies, and a sandbox may forbid them.
        os.sched_setscheduler(0, getattr(os, name), os.sched_param(0))
