"""Holds one camera open, and notices when it stops answering."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from ctypes import byref, c_uint32
from queue import Empty, SimpleQueue
from time import perf_counter

from edgeinspect.core.errors import CameraError
from edgeinspect.sources.aravis.discovery import AravisDevice
from edgeinspect.sources.aravis.library import aravis
from edgeinspect.sources.genicam.camera import DROPPED_OFF
from edgeinspect.sources.genicam.gige import port_to

_ASK_EVERY_S = 0.25
_SILENCE_S = 1.25
"""Aravis repeats a question after half a second, so two lost packets in a row do not lose the camera."""
_CONTROL_REGISTER, _IN_CONTROL = 0xA00, 0b11
_NO_PACKET_SOCKET = 1
_Question = tuple[Callable[[], object], Future[object]]


class AravisConnection:
    """Aravis takes many seconds to give up on a silent camera, and as many to close it. A thread waits for both."""

    def __init__(self, found: AravisDevice) -> None:
        self._arv, self._gige = aravis(), found.address is not None
        self.device: int = self._open_at(found.address) if found.address else self._arv.open_device(found.aravis_id)
        self._lost = False
        self._asked_at: float | None = None
        self._questions: SimpleQueue[_Question | None] = SimpleQueue()
        self._to_free = [self.device]
        self._watch = threading.Thread(target=self._keep_watch, name=f"watch {found.device}", daemon=True)
        self._watch.start()

    @property
    def lost(self) -> bool:
        asked_at = self._asked_at
        self._lost = self._lost or (asked_at is not None and perf_counter() - asked_at > _SILENCE_S)
        return self._lost

    def ask(self, question: Callable[[], object] | None = None) -> None:
        """Makes one exchange with the camera, by default a check. It stops waiting once the camera counts as lost."""
        answer: Future[object] = Future()
        self._questions.put((question or self._check_control, answer))
        while not wait([answer], _ASK_EVERY_S / 2).done and not self.lost:
            pass
        if self.lost:
            raise CameraError(DROPPED_OFF)
        answer.result()

    def close(self, stream: int | None) -> None:
        """Frees the stream and then the camera. It waits for that only if the camera still answers."""
        if stream:
            self._to_free.insert(0, stream)
        self._questions.put(None)
        if not self.lost:
            self._watch.join(_SILENCE_S)

    def _open_at(self, address: str) -> int:
        arv = self._arv
        ends = [arv.g_inet_address_new_from_string(end.encode()) for end in (port_to(address), address)]
        try:
            device = arv.gv_device_new(*ends)
        except CameraError as error:
            raise CameraError(f"no GigE Vision camera answers at {address}. Check its cable and power") from error
        finally:
            for end in ends:
                arv.g_object_unref(end)
        if not arv.gv_device_is_controller(device):
            arv.g_object_unref(device)
            raise CameraError("another program has it open")
        # Aravis would use a raw socket for root alone, and what a user tries as root should hold for the service.
        arv.gv_device_set_stream_options(device, _NO_PACKET_SOCKET)
        return device

    def _check_control(self) -> None:
        value = c_uint32()
        try:
            self._arv.device_read_register(self.device, _CONTROL_REGISTER if self._gige else 0, byref(value))
            # A camera that restarted answers again, but has forgotten us and its settings.
            if self._gige and not value.value & _IN_CONTROL:
                self._lost = True
        except CameraError:
            self._lost = True

    def _next_question(self) -> _Question | None:
        try:
            return self._questions.get(timeout=_ASK_EVERY_S)
        except Empty:
            return self._check_control, Future()

    def _keep_watch(self) -> None:
        for question, answer in iter(self._next_question, None):
            if self._lost:
                continue
            self._asked_at = perf_counter()
            try:
                answer.set_result(question())
            except CameraError as error:
                answer.set_exception(error)
            self._asked_at = None
        for handle in self._to_free:
            self._arv.g_object_unref(handle)
