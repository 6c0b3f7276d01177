"""A child process for work that must not compete with inspection for the interpreter's lock or the cores."""

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from edgeinspect.records.priority import wait_in_line

RESTART_AFTER_S = 1.0

# Ctrl-C and systemd signal the child too. It ends when the station does, having finished what it was sent.
_BOOTSTRAP = """
import sys
sys.path[:] = sys.argv[3:]
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
from importlib import import_module
from edgeinspect.records.sidecar import StationLink
import_module(sys.argv[1]).serve(StationLink(int(sys.argv[2])))
"""
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
# glibc would give each frame's buffers back to the kernel, and faulting them in again doubles the cost of a picture.
_KEEP_BUFFERS = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20)}

_LINK_ENDED = (EOFError, ConnectionError, pickle.UnpicklingError)

_Parcel = tuple[bytes, list[np.ndarray]]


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
        self._waiting: deque[_Parcel] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._child: subprocess.Popen[bytes] | None = None
        self.waiting_bytes = 0
        self.restarts = 0
        self._thread = threading.Thread(target=self._keep_running, name=module, daemon=True)
        self._thread.start()

    def send(self, message: Any, wait_s: float = 0) -> bool:
        """Queues a copy, so that its arrays may be on loan. False if there is no room."""
        head, arrays = _pack(message)
        size_bytes = _size((head, arrays))
        with self._changed:
            if not self._changed.wait_for(
                lambda: not self._waiting or self.waiting_bytes + size_bytes <= self._max_waiting_bytes, wait_s
            ):
                return False
            self._waiting.append((head, [array.copy() for array in arrays]))
            self.waiting_bytes += size_bytes
            self._changed.notify_all()
        return True

    def close(self, patience_s: float) -> None:
        """Waits while the child works off the queue, and kills it once it has taken nothing for `patience_s`."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        left = None
        while self._thread.is_alive() and left != len(self._waiting):
            left = len(self._waiting)
            self._thread.join(patience_s)
        if self._child:
            self._child.kill()

    def _keep_running(self) -> None:
        wait_in_line()
        while True:
            with suppress(OSError):
                self._run_child()
            if self._closing:
                return
            self.restarts += 1
            time.sleep(RESTART_AFTER_S)

    def _run_child(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            child = self._child = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, self._module, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *self._shared_files),
                env=os.environ | _ONE_THREAD | _KEEP_BUFFERS,
                start_new_session=True,
            )
        replies = threading.Thread(target=self._hear_replies, args=(ours,), name=f"{self._module} replies", daemon=True)
        replies.start()
        with ours:
            with suppress(OSError):
                for parcel in self._parcels():
                    _write(ours, parcel)
            child.wait()
            replies.join()

    def _parcels(self) -> Iterator[_Parcel]:
        """Each leaves the queue once it is written, so that a child that has died costs no more than it had taken."""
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

    def _hear_replies(self, connection: socket.socket) -> None:
        with connection.makefile("rb") as replies, suppress(*_LINK_ENDED):
            while True:
                self._on_reply(pickle.load(replies))


class StationLink:
    """The child's end."""

    def __init__(self, descriptor: int) -> None:
        self._connection = socket.socket(fileno=descriptor)
        self._replying = threading.Lock()

    def messages(self) -> Iterator[Any]:
        """Until the station closes or dies."""
        with self._connection.makefile("rb") as parcels, suppress(*_LINK_ENDED):
            while True:
                head, sizes = pickle.load(parcels)
                arrays = [np.empty(size, np.uint8) for size in sizes]
                whole = all(parcels.readinto(array.data) == array.size for array in arrays)
                if not whole or (message := pickle.loads(head, buffers=arrays)) is None:
                    return
                yield message

    def reply(self, message: Any) -> None:
        with self._replying, suppress(OSError):
            self._connection.sendall(pickle.dumps(message))


def _pack(message: Any) -> _Parcel:
    """Large arrays stay outside the pickle, to be copied and sent without the interpreter's lock."""
    arrays: list[np.ndarray] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        small = buffer.raw().nbytes < 16384
        if not small:
            arrays.append(np.asarray(buffer.raw()))
        return small

    return pickle.dumps(message, protocol=5, buffer_callback=stays_inside), arrays


def _size(parcel: _Parcel) -> int:
    return len(parcel[0]) + sum(array.nbytes for array in parcel[1])


def _write(connection: socket.socket, parcel: _Parcel) -> None:
    head, arrays = parcel
    connection.sendall(pickle.dumps((head, [array.size for array in arrays])))
    for array in arrays:
        connection.sendall(array.data)
