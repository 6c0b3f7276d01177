"""Drives a station's GPIO outputs, and reads its inputs."""

import threading
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter

import gpiod

from edgeinspect.config.wires import GpioConfig, Wire
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Fault, Listener, StationControl
from edgeinspect.line.wires.gpio_chips import claim, list_chips, read_edges, set_level

POLL_S = 0.1

_Edges = Sequence[gpiod.EdgeEvent]


def _claim_all(config: GpioConfig, names: Mapping[str, Wire]) -> dict[str, gpiod.LineRequest]:
    chips, requests = list_chips(), {}
    try:
        for name in names:
            requests[name] = claim(chips, config, name)
    except EdgeInspectError:
        for request in requests.values():
            request.release()
        raise
    return requests


class GpioLines:
    def __init__(self, config: GpioConfig) -> None:
        self._config = config

    def open(self, station: StationControl) -> None:
        self._requests = _claim_all(self._config, self._config.outputs)

    def set(self, levels: Mapping[str, bool]) -> None:
        for name, active in levels.items():
            set_level(self._requests[name], active)

    def close(self) -> None:
        for request in self._requests.values():
            request.release()


class GpioInputs(Listener):
    """Watches the trigger and the encoder, each on a thread of its own."""

    drives_line = True

    def __init__(self, config: GpioConfig, encoder_followers: Sequence[Callable[[int], None]]) -> None:
        self._config = config
        self._encoder_followers = encoder_followers
        self._triggers = 0
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, station: StationControl) -> None:
        self._station = station
        handlers = {"trigger": self._on_triggers, "encoder": self._on_counts}
        for name, request in _claim_all(self._config, self._config.inputs).items():
            thread = threading.Thread(target=self._watch, args=(request, handlers[name]), name=name, daemon=True)
            self._threads.append(thread)
            thread.start()

    def close(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _watch(self, request: gpiod.LineRequest, handle: Callable[[int, _Edges], None]) -> None:
        total = 0
        with request:
            try:
                while not self._stopping.is_set():
                    total, edges = read_edges(request, total, POLL_S)
                    if edges:
                        handle(total, edges)
            except OSError as error:
                self._station.raise_fault(
                    Fault("gpio_input_failed", f"A GPIO input cannot be read: {error}", "Restart the station.")
                )

    def _on_triggers(self, total: int, edges: _Edges) -> None:
        overflowed, self._triggers = total - self._triggers - len(edges), total
        for edge in [*[edges[0]] * overflowed, *edges[:-1]]:
            # Of several edges read at once, only the last part can still be in front of the camera.
            self._station.trigger(refusal="the next trigger came before this one was served", waited_s=_age_s(edge))
        self._station.trigger(waited_s=_age_s(edges[-1]))

    def _on_counts(self, total: int, _edges: _Edges) -> None:
        self._station.set_encoder_count(total)
        for follow in self._encoder_followers:
            follow(total)


def _age_s(edge: gpiod.EdgeEvent) -> float:
    """The kernel times an edge on its monotonic clock, which perf_counter also reads."""
    return perf_counter() - edge.timestamp_ns / 1e9
