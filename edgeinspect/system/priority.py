"""Keeps the cores for inspection. Priorities hold for the calling thread, and for the threads that it starts."""

import ctypes
import os
import struct
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

SIDECAR_NICENESS = 10

_SHORTEST_SLICE_NS = 100_000
# The number of the system call sched_setattr, which glibc wraps only from 2.41 on.
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}

_Result = TypeVar("_Result")
_per_thread = threading.local()


def use_short_slices() -> None:
    """Has this thread scheduled promptly, with no more than its fair share. It needs no rights, and Linux 6.12.

    A thread that yields forfeits the rest of its time slice, and OpenVINO's yield whenever they wait for each other.
    With slices of the usual length, they hand their cores to any other task, however low its priority.
    """
    if not hasattr(_per_thread, "has_short_slices"):
        _per_thread.has_short_slices = True
        _set_slice(_SHORTEST_SLICE_NS)


def use_batch_scheduling() -> None:
    """Stops this thread from preempting others when it wakes. It keeps its CPU share, so it may safely hold locks."""
    _set_slice(0)
    _set_policy("SCHED_BATCH")


def lower_priority() -> None:
    """Lowers a sidecar's priority, which must not stay at the high one that it inherits from a service."""
    os.nice(max(SIDECAR_NICENESS - os.nice(0), 0))
    extend_niceness_to_session()
    use_batch_scheduling()


def extend_niceness_to_session(process: int = 0) -> None:
    """Gives the session the process's niceness. Linux shares the cores between sessions before it looks at processes.

    Only a session's leader, such as a service, does this. A station run in a terminal leaves the terminal alone.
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
    """Measures the share of the device's cores that this process has recently used."""

    def __init__(self) -> None:
        self._cores = os.cpu_count() or 1
        self._since_s, self._used_s = time.monotonic(), time.process_time()
        self.latest = 0.0

    def update(self) -> None:
        """Updates `latest` once a second has passed. Call it often."""
        now_s, used_s = time.monotonic(), time.process_time()
        if now_s - self._since_s >= 1:
            self.latest = (used_s - self._used_s) / (now_s - self._since_s) / self._cores
            self._since_s, self._used_s = now_s, used_s


class SpareTime:
    """Runs work where it takes nothing from inspection: on a core that would otherwise stand idle."""

    def __init__(self) -> None:
        self._idle_thread = ThreadPoolExecutor(1, initializer=_set_policy, initargs=("SCHED_IDLE",))
        self._job: Future[Any] | None = None

    def run(self, work: Callable[[], _Result], timeout_s: float) -> _Result:
        """Returns the result of `work`. After `timeout_s` this thread runs it too, so it must have no side effects."""
        if self._job is None or self._job.done():
            job = self._job = self._idle_thread.submit(work)
            if wait([job], timeout_s).done:
                return job.result()
        return work()


def _set_slice(nanoseconds: int) -> None:
    """Zero asks for the usual length. A refusal changes nothing, and nor does an older kernel."""
    number = _SCHED_SETATTR.get(os.uname().machine) if sys.platform == "linux" and sys.maxsize > 2**32 else None
    if number and os.sched_getscheduler(0) == os.SCHED_OTHER:
        # The fields are size, policy, flags, niceness, priority, runtime, deadline and period.
        settings = struct.pack(
            "IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.getpriority(os.PRIO_PROCESS, 0), 0, nanoseconds, 0, 0
        )
        ctypes.CDLL(None).syscall(ctypes.c_long(number), ctypes.c_long(0), settings, ctypes.c_long(0))


def _set_policy(name: str) -> None:
    with suppress(AttributeError, OSError):  # Only Linux has these policies, and a sandbox may forbid them.
        os.sched_setscheduler(0, getattr(os, name), os.sched_param(0))
