"""Each way to install the last commit, followed as a user would."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from edgeinspect.cli.main import COMMANDS

PROJECT = Path(__file__).parents[1]
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

SEALED = 'ip link set lo up; mount --bind -o ro "$0" "$0"; exec "$@"'
FETCH_FROM_THE_DEMO = """
import re, subprocess, urllib.request

with subprocess.Popen(["edgeinspect", "demo", "bamboo", "--json"], stdout=-1, stderr=-1, text=True) as demo:
    try:
        url = next(found[0] for line in demo.stderr if (found := re.search("http://127.0.0.1:\\\\d+/", line)))
        demo.stdout.readline()
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        page = fetch(url).read().decode()
        files = re.findall('(?:src|href)="/?([^"#:]+)"', page)
        assert files and all(fetch(url + file).read() for file in files)
        print(fetch(url + "metrics").read().decode())
    finally:
        demo.terminate()
"""


def output_of(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


def assert_demo_verdicts(lines):
    assert Counter(json.loads(line)["verdict"] == "accept" for line in lines.splitlines()) == {True: 2, False: 1}
    assert "uninspected" not in lines


def clone_into(folder):
    output_of("git", "clone", PROJECT, folder)
    return folder


class PlainInstall:
    """An environment with no extras, whose commands find it read-only, and find no network and no checkout."""

    def __init__(self, folder):
        self.folder, self.work = folder / "my environment", folder / "work"
        self.work.mkdir()
        output_of(sys.executable, "-m", "venv", self.folder)

    def install(self, source):
        checkout = clone_into(self.work / "checkout")
        pip = [self.folder / "bin/python", "-m", "pip"]
        if source == "git":
            package = f"git+{checkout.as_uri()}"
        else:
            output_of(sys.executable, "-m", "build", f"--{source}", checkout)
            (package,) = (checkout / "dist").iterdir()
        output_of(*pip, "uninstall", "--yes", "edgeinspect")
        output_of(*pip, "install", package)
        shutil.rmtree(checkout)

    def run(self, command, *more, status=0):
        sealed = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-ec", SEALED, self.folder]
        environment = {"PATH": f"{self.folder / 'bin'}:{os.defpath}:/usr/sbin", "HOME": self.folder}
        return output_of(*sealed, *command.split(), *more, status=status, cwd=self.work, env=environment)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """With the wheel, and with `model.onnx` and the data set `parts` in its working folder."""
    plain = PlainInstall(tmp_path_factory.mktemp("plain"))
    plain.install("wheel")
    shutil.copy(next(plain.folder.rglob("packaged/bamboo.onnx")), plain.work / "model.onnx")
    plain.run("edgeinspect render bamboo -o parts --count 30")
    return plain


def test_the_readmes_demo_from_a_clean_clone(tmp_path):
    checkout = clone_into(tmp_path / "my checkout")
    assert_demo_verdicts(output_of(checkout / "scripts/demo", "--max-parts", "3", "--json", cwd=tmp_path))
    assert output_of("git", "status", "--short", cwd=checkout) == ""


@pytest.mark.parametrize("source", ["sdist", "git", "wheel"])
def test_both_demos(plain, source):
    plain.install(source)
    for kind in ("cylinder", "bamboo"):
        assert_demo_verdicts(plain.run(f"edgeinspect demo {kind} --max-parts 3 --json"))


def test_the_plain_install_is_light_and_the_seal_holds(plain):
    installed = {package["name"] for package in json.loads(plain.run("python -m pip list --format=json"))}
    assert "onnxruntime" in installed and not installed & {"torch", "openvino"}
    assert "Read-only" in plain.run("touch", plain.folder / "new", status=1)
    assert [link["ifname"] for link in json.loads(plain.run("ip -json link show up")) if link] == ["lo"]


def test_every_command_has_help(plain):
    for command in COMMANDS:
        assert f"edgeinspect {command}" in plain.run(f"edgeinspect {command} --help")


def test_a_station_is_built_judged_and_run(plain):
    plain.run("edgeinspect build model.onnx --backend onnxruntime --data parts -o model.engine")
    assert json.loads(plain.run("edgeinspect bench model.engine --seconds 1 --json"))["backend"] == "onnxruntime"
    assert json.loads(plain.run("edgeinspect eval model.engine --data parts --json"))["map50"] > 0.5
    (plain.work / "station.yaml").write_text("model: model.engine\nrecords: {folder: records}")
    plain.run("edgeinspect validate --config station.yaml --data parts --report report.html")
    assert "model.engine" in (plain.work / "report.html").read_text()
    assert len(plain.run("edgeinspect run parts/images --config station.yaml --json").splitlines()) == 30
    assert plain.run("edgeinspect records --config station.yaml --count").split()[0] == "30"


def test_the_page_and_the_metrics(plain):
    assert re.search("^edgeinspect_", plain.run("python -c", FETCH_FROM_THE_DEMO), re.MULTILINE)


@pytest.mark.parametrize(
    ("extra", "command", "line"),
    [
        ("train", "train --data parts", "{}"),
        ("train", "evolve --data parts", "{}"),
        ("train", "export best.pt -o new.onnx", "{}"),
        ("train", "compress best.pt --speed-up 2", "{}"),
        ("train", "explain best.pt parts/images", "{}"),
        ("openvino", "bench model.onnx --backend openvino", "{}"),
        ("openvino", "build model.onnx --backend openvino", "{}"),
        ("ncnn", "build model.onnx --backend ncnn", "{}"),
        ("modbus", "plc-sim --config line.yaml", "{modbus: {address: 127.0.0.1}}"),
        ("modbus", "run --config line.yaml", "{simulation: true, modbus: {address: 127.0.0.1}}"),
        ("opcua", "run --config line.yaml", "{simulation: true, opcua: {address: 127.0.0.1}}"),
        ("s7", "run --config line.yaml", "{simulation: true, s7: {address: 127.0.0.1, db: 1}}"),
        ("logix", "plc-sim --config line.yaml", "{logix: {address: 127.0.0.1}}"),
        ("mqtt", "run --config line.yaml", "{simulation: true, mqtt: {host: 127.0.0.1}}"),
        ("gpio", "run --config line.yaml", "{simulation: true, gpio: {accept: GPIO22, heartbeat: GPIO25}}"),
    ],
)
def test_a_missing_extra_is_named(plain, extra, command, line):
    (plain.work / "best.pt").touch()
    camera = "camera: {emulator_images: parts/images/val, trigger: software}\npart: {deadline_ms: 200}"
    (plain.work / "line.yaml").write_text(f"model: model.onnx\n{camera}\nline: {line}")
    assert f"pip install '.[{extra}]'" in plain.run(f"edgeinspect {command}", status=2)


def pulled_in(requirement, found):
    """Adds to `found` each (name, extra) that installing `requirement` brings."""
    for extra in ("", *requirement.extras):
        if (key := (canonicalize_name(requirement.name), extra)) not in found:
            found.add(key)
            for needed in map(Requirement, metadata.requires(requirement.name) or []):
                if not needed.marker or needed.marker.evaluate({"extra": extra}):
                    pulled_in(needed, found)
    return found


def declared_licence(name):
    """Some put whole texts under `License`, whose first line is the package's own."""
    fields = metadata.metadata(name)
    classifiers = [each for each in fields.get_all("Classifier", []) if each.startswith("License")]
    return " ".join([fields.get("License-Expression", ""), fields.get("License", "").partition("\n")[0], *classifiers])


def test_nothing_that_an_install_pulls_in_is_gpl():
    licences = {name: declared_licence(name) for name, _ in pulled_in(Requirement("edgeinspect[all,tensorrt]"), set())}
    assert {"numpy", "torch", "asyncua", "markupsafe"} <= set(licences)
    gpl = re.compile(r"\bA?GPL|(?<!Lesser )(?<!Library )General Public", re.IGNORECASE)
    assert {name: licence for name, licence in licences.items() if gpl.search(licence) or not licence.strip()} == {}
