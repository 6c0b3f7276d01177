"""What line.s7 and line.logix add to the bare library, against snap7's and cpppo's servers in another process.

link, bare  one part's whole handshake (trigger, result, acknowledgement) through the link, and the same requests
            straight through the library. They take turns. It is the thread's CPU time, without the server's
added       the difference
to write    wall-clock time from the verdict until the polling thread starts the library's write. It includes the wait
            for a poll that is under way
"""

import random
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import arguments, print_table
from edgeinspect.app.running import SWITCH_INTERVAL_S
from edgeinspect.config.line import HandshakeConfig
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.memory import CONTROL_ARRAY, COUNTER_LIMIT, Message
from edgeinspect.line.plc.peers import Peer
from edgeinspect.line.plc.poller import Poller
from edgeinspect.line.plc.signals import Controls
from tests.line.plc.plc_servers import open_memory, plc_server
from tests.line.plc.test_values import FINDINGS
from tests.line.stand_in import StandInStation, result, running
from tests.stations import wait_until

LIBRARY_CALLS = {"s7": ("db_read", "db_write"), "logix": ("Read", "Write")}


class Spy:
    """Stands in for a library's client, and passes each call of the named methods to `note`, ready to be repeated."""

    def __init__(self, client: object, names: Sequence[str], note: Callable[[Callable[[], Any]], None]) -> None:
        self._client, self._names, self._note = client, names, note

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._client, name)

        def noted(*words: Any) -> Any:
            self._note(partial(found, *words))
            return found(*words)

        return noted if name in self._names else found


def cpu_s(*steps: Callable[[], Any]) -> float:
    start = time.thread_time()
    for step in steps:
        step()
    return time.thread_time() - start


def handshakes(section: str, server: dict[str, Any], parts: int) -> dict[str, np.ndarray]:
    link = PlcLink(HandshakeConfig())
    station, requests = StandInStation([link]), []
    link.start(station)
    with closing(open_memory(section, server)) as memory, closing(open_memory(section, server)) as plc:
        poller = Poller(memory, link, Peer(section, "127.0.0.1"), time.perf_counter)
        plc.write(CONTROL_ARRAY, CONTROL_ARRAY.pack(Message(0, 0, Controls()._asdict())))
        while not poller.linked:
            poller.read_controls()
            poller.read_back()
        memory._client = Spy(memory._client, LIBRARY_CALLS[section], requests.append)
        seconds, sequence = np.zeros((2, parts)), 0
        for part in range(parts):
            for step, bits in enumerate([{"trigger": True}, {}, {"result_ack": True}, {}]):
                sequence = (sequence + 1) % COUNTER_LIMIT
                controls = Controls(part_number=part + 1, serial=b"SN-000017", **bits)
                plc.write(CONTROL_ARRAY, CONTROL_ARRAY.pack(Message(sequence, 0, controls._asdict())))
                steps = [poller.read_controls, poller.write_signals]
                if step == 1:
                    steps += [
                        partial(link.on_result, result("scrap", part, plc_part=part + 1, **FINDINGS)),
                        poller.write_signals,
                    ]
                requests.clear()
                seconds[0, part] += cpu_s(*steps)
                seconds[1, part] += cpu_s(*requests)
        assert station.triggers == list(range(1, parts + 1)) and not link.read()[1].status.results_waiting
    return {"link": seconds[0], "bare": seconds[1], "added": seconds[0] - seconds[1]}


def to_write(section: str, server: dict[str, Any], parts: int) -> np.ndarray:
    """It follows `handshakes`, which has left whole controls in the server's memory."""
    with running(handshake={"result_ack": False}, **{section: server}) as station:
        memory, written_at, seconds = station.listeners[1].memory, [], []
        wait_until(lambda: station.listeners[0].driver)
        time.sleep(1)
        memory._client = Spy(
            memory._client, LIBRARY_CALLS[section][1:], lambda _: written_at.append(time.perf_counter())
        )
        for _ in range(parts):
            time.sleep(random.uniform(0.01, 0.02) * (1 if section == "s7" else 5))
            written_at.clear()
            judged_at = time.perf_counter()
            station.give("scrap", **FINDINGS)
            time.sleep(0.005)
            wait_until(lambda: written_at)
            seconds.append(written_at[0] - judged_at)
    return np.array(seconds)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", type=int, default=200)
    parts = parser.parse_args().parts
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    rows = []
    for section in LIBRARY_CALLS:
        with plc_server(section) as server:
            seconds = handshakes(section, server, parts) | {"to write": to_write(section, server, parts)}
        rows += [(section, name, *np.percentile(times * 1000, (50, 99))) for name, times in seconds.items()]
    print_table(f"{parts} parts", ("Link", "ms a part", "p50", "p99"), rows)


if __name__ == "__main__":
    main()
