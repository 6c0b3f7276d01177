"""A sidecar is a child process for work that must not compete with inspection for the GIL or the cores."""

import atexit
import ctypes
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from multiprocessing import reduction, resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from edgeinspect.system.priority import use_batch_scheduling

RESTART_AFTER_S = 1.0

_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BUFFER_BYTES = 16384
_LINK_ENDED = (EOFError, OSError)

_PackedMessage = tuple[bytes, list[memoryview]]
"""This is a pickled message, and the large buffers that were left out of it."""


class Sidecar:
    """Runs `module.serve(StationLink)`, and starts it again if it dies. Its first message is always `settings`."""

    def __init__(
        self,
        module: str,
        settings: Any,
        on_reply: Callable[[Any], None],
        max_waiting_bytes: int,
        shared_files: tuple[int, ...] = (),
    ) -> None:
        self._module, self._settings, self._on_reply = module, settings, on_reply
        self._max_waiting_bytes = max_waiting_bytes
        self._shared_files = shared_files
        self._waiting: deque[_PackedMessage] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._child: BaseProcess | None = None
        self.waiting_bytes = 0
        self.restarts = 0
        self._thread = threading.Thread(target=self._keep_running, name=module, daemon=True)
        _leave_unreachable_folder()
        self._thread.start()
        atexit.register(self.close, 0)  # At exit, multiprocessing waits for every child.

    def send(self, message: Any, wait_s: float = 0) -> bool:
        """Queues a copy of the message, so that the caller may reuse its arrays. Returns False if the queue is full."""
        import numpy as np  # Not at the top: the child must limit numpy's threads before it loads.

        head, buffers = _pack(message)
        size_bytes = _size((head, buffers))
        with self._changed:
            if not self._changed.wait_for(
                lambda: not self._waiting or self.waiting_bytes + size_bytes <= self._max_waiting_bytes, wait_s
            ):
                return False
            self._waiting.append((head, [np.asarray(buffer).copy().data for buffer in buffers]))
            self.waiting_bytes += size_bytes
            self._changed.notify_all()
        return True

    def close(self, timeout_s: float) -> None:
        """Waits while the child empties the queue, and kills it once it has taken nothing for `timeout_s`."""
        atexit.unregister(self.close)
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        left = None
        while self._thread.is_alive() and left != len(self._waiting):
            left = len(self._waiting)
            self._thread.join(timeout_s)
        if self._child:
            self._child.kill()

    def _keep_running(self) -> None:
        use_batch_scheduling()
        while True:
            with suppress(OSError):
                self._run_child()
            if self._closing:
                return
            self.restarts += 1
            time.sleep(RESTART_AFTER_S)
            if self._closing and not self._waiting:
                return

    def _run_child(self) -> None:
        # Ctrl-C and systemd signal the child too, which must instead finish its work and end with the station.
        # It inherits this thread's blocked signals. Starting the resource tracker unblocks them, so that comes first.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        context = multiprocessing.get_context("spawn")  # A fork would copy the cameras, the GPU and held locks.
        ours, theirs = context.Pipe()
        with ours:
            with theirs:
                shared = [_SharedFile(descriptor) for descriptor in self._shared_files]
                child = context.Process(target=_serve, args=(self._module, theirs, shared), name=self._module)
                child.start()
            self._child = child
            replies = threading.Thread(target=self._receive, args=(ours,), name=f"{self._module} replies", daemon=True)
            replies.start()
            with suppress(OSError):
                for head, buffers in self._packed_messages():
                    ours.send((head, len(buffers)))
                    for buffer in buffers:
                        ours.send_bytes(buffer)
            child.join()
            replies.join()

    def _packed_messages(self) -> Iterator[_PackedMessage]:
        """Yields the queued messages. Each stays queued until it is sent, so a dead child loses only what it took."""
        yield _pack(self._settings)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
            if not self._waiting:
                yield _pack(None)
                return
            yield self._waiting[0]
            with self._changed:
                self.waiting_bytes -= _size(self._waiting.popleft())
                self._changed.notify_all()

    def _receive(self, connection: Connection) -> None:
        with suppress(*_LINK_ENDED):
            while True:
                self._on_reply(connection.recv())


class StationLink:
    """This is the child's end of the connection to the station."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._replying = threading.Lock()

    def messages(self) -> Iterator[Any]:
        """Yields messages until the station closes or dies."""
        with suppress(*_LINK_ENDED):
            while True:
                head, count = self._connection.recv()
                message = pickle.loads(head, buffers=[bytearray(self._connection.recv_bytes()) for _ in range(count)])
                if message is None:
                    return
                yield message

    def reply(self, message: Any) -> None:
        with self._replying, suppress(OSError):
            self._connection.send(message)


class _SharedFile:
    """As an argument of a spawned process, it keeps a descriptor open in the child, under the same number."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __getstate__(self) -> dict[str, Any]:
        return {"_descriptor": reduction.DupFd(self._descriptor)}


def _serve(module: str, connection: Connection, _shared_files: list[_SharedFile]) -> None:
    """Sets up the child process, and runs the module's `serve`."""
    os.setsid()  # Linux shares the cores between sessions first, so a low priority needs a session of its own.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Standard output holds the station's verdicts alone.
    os.environ.update(_ONE_THREAD)
    # glibc would give each frame's buffers back to the kernel, and faulting them in again doubles a picture's cost.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
    import_module(module).serve(StationLink(connection))


def _leave_unreachable_folder() -> None:
    """Leaves a working folder that is deleted or not ours to enter, since a spawned child must enter it."""
    try:
        os.chdir(Path.cwd())
    except OSError:
        os.chdir("/")


def _pack(message: Any) -> _PackedMessage:
    """Pickles a message. Large arrays stay outside the pickle, so that they are copied and sent without the GIL."""
    buffers: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        small = buffer.raw().nbytes < _LARGE_BUFFER_BYTES
        if not small:
            buffers.append(buffer.raw())
        return small

    return pickle.dumps(message, protocol=5, buffer_callback=stays_inside), buffers


def _size(packed: _PackedMessage) -> int:
    return len(packed[0]) + sum(buffer.nbytes for buffer in packed[1])
