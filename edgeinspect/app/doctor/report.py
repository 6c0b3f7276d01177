"""Writes `doctor --report`: one text file, without secrets or pictures, that shows others what a station is like."""

import json
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from importlib import metadata
from pathlib import Path

from edgeinspect.app.doctor.examination import service_is_running
from edgeinspect.config.loading import USUAL_PLACES, Config, default_config, load_config
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import CameraError, ConfigError, EdgeInspectError
from edgeinspect.evaluation.bench import Workload, bench
from edgeinspect.inference.backends import processor_name
from edgeinspect.sources.camera import list_cameras, open_camera
from edgeinspect.system.sysfs import read_value

TITLE = "edgeinspect doctor report"
LOG_LINES = 300
_WORKLOAD = Workload((2592, 2048), "BayerRG8", seconds=2)
_BOARD_FILES = (
    "proc/device-tree/model",
    "etc/nv_tegra_release",
    "etc/rpi-issue",
    "var/lib/nvpmodel/status",
    "sys/devices/system/cpu/present",
    "sys/devices/system/cpu/online",
)
_CAMERA_FEATURES = ("DeviceFirmwareVersion", "Width", "Height", "ExposureTime", "ExposureTimeAbs", "TriggerSource")
_HIDDEN = "[hidden]"
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*(?=@)")
# It reads the file as text, since a config that does not load has passwords too, and messages may quote them.
_PASSWORD_IN_YAML = re.compile(r"""\bpas+w(?:or)?d["']? *[:=]\s*(?:"([^"\n]+)"|'([^'\n]+)'|[*&!]?([^\s,}]+))""", re.I)


class DoctorReport:
    """Each line is written at once, so that a driver that crashes the process leaves all that came before it."""

    def __init__(self, path: Path, config_path: Path | None, root: Path = Path("/")) -> None:
        if path.is_file() and (start := read_value(path)) and not start.startswith(TITLE):
            raise ConfigError(f"{path} exists and is not a report, so it is left alone. Choose another name.")
        config_path = config_path or next((place for place in USUAL_PLACES if os.access(place, os.R_OK)), None)
        self._root, self._config = root, default_config()
        with suppress(EdgeInspectError, OSError):  # The checks say why.
            self._config = load_config(config_path)
        self._secrets = sorted(_secrets(self._config, config_path), key=len, reverse=True)
        self._file = path.open("w", buffering=1, encoding="utf-8", errors="backslashreplace")
        self.write(f"{TITLE}, {datetime.now().astimezone():%Y-%m-%d %H:%M %Z}")
        self._section("Versions", _versions)
        self._section("Board", self._board)
        self._section("Log", _log)
        self.write("\n== Checks")

    def write(self, text: str) -> None:
        for secret in self._secrets:
            text = text.replace(secret, _HIDDEN)
        print(_LOGIN_IN_URL.sub(_HIDDEN, text), file=self._file)

    def finish(self) -> None:
        """Adds the parts that use the cameras and the model."""
        self._section("Cameras", self._cameras)
        self._section("Benchmark", self._benchmark)

    def close(self) -> None:
        self._file.close()

    def _section(self, title: str, lines: Callable[[], Iterable[str]]) -> None:
        self.write(f"\n== {title}")
        try:
            for line in lines():
                self.write(line)
        except Exception as error:  # Whatever fails here is what the report is for.
            self.write(f"This failed: {type(error).__name__}: {error}")

    def _board(self) -> Iterator[str]:
        yield f"processor: {platform.machine()}, {processor_name()}"
        yield f"kernel: {platform.release()}"
        yield from re.findall(r"^PRETTY_NAME=.*", read_value(self._root / "etc/os-release"), re.M)
        yield from re.findall(r"^Mem(?:Total|Available):.*", read_value(self._root / "proc/meminfo"), re.M)
        yield from (f"/{name}: {value}" for name in _BOARD_FILES if (value := read_value(self._root / name)))
        for zone in sorted(self._root.glob("sys/class/thermal/thermal_zone*")):
            yield f"{read_value(zone / 'type') or zone.name}: {read_value(zone / 'temp') or 'no reading'}"

    def _cameras(self) -> Iterator[str]:
        yield from [f"{each.device}: {each.model}, {each.transport}" for each in list_cameras()] or ["None found."]
        for settings in () if service_is_running(self._root) else self._config.recipe().cameras:
            try:
                with closing(open_camera(settings)) as camera:
                    values = {name: camera.get_feature(name) for name in _CAMERA_FEATURES}
                    yield f"{camera}: {', '.join(f'{name} {value}' for name, value in values.items() if value)}"
            except CameraError as error:
                yield str(error)

    def _benchmark(self) -> Iterator[str]:
        if service_is_running(self._root):
            yield "Not run, since it would slow the running station. Stop the service to include it."
            return
        recipe = self._config.recipe()
        # The recipe's regions and rules are for its own camera's frames, which these are not.
        for model in recipe.model_list:
            backend, tile = model.backend or recipe.backend, recipe.tile if model.tile is None else model.tile
            bare = RecipeConfig(model=model.path, backend=backend, threads=recipe.threads, tile=tile)
            yield json.dumps(bench(bare, _WORKLOAD, self._config.energy).to_json(_WORKLOAD), indent=1)


def _versions() -> Iterator[str]:
    yield f"Python {platform.python_version()}"
    names = {"edgeinspect", "pip", "tensorrt", "pycuda"}
    with suppress(metadata.PackageNotFoundError):
        names |= {re.split(r"[^\w.-]", requirement)[0] for requirement in metadata.requires("edgeinspect") or ()}
    for name in sorted(names, key=str.lower):
        with suppress(metadata.PackageNotFoundError):
            yield f"{name} {metadata.version(name)}"


def _log() -> Iterator[str]:
    if shutil.which("journalctl") is None:
        yield "This device has no journal."
        return
    command = ["journalctl", "--unit=edgeinspect", f"--lines={LOG_LINES}", "--no-pager", "--no-hostname"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30)
    # Its standard error says when this user may not read the journal.
    yield (done.stderr + done.stdout).strip()


def _secrets(config: Config, path: Path | None) -> set[str]:
    secrets = {login.plain_password or "" for login in (config.line.mqtt, config.line.opcua) if login}
    if path and path.is_file():
        secrets |= {"".join(spellings) for spellings in _PASSWORD_IN_YAML.findall(read_value(path))}
    if config.page and config.page.password_file:
        secrets |= {line.strip() for line in read_value(config.page.password_file).splitlines()}
    return secrets - {""}
