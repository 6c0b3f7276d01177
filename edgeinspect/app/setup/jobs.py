"""Runs teaching or validating in a process of its own, which can be watched and cancelled."""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any


class Job:
    """`order` is what `worker.main` reads. The process ends with this one, since it watches its standard input."""

    def __init__(self, order: dict[str, Any]) -> None:
        self.order = order
        self.share = 0.0
        self.error: str | None = None
        self.cancelled = False
        self.process = subprocess.Popen(
            [sys.executable, "-m", "edgeinspect.app.setup.worker", json.dumps(order)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Linux shares the cores between sessions first.
        )
        self._follower = threading.Thread(target=self._follow, name="set-up job", daemon=True)
        self._follower.start()

    @property
    def running(self) -> bool:
        return self._follower.is_alive()

    def cancel(self) -> None:
        if self.running:
            self.cancelled = True
            self.process.kill()
            self._follower.join()

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.order["kind"], "running": self.running, "share": self.share, "error": self.error}

    def _follow(self) -> None:
        with self.process as process:
            for line in process.stdout or ():
                with suppress(ValueError):  # The last line of a killed process may be cut off.
                    said = json.loads(line)
                    self.share, self.error = said.get("share", self.share), said.get("error")
            process.wait()
        if process.returncode and not (self.error or self.cancelled):
            self.error = f"It ended with status {process.returncode}. The memory may have run out: see the log."
