"""Runs `edgeinspect run`'s station with every output, records and the page on, while everything goes wrong in turn.

python -m tests.soak FOLDER PARTS. tests/test_soak.py gives it a small disk.
"""

import gc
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
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import time_machine
import yaml

from edgeinspect.app import running
from edgeinspect.cli import serving
from edgeinspect.config.loading import load_config
from edgeinspect.core.verdicts import Verdict
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.signals import Controls
from edgeinspect.line.plc.simulator import VERDICTS, Plan, SimulatedPlc
from edgeinspect.records.reading import Records
from edgeinspect.station.station import Station
from tests.disks import fill
from tests.plant import MISHAPS, PICTURES, Belt, write_config
from tests.ports import free_port
from tests.stations import wait_until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
DEADLINE_MS, STALL_S = 400, 0.8
SHIFTS = 10
# After every other shift the PLC restarts. Memory is compared from the fifth on, within one station's life.
STATION_RESTARTS_AFTER = (1, 3)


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
        # No part has a defect or a code here, so these tools run on every part and change no verdict.
        "zones": {"corner": [80, 80, 120, 120]},
        "measures": [{"name": "shade", "kind": "brightness", "zone": "corner", "min": 100, "max": 200}],
        "codes": [{"name": "serial", "zone": "corner", "required": False}],
    }
    path.write_text(yaml.safe_dump(settings))
    return load_config(path)


class Surroundings:
    """Breaks and repairs the broker, the disk and the clock in turn, and polls the page as a browser does."""

    def __init__(self, folder, config):
        self.done, self.page_is_up = Counter(), threading.Lock()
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
            with self.page_is_up:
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


class Soak:
    """Plays the line in shifts. Each has a freshly started PLC, which numbers its parts from 1."""

    def __init__(self, stations, folder, parts):
        self.stations, self.folder, self.parts = stations, folder, parts
        self.every = min(max(parts // 12, 20), 997)
        self.config = stations[0].config
        self.belt = Belt(stations[0], folder, self.every, pytest.MonkeyPatch(), stall_s=STALL_S * 1.5)
        self.surroundings = Surroundings(folder, self.config)
        self.counts, self.troubles, self.usages, self.unharmed = Counter(), Counter(), [], Counter()

    @property
    def station(self):
        return self.stations[-1]

    def play(self):
        stop, started = threading.Event(), time.monotonic()
        with ThreadPoolExecutor() as pool:
            browsing = pool.submit(self.surroundings.browse, stop)
            try:
                for shift in range(SHIFTS):
                    self.shift(shift)
                    self.usages.append(usage())
                    if shift in STATION_RESTARTS_AFTER:
                        self.restart_the_station()
                    elif shift < SHIFTS - 1:
                        self.restart_the_plc()
                own_counts = Counter(self.station.status().counts)
                wait_until(lambda: Counter(json.loads(self.surroundings.page("/api/status"))["counts"]) == own_counts)
            finally:
                stop.set()
                self.surroundings.close()
                (self.folder / "disk/filler").unlink(missing_ok=True)
        browsing.result()
        assert set(self.belt.mishaps.values()) == set(MISHAPS)
        return {
            "counts": self.counts,
            "unharmed": self.unharmed,
            "troubles": Counter(self.belt.mishaps.values()) + self.surroundings.done + self.troubles,
            "usage": self.usages,
            "seconds": round(time.monotonic() - started),
        }

    def shift(self, shift):
        belt, parts = self.belt, self.parts // SHIFTS
        before = shift * parts

        def place(number):
            if (before + number) % self.every == self.every // 2:
                self.surroundings.take_turn()
            belt.place(before + number)

        belt.serve(self.station, before)
        recipes = (2, 1) if shift % 2 else (1, 2)
        every = {"change_every": 3 * self.every + 1, "drop_every": self.every - 7}
        plan = Plan(parts, scan_ms=0.3, recipes=recipes, reset_faults=True, **every)
        plc = SimulatedPlc(ModbusClient(self.config.line.modbus), plan, place)
        for number, outcome in enumerate(plc.run(), 1):
            right = belt.right_verdicts.pop(before + number)
            assert (outcome.part, outcome.problem) == (number, None)
            assert outcome.verdict == "uninspected" or (
                outcome.verdict == right and before + number not in belt.mishaps
            )
            self.counts[outcome.verdict.value] += 1
            if before + number not in belt.harmed:
                self.unharmed[outcome.verdict.value] += 1
        self.troubles.update({"change-over": plc.change_overs, "dropped connection": plc.reconnections})

    def restart_the_plc(self):
        """It goes down before it has acknowledged a good part 1, and then triggers a bad part 1."""
        self.trigger("good")
        self.trigger("dent")
        assert Verdict.ACCEPT not in self.results()
        self.troubles["PLC restart"] += 1

    def restart_the_station(self):
        """The Trigger of a bad part stands, and the PLC writes it again when a good part is in view."""
        old = self.station
        self.trigger("dent")
        with self.surroundings.page_is_up:
            old.stop()
            wait_until(lambda: self.station is not old and self.station.status().heartbeat, 120)
            wait_until(self.page_answers, 120)
        assert self.station.recipe.info == old.recipe.info
        self.trigger("good", clear_first=False)
        assert self.results() == [Verdict.UNINSPECTED]
        self.troubles["station restart"] += 1

    def page_answers(self):
        with suppress(OSError):
            return self.surroundings.page("/api/status")

    def trigger(self, kind, clear_first=True):
        """Triggers part 1 on a connection of its own, waits for the verdict, and leaves Trigger set."""
        before = Counter(self.station.status().counts)
        self.belt.show(PICTURES[kind])
        with closing(ModbusClient(self.config.line.modbus)) as plc:
            if clear_first:
                plc.write(Controls())
            plc.write(Controls(trigger=True, part_number=1))
        (verdict,) = wait_until(lambda: Counter(self.station.status().counts) - before)
        self.counts[verdict.value] += 1

    def results(self):
        verdicts = []
        with closing(ModbusClient(self.config.line.modbus)) as plc:
            wait_until(lambda: plc.read().status.result_valid)
            while (signals := plc.read()).status.result_valid:
                verdicts.append(VERDICTS[signals.result.verdict])
                plc.write(Controls(result_ack=True))
                plc.write(Controls())
        return verdicts


def main(folder, parts):
    config, stations = configure(folder), []

    class WatchedStation(Station):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            stations[:] = [self]

    def drive():
        wait_until(lambda: stations and stations[0].status().ready, 120)
        return Soak(stations, folder, parts).play()

    running.Station = WatchedStation
    with ThreadPoolExecutor() as pool:
        driving = pool.submit(drive)
        driving.add_done_callback(lambda _: os.kill(os.getpid(), signal.SIGTERM))
        while not driving.done():
            status = serving.serve(lambda: config, max_parts=None, as_json=True)
            gc.unfreeze()
    report = driving.result()
    assert status == 0
    with Records(config.records.folder) as records:
        newest = next(iter(records.find(newest_first=True, limit=1)))
    (folder / "report.json").write_text(json.dumps({**report, "newest_record": newest.result.part}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
