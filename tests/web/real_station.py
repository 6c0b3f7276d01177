"""`edgeinspect run` on the emulator, with a config file and a page."""

import re
import subprocess
import sys

from tests.stations import save_parts
from tests.tiny_models import blob_model
from tests.waiting import wait_until

CONFIG = """\
station: line-3  # by the door
model: blob.onnx
backend: onnxruntime
threads: 1
camera: {emulator_images: parts, rate_hz: 1}
part: {frame_timeout_ms: 30000}
fail_safe: {stall_s: 120}
records:
page: %s
recipes: [{number: 1, name: cap}, {number: 2, name: lid}]
"""


class Served:
    def __init__(self, folder, page):
        self.folder, self.config = folder, folder / "edgeinspect.yaml"
        blob_model(folder / "blob.onnx")
        save_parts(folder / "parts", "b")
        self.config.write_text(CONFIG % page)

    def __enter__(self):
        command = [sys.executable, "-m", "edgeinspect", "run"]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            self.url = wait_until(self._printed_url, 120)
        except BaseException:
            self.process.kill()
            raise
        return self

    def _printed_url(self):
        log = (self.folder / "log").read_text()
        assert self.process.poll() is None, log
        return (found := re.search(r"page: (\S+)\s", log)) and found[1]

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)
