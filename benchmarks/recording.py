"""Measures what recording and two open browsers add to latency, at half the station's top rate.

One station inspects rendered cylinders from Basler's emulator, as 2592x2048 BayerRG8, and scraps one in ten. Turns
with and without the journal, the page and the browsers alternate, so that both see the same machine. The browsers are
real Chromium on the live view. They stand for other machines, so they have the lowest priority here, in a session of
their own, and are stopped in a bare turn.

In both kinds of turn the station runs as its systemd unit starts it: in a session of its own, at niceness -20. That
needs root. `--niceness 0` shows a station that was started by hand.
"""

import argparse
import gc
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

os.environ["PYLON_CAMEMU"] = "1"

import cv2
import numpy as np
import psutil

from benchmarks.harness import arguments, print_table
from edgeinspect.app.running import SWITCH_INTERVAL_S
from edgeinspect.config.loading import default_config
from edgeinspect.config.page import PageConfig
from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.status import Listener, StationControl, StationStatus
from edgeinspect.core.verdicts import PartResult, Verdict
from edgeinspect.records.journal import Journal
from edgeinspect.records.query import Query
from edgeinspect.records.reading import Records
from edgeinspect.sources.rendered import render_part
from edgeinspect.station.station import Station
from edgeinspect.system.priority import extend_niceness_to_session, use_batch_scheduling
from edgeinspect.web.server import OperatorPage

FRAME = (2592, 2048)
SETTLE_S = 0.5
SERVICE_NICENESS = -20

Turns = list[list[float]]
"""These are the latencies of each turn, in milliseconds."""


class Switch(Listener):
    """Passes the station's news to the listeners under test while it is on, and times every part."""

    def __init__(self, listeners: Sequence[Listener] = ()) -> None:
        self.listeners = listeners
        self.on = True
        self.uninspected = 0
        self.latencies_ms: list[float] = []

    def start(self, station: StationControl) -> None:
        for listener in self.listeners:
            listener.start(station)

    def on_result(self, result: PartResult) -> None:
        self.latencies_ms.append(result.latency_ms)
        self.uninspected += result.verdict is Verdict.UNINSPECTED
        # The load on the disk is then the same with any model.
        result = replace(result, verdict=Verdict.ACCEPT if result.part % 10 else Verdict.SCRAP)
        for listener in self.listeners if self.on else ():
            listener.on_result(result)

    def on_status(self, status: StationStatus) -> None:
        for listener in self.listeners if self.on else ():
            listener.on_status(status)

    def close(self) -> None:
        for listener in self.listeners:
            listener.close()

    def watch(self, seconds: float) -> list[float]:
        time.sleep(SETTLE_S)
        self.latencies_ms = []
        time.sleep(seconds)
        return self.latencies_ms.copy()


def write_mosaics(folder: Path) -> None:
    """Writes mosaics as grey BMP files, which the emulator passes through unchanged and reads fastest."""
    folder.mkdir()
    for seed in range(10):
        bgr = render_part("cylinder", seed, size=FRAME, bad=seed == 0).bgr
        mosaic = bgr[..., 1].copy()
        mosaic[::2, ::2], mosaic[1::2, 1::2] = bgr[::2, ::2, 2], bgr[1::2, 1::2, 0]
        cv2.imwrite(str(folder / f"{seed}.bmp"), mosaic)


@contextmanager
def running(switch: Switch, model: Path | None, folder: Path, **pace: Any) -> Iterator[None]:
    window = {"width": FRAME[0], "height": FRAME[1]}
    camera = {"emulator_images": folder / "frames", "pixel_format": "BayerRG8", "window": window, **pace}
    station = Station(default_config(model=model, camera=camera))
    gc.freeze()
    thread = threading.Thread(target=station.run, args=([switch],))
    thread.start()
    try:
        while not switch.latencies_ms and thread.is_alive():
            time.sleep(0.05)
        yield
    finally:
        station.stop()
        thread.join()


@contextmanager
def browser(url: str, profile: Path) -> Iterator[psutil.Process]:
    options = "--headless --no-sandbox --disable-gpu --window-size=1280,800 --disable-background-networking"
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    command = [shutil.which("chromium") or sys.exit("This needs Chromium."), *options.split(), offline]
    command = ["chrt", "--idle", "0", *command, f"--user-data-dir={profile}", url]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # A browser is no child of a station, so it must not inherit this thread's short time slices.
    with ThreadPoolExecutor(1, initializer=use_batch_scheduling) as starter:
        process = starter.submit(psutil.Popen, command, start_new_session=True, **quiet).result()
    process.nice(19)
    extend_niceness_to_session(process.pid)
    try:
        yield process
    finally:
        for member in family(process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def take_turns(switch: Switch, browsers: list[psutil.Process], turns: int, turn_s: float) -> dict[bool, Turns]:
    latencies_ms: dict[bool, Turns] = {True: [], False: []}
    for on in [True, False] * turns:
        switch.on = on
        for member in (member for process in browsers for member in family(process)):
            with suppress(psutil.NoSuchProcess):
                member.resume() if on else member.suspend()
        latencies_ms[on].append(switch.watch(turn_s))
    switch.on = True
    return latencies_ms


def cpu_s(processes: list[psutil.Process]) -> float:
    seconds = 0.0
    for member in (member for process in processes for member in family(process)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(member.cpu_times()[:4])  # With the children that have ended.
    return seconds


def check_watching(url: str, browsers: int) -> None:
    sockets, port = psutil.net_connections("tcp4"), urlsplit(url).port
    if len({socket.pid for socket in sockets if socket.raddr and socket.raddr.port == port and socket.pid}) < browsers:
        sys.exit("The browsers have not opened the page.")


def percentiles(turns: Turns) -> np.ndarray:
    return np.percentile(np.concatenate(turns), (50, 90, 99))


def report(bare: Turns, recording: Turns, rate_hz: float) -> None:
    rows = [
        ("bare", sum(map(len, bare)), *percentiles(bare)),
        ("recording, with browsers", sum(map(len, recording)), *percentiles(recording)),
        ("ratio", "", *(percentiles(recording) / percentiles(bare))),
    ]
    title = f"Frame to verdict (ms) at {rate_hz:.0f} parts a second, at niceness {os.nice(0)}"
    print_table(title, ("", "parts", "p50", "p90", "p99"), rows)
    draws = np.random.default_rng(0).integers(len(bare), size=(1000, len(bare)))
    ratios = [percentiles([recording[n] for n in draw]) / percentiles([bare[n] for n in draw]) for draw in draws]
    low, high = np.percentile(ratios, (5, 95), axis=0)[:, -1]
    print(f"With the turns drawn again at random, nine p99 ratios in ten lie between {low:.2f} and {high:.2f}.")


def measure(options: argparse.Namespace, folder: Path) -> None:
    write_mosaics(folder / "frames")
    with running(bare := Switch(), options.model, folder):
        rate_hz = len(bare.watch(3)) / 3 / 2
    journal = Journal(RecordsConfig(folder=folder / "records"))
    page = OperatorPage(PageConfig(port=0), journal)
    switch = Switch([journal, page])
    with running(switch, options.model, folder, rate_hz=rate_hz), ExitStack() as opened:
        sidecars = psutil.Process().children()
        browsers = [opened.enter_context(browser(page.url, folder / str(n))) for n in range(options.browsers)]
        time.sleep(8)
        check_watching(page.url, options.browsers)
        before_s = np.array([cpu_s(sidecars), cpu_s(browsers)])
        latencies_ms = take_turns(switch, browsers, options.turns, options.turn_s)
        shares = ([cpu_s(sidecars), cpu_s(browsers)] - before_s) / (options.turns * (SETTLE_S + options.turn_s))
    report(latencies_ms[False], latencies_ms[True], rate_hz)
    with Records(journal.folder) as records:
        parts, pictured = (sum(records.counts(Query(pictured=only)).values()) for only in (False, True))
    print(f"Pictures and the page took {shares[0]:.0%} of a core, and the browsers {shares[1]:.0%}.")
    print(f"{parts} parts were recorded, {pictured} with pictures. {switch.uninspected} went uninspected.")
    print(journal.losses)


def start_as_a_service(niceness: int) -> int:
    command = ["nice", f"-n{niceness - os.nice(0)}", *sys.orig_argv, "--started"]
    with subprocess.Popen(command, start_new_session=True) as child:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: child.send_signal(signal.SIGINT))
        return child.wait()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", type=Path, help="Default: the packaged demonstration model.")
    parser.add_argument("--turns", type=int, default=16)
    parser.add_argument("--turn-s", type=float, default=2.5)
    parser.add_argument("--browsers", type=int, default=2)
    parser.add_argument("--niceness", type=int, default=SERVICE_NICENESS)
    parser.add_argument("--started", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.started:
        sys.exit(start_as_a_service(options.niceness))
    extend_niceness_to_session()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        measure(options, Path(scratch))


if __name__ == "__main__":
    main()
