"""Long runs of `edgeinspect run` as a process of its own, on a taught model, seen only through the PLC and the page."""

import json
import random
import shutil
import signal
import subprocess
import sys
import urllib.request
from collections import Counter
from contextlib import suppress

import cv2
import psutil
import pytest
import yaml

from edgeinspect.app.teaching import teach_from_folders
from edgeinspect.config.loading import load_config
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.simulator import Plan, SimulatedPlc
from edgeinspect.line.plc.transports import build_transport
from edgeinspect.records.reading import Records
from tests.line.plc.plc_servers import plc_server
from tests.ports import free_port
from tests.sources.test_genicam import FAKE, SMALL, fake_camera, opened
from tests.teaching.parts import plate
from tests.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600), pytest.mark.usefixtures("backbones")]
SIDE = 320
TOOLS = {
    "scale": {"mm_per_pixel": 0.1},
    "locate": {"picture": "master.png", "zone": "plate"},
    "region": {"crop": [64, 64, 256, 256]},
    "zones": {"plate": [56, 56, 264, 264], "bore": [79, 79, 139, 139]},
    "measures": [{"name": "bore", "kind": "diameter", "zone": "bore", "min_mm": 3.2, "max_mm": 3.8}],
}


class Line:
    """The station's process, and its PLC."""

    def __init__(self, folder, settings):
        self.folder, self.port, self.process, self.verdicts = folder, free_port(), None, Counter()
        settings |= {"model": "part.onnx", "records": {"folder": "records"}, "page": {"port": self.port}}
        (folder / "edgeinspect.yaml").write_text(yaml.safe_dump(settings | {"part": {"deadline_ms": 2000}}))
        self.config = load_config(folder / "edgeinspect.yaml")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def start(self):
        command = [sys.executable, "-m", "edgeinspect", "run"]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers, 180)

    def _answers(self):
        assert self.process.poll() is None
        with suppress(OSError):
            return self.page("/api/status")

    def page(self, path, body=None, kind="application/json"):
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", body, {"Content-Type": kind})
        with urllib.request.urlopen(request, timeout=60) as reply:
            return json.load(reply)

    def shift(self, parts, place=lambda number: None, **plan):
        """Returns each part's verdict, from a freshly started PLC."""
        ((section, settings),) = self.config.line.plcs.items()
        connection = build_transport(section, settings, PlcLink(self.config.line.handshake)).plc_side()
        plan = Plan(parts, rate_hz=15, timeout_s=120, reset_faults=True, drop_every=97, **plan)
        outcomes = list(SimulatedPlc(connection, plan, place).run())
        assert [(each.part, each.problem) for each in outcomes] == [(n, None) for n in range(1, parts + 1)]
        verdicts = [each.verdict.value for each in outcomes]
        self.verdicts.update(verdicts)
        return verdicts

    def recorded(self):
        with Records(self.config.records.folder) as records:
            return Counter(each.result.verdict.value for each in records.find())

    def memory_mb(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def stop_cleanly(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0
        assert self.recorded() == self.verdicts


def on_the_belt(seed, fault=None, degrees=None):
    chance = random.Random(seed)
    move = cv2.getRotationMatrix2D((96, 96), chance.uniform(0, 360) if degrees is None else degrees, 1)
    move[:, 2] += [64 + (degrees is None) * chance.uniform(-8, 8) for _ in "xy"]
    pixels = cv2.warpAffine(plate(seed, fault)[0], move, (SIDE, SIDE), borderValue=(70, 70, 70))
    return pixels * 0 + 70 if fault == "empty" else pixels


def test_located_parts_over_s7_while_the_page_teaches_and_the_station_is_killed(tmp_path):
    def show(pixels):
        cv2.imwrite(str(tmp_path / "next.bmp"), pixels)
        (tmp_path / "next.bmp").replace(tmp_path / "in-view.bmp")

    def shift():
        faults = chance.choices([None, "scratch", "stain", "missing", "empty"], [6, 1, 1, 1, 1], k=400)
        verdicts = line.shift(len(faults), lambda n: show(on_the_belt(chance.randrange(50, 10**6), faults[n - 1])))
        seen.update(zip(faults, verdicts, strict=True))

    for name in ("good", "emulator"):
        (tmp_path / name).mkdir()
    for seed in range(40):
        cv2.imwrite(str(tmp_path / f"good/{seed}.png"), on_the_belt(seed))
    cv2.imwrite(str(tmp_path / "master.png"), on_the_belt(0, degrees=0))
    show(on_the_belt(0))
    for name in ("1.bmp", "2.bmp"):  # The emulator keeps a single file in memory, but reads a folder's files anew.
        (tmp_path / "emulator" / name).symlink_to(tmp_path / "in-view.bmp")
    chance, seen, camera = random.Random(0), Counter(), {"emulator_images": "emulator", "trigger": "software"}
    with plc_server("s7") as server:
        line = Line(tmp_path, TOOLS | {"camera": camera, "line": {"simulation": True, "s7": server}})
        teach_from_folders(tmp_path / "good", tmp_path / "part.onnx", fast=True, config=line.config.recipe())
        with line:
            shift()
            wait_until(lambda: line.recorded() == line.verdicts)
            line.process.kill()
            line.process.wait()
            line.start()
            shift()
            memory_mb = line.memory_mb()
            for path in sorted((tmp_path / "good").iterdir())[:10]:
                line.page("/api/teach/upload?purpose=teach&bad=false", path.read_bytes(), "application/octet-stream")
            assert line.page("/api/teach/job", b'{"kind": "teach", "fast": true}')["job"]["running"]
            for _ in range(3):
                shift()
            taught = wait_until(lambda: not (state := line.page("/api/teach"))["job"]["running"] and state, 900)
            assert taught["job"]["error"] is None and taught["teaching"]["current"]
            assert line.memory_mb() < memory_mb + 20
            line.stop_cleanly()
    print(seen)
    assert [fault for fault, verdict in seen if verdict == "accept"] == [None]
    assert seen[None, "accept"] > 0.93 * sum(count for (fault, _), count in seen.items() if fault is None)


@pytest.mark.skipif(not shutil.which(FAKE), reason="needs Debian's aravis-tools")
def test_a_genicam_camera_over_logix_that_loses_packets_and_dies(tmp_path):
    (tmp_path / "good").mkdir()
    with fake_camera("-r", "5") as fake, plc_server("logix") as server:
        with opened(rate_hz=100) as camera:
            camera.start()
            for number in range(260):  # Its picture is a ramp that moves on with each frame, 255 times.
                if picture := camera.grab(5).picture:
                    cv2.imwrite(str(tmp_path / f"good/{number}.png"), picture.pixels)
        teach_from_folders(tmp_path / "good", tmp_path / "part.onnx", fast=True)
        settings = {"device": fake.device, "trigger": "software", **SMALL}
        with Line(tmp_path, {"camera": settings, "line": {"logix": server | {"poll_ms": 20}}}) as line:
            for _ in range(3):
                assert line.shift(100).count("accept") > 70
                with fake.unplugged():
                    assert set(line.shift(5, wait_for_ready=False)) == {"uninspected"}
            line.stop_cleanly()
