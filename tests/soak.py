"""Runs `edgeinspect run`'s station with every output, records and the page on, while everything goes wrong in turn.

python -m tests.soak FOLDER PARTS. tests/test_soak.py gives it a small disk.
"""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import time_machine
import yaml

from edgeinspect.cli import serving
from edgeinspect.config.loading import load_config
from edgeinspect.outputs.plc.modbus_client import ModbusClient
from edgeinspect.outputs.plc.simulator import Plan, SimulatedPlc
from edgeinspect.records.reading import Records
from edgeinspect.station.station import Station
from tests.disks import fill
from tests.plant import MISHAPS, Belt, write_config
from tests.ports import free_port
from tests.stations import wait_until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
DEADLINE_MS, STALL_S = 400, 0.8


def configure(folder):
    path = write_config(folder, deadline_ms=DEADLINE_MS).path
    settings = yaml.safe_load(path.read_text())
    settings["line"] |= {
        "opcua": {"port": free_port()},
        "mqtt": {"port": free_port()},
        "camera_output": {"accept": {"line": "Line2", "pulse_ms": 1, "tolerance_ms": 60_000}},
    }
    settings |= {
        "fail_safe": {"stall_s": STALL_S},
        "records": {"folder": "disk/records", "pictures_gb": 0.004, "journal_gb": 0.008},
        "page": {"port": free_port()},
        "energy": {"declared_w": 10},
    }
    path.write_text(yaml.safe_dump(settings))
    return load_config(path)


class Surroundings:
    """Breaks, and at its next turn mends, the broker, the disk and the clock; and keeps a browser's eye on the page."""

    def __init__(self, folder, config):
        self.done = Counter()
        self._folder, self._config = folder, config
        self._broker = None
        self._hours = itertools.cycle([-30, 9000, -8970])
        self._clock = time_machine.travel(time.time()).start()
        self._turns = itertools.cycle([self.broker, self.disk, self.clock, self.plc_outage, self.broker, self.disk])
        self.broker()

    def take_turn(self):
        turn = next(self._turns)
        turn()
        self.done[turn.__name__] += 1

    def broker(self):
        if self._broker:
            self.close()
        else:
            command = [MOSQUITTO, "-p", str(self._config.line.mqtt.port)]
            self._broker = subprocess.Popen(command, stderr=subprocess.DEVNULL, env={})

    def disk(self):
        filler = self._folder / "disk/filler"
        if filler.exists():
            filler.unlink()
        else:
            with suppress(AssertionError):  # The station may free a block at that very moment.
                fill(filler.parent)

    def clock(self):
        self._clock.shift(next(self._hours) * 3600)

    def plc_outage(self):
        time.sleep(0.5)

    def page(self, path):
        with urllib.request.urlopen(f"http://127.0.0.1:{self._config.page.port}{path}", timeout=60) as reply:
            return reply.read()

    def browse(self, stop):
        while not stop.wait(0.2):
            for path in ("/api/live", "/api/trends?span=1h", "/metrics"):
                self.page(path)

    def close(self):
        if self._broker:
            self._broker.kill()
            self._broker.wait()
        self._broker = None


def usage():
    """Of the station and its own child processes."""
    station = psutil.Process()
    processes = [station, *(child for child in station.children() if child.name() != "mosquitto")]
    return {
        "memory_mb": round(sum(process.memory_info().rss for process in processes) / 1e6),
        "threads": sum(process.num_threads() for process in processes),
        "handles": sum(process.num_fds() for process in processes),
    }


def play(station, folder, parts):
    every = min(max(parts // 12, 20), 997)
    belt = Belt(station, folder, every, pytest.MonkeyPatch(), stall_s=STALL_S * 1.5)
    surroundings, stop, usages = Surroundings(folder, station.config), threading.Event(), []

    def place(number):
        if number % every == every // 2:
            surroundings.take_turn()
        if number % (parts // 10) == 0:
            usages.append(usage())
        belt.place(number)

    plan = Plan(parts, scan_ms=0.3, recipes=(2, 1), change_every=3 * every + 1, drop_every=every - 7, reset_faults=True)
    plc = SimulatedPlc(ModbusClient(station.config.line.modbus), plan, place)
    counts, started = Counter(), time.monotonic()
    with ThreadPoolExecutor() as pool:
        browsing = pool.submit(surroundings.browse, stop)
        try:
            for number, outcome in enumerate(plc.run(), 1):
                right = "uninspected" if number in belt.mishaps else belt.right_verdicts[number]
                assert (outcome.part, outcome.problem) == (number, None)
                assert outcome.verdict in (right, "uninspected"), (outcome, right)
                del belt.right_verdicts[number]
                counts[outcome.verdict.value] += 1
            wait_until(lambda: json.loads(surroundings.page("/api/status"))["counts"] == counts)
        finally:
            stop.set()
            surroundings.close()
            (folder / "disk/filler").unlink(missing_ok=True)
    browsing.result()
    assert set(belt.mishaps.values()) == set(MISHAPS)
    assert counts == Counter(station.status().counts)
    troubles = Counter(belt.mishaps.values()) + surroundings.done
    troubles.update({"change-over": plc.change_overs, "dropped connection": plc.reconnections})
    return {"counts": counts, "troubles": troubles, "usage": usages, "seconds": round(time.monotonic() - started)}


def main(folder, parts):
    config, stations = configure(folder), []

    class WatchedStation(Station):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            stations.append(self)

    def drive():
        try:
            wait_until(lambda: stations and stations[0].status().ready, 120)
            return play(stations[0], folder, parts)
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    serving.Station = WatchedStation
    with ThreadPoolExecutor() as pool:
        driving = pool.submit(drive)
        assert serving.serve(lambda: config, max_parts=None, as_json=True) == 0
    with Records(config.records.folder) as records:
        newest = next(iter(records.find(newest_first=True, limit=1)))
    (folder / "report.json").write_text(json.dumps({**driving.result(), "newest_record": newest.result.plc_part}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
