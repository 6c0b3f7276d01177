"""A station on Basler's emulator, and a belt that brings it parts and mishaps."""

import json
import random
import time

import cv2

from edgeinspect.config.loading import load_config
from edgeinspect.inference.detector import Detector
from edgeinspect.sources.basler.camera import BaslerCamera
from tests.ports import free_port
from tests.stations import fail_next_frames, unplug, wait_until
from tests.tiny_models import RED, blob_model, part

PICTURES = {"good": part(), "dent": part((40, 40, 70, 70)), "rust": part((40, 40, 70, 70, RED))}
RIGHT_VERDICTS = {
    1: {"good": "accept", "dent": "scrap", "rust": "rework"},
    2: {"good": "accept", "dent": "scrap", "rust": "scrap"},
}
MISHAPS = ("failed buffer", "camera stalls", "network stalls", "camera removed", "output is NaN")
WHITE_SPOT = part((5, 5, 20, 20, (255, 255, 255)))
DEADLINE_MS = 250
CONFIG = """
model: model.onnx
backend: onnxruntime
threads: 1
camera: {{emulator_images: emulator, {camera}}}
part: {{deadline_ms: {deadline_ms}, frame_timeout_ms: 20000}}
line:
  simulation: true
  {transport}: {settings}
recipes:
  - number: 1
    camera: {{gain_db: 0}}
    rules: [{{name: dents, class: dent}}, {{name: rust, class: rust, verdict: rework, route: polish}}]
  - number: 2
    camera: {{gain_db: 1}}
"""


def write_config(folder, transport="modbus", camera="trigger: software", deadline_ms=60_000, settings=None):
    blob_model(folder / "model.onnx", ("dent", "rust"), fault="nan_on_white")
    cv2.imwrite(str(folder / "in-view.bmp"), PICTURES["good"])
    # The emulator keeps a single file in memory, but reads a folder's files anew.
    (folder / "emulator").mkdir()
    for name in ("1.bmp", "2.bmp"):
        (folder / "emulator" / name).symlink_to(folder / "in-view.bmp")
    path = folder / "edgeinspect.yaml"
    settings = json.dumps(settings or {"port": free_port()})
    path.write_text(CONFIG.format(transport=transport, settings=settings, camera=camera, deadline_ms=deadline_ms))
    return load_config(path)


class Belt:
    """Puts a random part in front of the camera before each trigger, and now and then breaks something."""

    def __init__(self, station, folder, mishap_every, monkeypatch, stall_s=DEADLINE_MS * 1.3 / 1000):
        self.right_verdicts, self.mishaps = {}, {}
        self.harmed = set()
        """The parts that met a mishap, or were triggered while the station was still stalled by one."""
        self._folder, self._mishap_every = folder, mishap_every
        self.serve(station)
        self._random = random.Random(6)
        self._stalls, self._stall_s = set(), stall_s
        monkeypatch.setattr(BaslerCamera, "capture", self._stalling("camera stalls", BaslerCamera.capture))
        monkeypatch.setattr(Detector, "detect_many", self._stalling("network stalls", Detector.detect_many))

    def serve(self, station, parts_before=0):
        """Goes on with this station, whose next part is the belt's number `parts_before` + 1."""
        self._station, self._uncounted = station, parts_before - sum(station.status().counts.values())

    def show(self, picture):
        cv2.imwrite(str(self._folder / "next.bmp"), picture)
        (self._folder / "next.bmp").replace(self._folder / "in-view.bmp")

    def place(self, number):
        kind = self._random.choice(list(PICTURES))
        if number % self._mishap_every == 0:
            # A good part, so that only the station's own caution keeps it from being accepted.
            kind, self.mishaps[number] = "good", MISHAPS[len(self.mishaps) % len(MISHAPS)]
            # Nothing that is still under way may meet the mishap in this part's place.
            wait_until(lambda: sum(self._station.status().counts.values()) + self._uncounted == number - 1)
            self._cause(self.mishaps[number])
        self.right_verdicts[number] = RIGHT_VERDICTS[self._station.status().recipe.number][kind]
        if number in self.mishaps or self._stalls:
            self.harmed.add(number)
        self.show(WHITE_SPOT if self.mishaps.get(number) == "output is NaN" else PICTURES[kind])

    def _cause(self, mishap):
        if mishap == "failed buffer":
            fail_next_frames(self._station)
        elif mishap == "camera removed":
            unplug(self._station)
        elif mishap.endswith("stalls"):
            self._stalls.add(mishap)

    def _stalling(self, mishap, method):
        def stalling(*args):
            if mishap in self._stalls:
                time.sleep(self._stall_s)
                self._stalls.discard(mishap)
            return method(*args)

        return stalling
