"""`cameras` and `capture`, and `run` on cameras other than Basler's."""

import json
import shutil
import threading
from contextlib import closing, nullcontext
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edgeinspect.app import capture
from edgeinspect.app.capture import Capture, save_pictures, trigger_edges
from edgeinspect.config.camera import CameraConfig
from edgeinspect.config.camera_logins import with_passwords
from edgeinspect.config.loading import load_config
from edgeinspect.config.recipe import FilesConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.sources.files import group_files
from edgeinspect.system.images import read_picture
from tests.sources.test_genicam import FAKE, fake_camera, in_own_network
from tests.sources.test_rtsp import PASSWORD, server  # noqa: F401
from tests.tiny_models import blob_model, noise

needs_aravis = pytest.mark.skipif(not shutil.which(FAKE), reason="needs Debian's aravis-tools")


@needs_aravis
def test_cameras_lists_a_gige_camera_by_the_name_that_opens_it(tmp_path):
    capture = f"capture {tmp_path} --camera genicam:GV07 --every 0 --count 1"
    done = in_own_network(f"unset PYLON_CAMEMU; $PY -m edgeinspect cameras --json; $PY -m edgeinspect {capture}")
    listed, saved = done.stdout.splitlines()
    fake = {"device": "genicam:GV07", "model": "Aravis Fake", "transport": "GigE Vision, 127.0.0.1"}
    assert fake in json.loads(listed) and cv2.imread(saved, cv2.IMREAD_UNCHANGED).shape == (512, 512)


@needs_aravis
def test_run_inspects_a_gige_camera_by_its_address(cli, tmp_path):
    with fake_camera() as fake:
        done = cli(
            "run", "--camera", fake.device, "--model", blob_model(tmp_path / "m.onnx"), "--max-parts", 3, "--json"
        )
    parts = [json.loads(line) for line in done.stdout.splitlines()]
    assert [part["views"][0]["source"] for part in parts[:3]] == [f"{fake.device}#{n}" for n in (1, 2, 3)], done.stderr


def test_capture_saves_a_picture_for_each_key_press(cli, tmp_path):
    done = cli("capture", "parts/good", "--camera", "basler0", input="\n\nq\n\n")
    assert done.returncode == 0 and "2 parts" in done.stderr
    assert done.stdout.split() == sorted(f"parts/good/{path.name}" for path in (tmp_path / "parts/good").iterdir())
    assert "Name a camera" in cli("capture", "parts").stderr


def test_capture_waits_for_the_cameras_own_trigger(tmp_path):
    with closing(Capture([CameraConfig()], tmp_path, hardware=True)) as taking:
        (camera,) = taking.cameras
        assert camera.trigger == "hardware"

        def signal():
            camera.set_feature("TriggerSource", "Software")
            assert not any(tmp_path.iterdir())
            camera.set_feature("TriggerSoftware", True)

        threading.Timer(0.3, signal).start()
        assert taking.wait_for_trigger() == list(tmp_path.iterdir()) != []


def test_an_edge_that_came_while_a_picture_was_saved_takes_no_picture(monkeypatch):
    totals = iter([0, 0, 1, 3, 3, 4])
    gpio = SimpleNamespace(list_chips=list, claim=lambda *_: nullcontext(), edges_so_far=lambda *_, **__: next(totals))
    monkeypatch.setattr(capture, "import_extra", lambda *_: gpio)
    edges = trigger_edges(None)
    next(edges), next(edges)
    assert list(totals) == []


@pytest.mark.parametrize("name", ["Mono8", "Mono12p", "BayerRG8", "RGB12", "YUYV", "NV12"])
def test_saved_pictures_read_back_as_seen_or_as_sent_and_group_by_part(tmp_path, name):
    picture = as_sent(noise(64, 48), name)
    seen = [save_pictures([("top", picture), ("rtsp://h/a_b", picture)], tmp_path) for _ in range(3)]
    assert len(set(tmp_path.iterdir())) == 6
    np.testing.assert_array_equal(read_picture(seen[0][0]).to_bgr(), picture.to_bgr())
    assert list(group_files([path for part in seen for path in part], FilesConfig(group_by="name"))) == seen
    (raw,) = save_pictures([("top", picture)], tmp_path, raw=True)
    np.testing.assert_array_equal(read_picture(raw, picture.pixel_format).pixels, picture.pixels)


@pytest.mark.parametrize(
    "device",
    [
        "rtsp://admin:hunter2@cam/live",
        "RTSP://admin:hunter2@:x@cam:554/live",
        "rtsp://cam/live?user=admin&Password=hunter2&channel=2",
        "rtsp://cam/user=admin_password=hunter2_channel=2",
        "gst:rtspsrc location=rtsp://admin:hunter2@cam/live ! decodebin",
        'gst:rtspsrc location=rtsp://cam user-id=admin user-pw="hunter2 hunter2" ! decodebin',
    ],
)
def test_a_config_holds_no_password_and_the_camera_still_gets_it(device):
    config = CameraConfig(device=device)
    assert "hunter2" not in repr(config) + config.model_dump_json() + config.label
    assert with_passwords(CameraConfig(**config.model_dump()).device) == device
    assert ("channel=2" in device) == ("channel=2" in config.device)


@pytest.mark.parametrize("address", ["rtps://a:hunter2@cam", "rtsp://a:hunter2 hunter2@cam", "rtsp://a:1/hunter2@cam"])
def test_a_mistyped_address_is_refused_without_its_password(tmp_path, address):
    (path := tmp_path / "line.yaml").write_text(f"camera: {address}")
    with pytest.raises(ConfigError, match="line 1") as raised:
        load_config(path)
    assert "hunter2" not in str(raised.value)


def test_a_password_reaches_no_output_record_archive_or_report(cli, tmp_path, server):  # noqa: F811
    camera = {"device": server.address, "trigger": "software", "latency_ms": 50}
    config = {"model": str(blob_model(tmp_path / "m.onnx")), "camera": camera, "records": {"folder": "records"}}
    (tmp_path / "edgeinspect.yaml").write_text(json.dumps(config))
    runs = [cli("run", "--max-parts", 2, "--json"), cli("run", server.address), cli("doctor", "--report", "report.txt")]
    assert "rtsp://viewer:***@127.0.0.1" in runs[0].stdout, runs[0].stderr
    stored = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "edgeinspect.yaml"]
    assert {"report.txt", "journal.sqlite"} <= {path.name for path in stored} and any(tmp_path.glob("*/recipes/*.yaml"))
    everything = b"".join(
        [*map(type(tmp_path).read_bytes, stored), *((run.stdout + run.stderr).encode() for run in runs)]
    )
    assert PASSWORD.partition("@")[0].encode() not in everything
