"""A station with no camera or model, whose results a test hands out one by one."""

import subprocess
import time
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime, timezone

from edgeinspect.config.line import LineConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.status import StationStatus
from edgeinspect.core.verdicts import PartResult, RecipeInfo, Verdict
from edgeinspect.line.listeners import line_listeners

RECIPE = RecipeInfo(1, "one", "a1b2c3d4" * 8, "model.onnx", "0" * 64, "none", "fp32", ("dent",), ("polish", "plane"))
STATUS = StationStatus("cell", "ready", 1, dict.fromkeys(Verdict, 0), (), RECIPE, {1: "one", 2: "two"}, False)


def result(verdict, part=1, **changes):
    now = datetime.now(timezone.utc)
    return replace(PartResult(part, Verdict(verdict), None, "why", (), RECIPE, now, time.perf_counter(), 1), **changes)


def make_certificate(folder, name, alternative_names):
    """Self-signed. Returns the paths of the certificate and of its key."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}-key.pem"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -addext".split()
    command += [f"subjectAltName={alternative_names}", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class StandInStation:
    def __init__(self, listeners):
        self.listeners = listeners
        self.judge = None
        """Set it to a function of the PLC's part number, and each trigger is answered at once."""
        self.triggers = []
        self.texts = []
        self.parts = 0
        self.coils = []
        self.encoder_count = None
        self.camera_levels = []
        self._status = STATUS

    @property
    def faults(self):
        return {fault.code: fault for fault in self._status.faults}

    def change(self, **changes):
        self._status = replace(self._status, **changes)
        for listener in self.listeners:
            listener.on_status(self._status)

    def beat(self):
        self.change(heartbeat=self._status.heartbeat + 1)

    def give(self, verdict, **changes):
        self.parts += 1
        changes = {"recipe": self._status.recipe, "encoder_count": self.encoder_count, **changes}
        for listener in self.listeners:
            listener.on_result(result(verdict, self.parts, **changes))

    def status(self):
        return self._status

    def trigger(self, plc_part=None, *, refusal=None, waited_s=0, serial=None, expected_text=None):
        self.triggers.append(plc_part)
        self.texts.append((serial, expected_text))
        taken = self._status.ready and refusal is None
        for listener in self.listeners:
            listener.on_exposed(plc_part)
        if self.judge or not taken:
            self.give(self.judge(plc_part) if taken else "uninspected", plc_part=plc_part)
        return taken

    def request_recipe(self, number, *, required=False, by=None):
        answer = Future()
        if number in self._status.recipe_names:
            self.change(recipe=replace(RECIPE, number=number))
            answer.set_result(self._status.recipe)
        else:
            answer.set_exception(ConfigError(f"There is no recipe {number}."))
        return answer

    def raise_fault(self, fault):
        self._set_faults((self.faults | {fault.code: fault}).values())

    def clear_fault(self, code):
        self._set_faults([fault for fault in self._status.faults if fault.code != code])

    def reset_faults(self, *, by=None):
        self._set_faults([fault for fault in self._status.faults if not fault.latched])

    def save_part_zero_peer(self, peer):
        self._status = replace(self._status, part_zero_peer=peer)

    def set_encoder_count(self, count):
        self.encoder_count = count

    def start_coil(self, name, *, by=None):
        self.coils.append(name)

    def set_camera_output(self, line, active):
        self.camera_levels.append((line, active))

    def _set_faults(self, faults):
        self.change(faults=tuple(faults), state="faulted" if any(fault.stops_line for fault in faults) else "ready")


@contextmanager
def running(**line):
    """A stand-in station with the outputs of this `line` section started."""
    config = LineConfig.model_validate(line)
    station = StandInStation(line_listeners(config))
    station.line = config
    with ExitStack() as started:
        for listener in station.listeners:
            listener.start(station)
            started.callback(listener.close)
        station.change()
        yield station
