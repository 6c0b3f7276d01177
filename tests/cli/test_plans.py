"""`bench`, `run` and `build` with TensorRT plans, on stand-ins for TensorRT and the CUDA driver."""

import json
import os
import shutil
import socket

import cv2
import numpy as np
import pytest

from edgeinspect.inference.backends import is_installed
from tests.jetpack import install_gpu_stand_ins
from tests.tiny_models import selecting_model

BENCH = ("bench", "model.plan", "--frame", "128x128", "--seconds", "0.01", "--json")
UPGRADED = {"STAND_IN_TENSORRT_VERSION": "10.16.2"}


@pytest.fixture(scope="module")
def jetson(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    added = install_gpu_stand_ins(tmp_path_factory.mktemp("jetpack"))
    return os.environ | {name: os.pathsep.join(filter(None, (path, os.getenv(name)))) for name, path in added.items()}


def write_picture(path, grey):
    """With some texture, since a blank picture is not inspected."""
    cv2.imwrite(str(path), grey - 10 + 20 * (np.indices((64, 64)).sum(0) % 2).astype(np.uint8))


@pytest.fixture
def model(tmp_path):
    write_picture(tmp_path / "bad.png", 204)
    return selecting_model(tmp_path / "model.onnx", "TopK")


def test_a_plan_is_built_when_missing_and_again_after_an_upgrade(jetson, model, cli, tmp_path):
    first = cli(*BENCH, env=jetson)
    assert first.returncode == 0, first.stderr
    assert json.loads(first.stdout)["backend"] == "tensorrt" and "Building tensorrt fp16" in first.stderr

    run = ("run", "bad.png", "--model", "model.plan", "--json")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path.name}{os.getpid()}")
        upgraded = cli(*run, env=jetson | UPGRADED | {"NOTIFY_SOCKET": f"@{tmp_path.name}{os.getpid()}"})
        assert systemd.recv(100, socket.MSG_DONTWAIT).startswith(b"EXTEND_TIMEOUT_USEC=")
    assert "built with TensorRT 10.3.0 on Orin (sm_87), and this is 10.16.2" in upgraded.stderr
    assert json.loads(upgraded.stdout)["verdict"] == "scrap"

    # A plan that is built needs no ONNX Runtime, which can crash on a Jetson.
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    again = cli(*run, env=jetson | UPGRADED)
    assert json.loads(again.stdout)["verdict"] == "scrap" and "uilding" not in again.stderr
    (tmp_path / "onnxruntime.py").unlink()

    plan = (tmp_path / "model.plan").read_bytes()
    selecting_model(model, "NonMaxSuppression")
    changed = cli(*run, env=jetson)
    assert changed.returncode == 2 and "Rebuild it: edgeinspect build" in changed.stderr
    assert (tmp_path / "model.plan").read_bytes() == plan


@pytest.mark.skipif(is_installed("tensorrt"), reason="needs a device without TensorRT")
def test_a_missing_plan_says_what_is_lacking(model, cli):
    done = cli(*BENCH)
    assert done.returncode == 2 and "Install TensorRT" in done.stderr and "instead, name model.onnx" in done.stderr
    model.unlink()
    assert "edgeinspect build MODEL.onnx -o model.plan" in cli(*BENCH).stderr


def test_an_engine_that_no_cuda_graph_can_hold_is_launched_plainly(jetson, cli, tmp_path):
    selecting_model(tmp_path / "nms.onnx", "NonMaxSuppression")
    for name, grey in {"1-bright": 204, "2-dark": 40, "3-dim": 102}.items():
        write_picture(tmp_path / f"{name}.png", grey)
    done = cli("run", "1-bright.png", "2-dark.png", "3-dim.png", "--model", "nms.plan", "--json", env=jetson)
    assert done.returncode == 0, done.stderr
    found = [json.loads(line)["views"][0]["detections"] for line in done.stdout.splitlines()]
    assert [[round(each["score"], 2) for each in view] for view in found] == [[0.8], [], [0.4]]
