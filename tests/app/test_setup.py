import asyncio
import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from starlette.requests import Request

from edgeinspect.app.setup import pictures, shapes
from edgeinspect.app.setup.preview import _OpenCamera
from edgeinspect.app.setup.session import SetupSession
from edgeinspect.config.camera import CameraConfig
from edgeinspect.config.loading import load_config
from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError, ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.status import PAUSED
from edgeinspect.web.logins import Visitor
from edgeinspect.web.teach_api import StationTeachApi
from tests.line.stand_in import RECIPE
from tests.stations import running, save_parts, wait_until
from tests.teaching.parts import plate
from tests.tiny_models import blob_model

ENGINEER = Actor("page", "ada")
BORE = (0.2, 0.2, 0.27, 0.27)


def made(seed, fault=None):
    return Picture(plate(seed, fault)[0], PIXEL_FORMATS["BGR8"])


def finished(session, kind):
    session.start_job(1, kind)
    session.job.process.wait(300)
    wait_until(lambda: not session.job.running)
    assert session.job.error is None
    return session.state(1)


@pytest.fixture
def session(tmp_path):
    session = SetupSession(tmp_path / "edgeinspect.yaml", beside_station=False)
    session.add_picture(1, made(0), "teach", bad=False)
    yield session
    session.cancel_job()


def test_no_picture_both_teaches_and_validates(session):
    with pytest.raises(ConfigError, match="already there, as OK to teach"):
        session.add_upload(1, cv2.imencode(".bmp", plate(0)[0])[1].tobytes(), "validate", bad=False)
    with pytest.raises(ConfigError, match="cannot validate"):
        session.move_picture(1, session.state(1)["pictures"][0]["id"], "validate", bad=False)


def test_what_is_past_a_limit_or_no_picture_is_refused(session, monkeypatch):
    with pytest.raises(ImageError, match="damaged"):
        session.add_upload(1, b"<svg/>", "teach", bad=False)
    with pytest.raises(ConfigError, match="50 megapixels"):
        session.add_picture(1, Picture(np.zeros((7100, 7100), np.uint8), PIXEL_FORMATS["Mono8"]), "teach", bad=True)
    with pytest.raises(ConfigError, match="only in the config file"):
        session.change_settings(1, {"device": "gst:videotestsrc"})
    with pytest.raises(ConfigError, match="removed"):
        session.remove_picture(1, "../../edgeinspect")
    monkeypatch.setitem(pictures.MOST_PICTURES, ("teach", False), 1)
    monkeypatch.setattr(shapes, "MOST_SHAPES", 1)
    with pytest.raises(ConfigError, match="room for 1 good"):
        session.add_picture(1, made(1), "teach", bad=False)
    session.add_shape(1, "ignore", "", BORE)
    with pytest.raises(ConfigError, match="1 shapes"):
        session.add_shape(1, "ignore", "", BORE)
    assert len(session.state(1)["pictures"]) == len(session.state(1)["shapes"]) == 1


def test_an_outline_becomes_a_mask_and_goes_when_the_part_is_called_good(session):
    added, kept = session.add_picture(1, made(1, "stain"), "teach", bad=True), session.workspace(1).pictures
    session.outline_defects(1, added, [[(0.5, 0), (1, 0), (1, 0.25), (0.5, 0.25)]])
    rows, columns = np.nonzero(cv2.imread(str(kept.masks / f"{added}.png"), cv2.IMREAD_GRAYSCALE))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (96, 0, 191, 48)
    session.move_picture(1, added, "teach", bad=False)
    assert not list(kept.masks.iterdir()) and not kept.outlines(kept.get(added))


def test_a_loop_becomes_a_polygon_though_it_crosses_itself_where_it_closes(session):
    session.add_shape(1, "zone", "rim", outline=[(0.1, 0.1), (0.9, 0.1), (0.5, 0.9), (0.15, 0.05)])
    (shape,) = session.state(1)["shapes"]
    shares = np.divide(shape["points"], session.state(1)["sample_size"])
    assert cv2.contourArea(shares.astype(np.float32)) == pytest.approx(0.3, abs=0.02)


def test_shapes_come_and_go_and_leave_typed_keys_alone(session):
    typed = "zones: {mine: [1, 1, 50, 50]}\nmeasures: [{name: typed, kind: brightness, zone: mine, channel: red}]\n"
    session.config_path.write_text(typed)
    with pytest.raises(ConfigError, match="needs a scale"):
        session.add_shape(1, "diameter", "bore", BORE)
    session.change_settings(1, {"mm_per_pixel": 0.5})
    before = session.workspace(1).recipe()
    kinds = ["region", "ignore", "zone", "locate", "diameter", "width", "brightness", "code"]
    for kind in kinds:
        session.add_shape(1, kind, f"{kind}: #1", (0.1, 0.1, 0.4, 0.4))
    with pytest.raises(ConfigError, match="already a shape"):
        session.add_shape(1, "code", "mine", BORE)
    session.set_limits(1, "diameter: #1", (16, None))
    drawn = [shape for shape in session.state(1)["shapes"] if shape["name"] != "typed"]
    assert [shape["kind"] for shape in drawn if shape["limits"] == (16, None)] == ["diameter"]
    assert sorted(shape["kind"] for shape in drawn) == sorted(kinds)
    for shape in drawn:
        session.remove_shape(1, shape["kind"], shape["name"])
    assert session.workspace(1).recipe() == before and session.config_path.read_text() == typed


def test_a_new_recipe_takes_the_camera_and_goes_with_its_draft(session):
    session.config_path.write_text("name: old\ncamera: {device: basler1, exposure_us: 500}\n")
    session.begin_recipe(2, like=1)
    session.change_settings(2, {"name": "new"})
    session.begin_recipe(2, like=1)
    state = session.state(2)
    assert [each["name"] for each in state["recipes"]] == ["old", "new"] and state["camera"]["exposure_us"] == 500
    session.discard(2)
    assert len(session.workspace(2).config().recipes) == 1


def test_a_cameras_password_is_kept_but_never_shown(session):
    session.change_settings(1, {"device": "rtsp://ada:secret@127.0.0.1/a"})
    session.change_settings(1, {"rate_hz": 3})
    assert "secret" not in str(session.state(1)) and "secret" in session.workspace(1).draft.changes["camera"]["device"]


def test_only_what_was_validated_goes_live(session):
    session.change_settings(1, {"device": "basler0", "mm_per_pixel": 0.5})
    session.add_picture(1, made(1), "validate", bad=False)
    session.add_picture(1, made(2, "missing"), "validate", bad=True)
    with pytest.raises(ConfigError, match="Teach it first"):
        session.start_job(1, "validate")
    session.add_shape(1, "diameter", "bore", (0.62, 0.1, 0.89, 0.37))
    assert session.try_tools(1)["values"]["bore"] == pytest.approx(17, abs=1)
    with pytest.raises(ConfigError, match="Validate"):
        session.go_live(1, ENGINEER)
    checks = finished(session, "validate")["validation"]["checks"]
    assert (checks[1]["wrong"], checks[1]["parts"]) == (0, 1)
    session.set_limits(1, "bore", (1, 2))
    with pytest.raises(ConfigError, match="Validate"):
        session.go_live(1, ENGINEER)
    session.set_limits(1, "bore", (None, None))
    overridden = Mock(return_value=replace(RECIPE, number=1))
    with pytest.raises(ConfigError, match="options that override"):
        session.go_live(1, ENGINEER, overridden)
    assert overridden.call_count == 2 and not session.config_path.exists()
    assert session.go_live(1, ENGINEER).checksum == session.state(1)["validation"]["checksum"]
    assert load_config(session.config_path).recipe().measures[0].name == "bore"


def validated_with_a_model(session):
    """Returns the model of a draft that may go live."""
    workspace = session.workspace(1)
    model = blob_model(session.config_path.with_name("blob.onnx"))
    workspace.draft.edit({"model": model, "backend": "onnxruntime", "threads": 1, "camera": "basler0"})
    basis, checksum = workspace.validation_basis(workspace.recipe()), workspace.draft.self_test().checksum
    workspace.save_validation({"basis": basis, "checksum": checksum, "outcome": "pass"})
    return model


def test_a_model_that_was_replaced_after_its_validation_does_not_go_live(session):
    blob_model(validated_with_a_model(session), ("dent", "rust"))
    with pytest.raises(ConfigError, match="changed since the validation"):
        session.go_live(1, ENGINEER)
    assert not session.config_path.exists()


def test_a_paused_station_stays_paused_if_going_live_fails(session):
    validated_with_a_model(session)
    live, station, asked = Mock(), Mock(), []
    live.status.faults = [PAUSED]

    async def ask(action, paused, actor):
        asked.append((action, paused))
        live.status.faults = [PAUSED] * paused

    station.ask, station.reloader.return_value = ask, Mock(side_effect=ConfigError("The camera refuses."))
    request = Request({"type": "http", "query_string": b"recipe=1", "user": Visitor("ada", "engineer")})
    with pytest.raises(ConfigError, match="camera refuses"):
        asyncio.run(StationTeachApi(session.config_path, live, station)._go_live(request))
    assert asked == []


def test_the_service_finds_the_pictures_that_were_collected_without_it(session, monkeypatch, tmp_path):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "the service's"))
    assert len(session.state(1)["pictures"]) == 1


def test_a_drafts_model_goes_with_it_unless_the_config_names_it(session):
    workspace = session.workspace(1)
    named, unused = (workspace.folder / "files" / name for name in ("named.onnx", "unused.onnx"))
    for model in (named, unused):
        workspace.mark_model(model, draft=True)
        model.touch()
    session.config_path.write_text(f"recipes: [{{number: 1}}, {{number: 2, model: '{named}'}}]\n")
    workspace.draft.edit({"model": unused})
    workspace.remove_unused_models()
    assert unused.exists()
    session.discard(1)
    assert named.exists() and not unused.exists()


def test_beside_a_station_a_job_has_the_lowest_priority_and_can_be_cancelled(tmp_path):
    session = SetupSession(tmp_path / "edgeinspect.yaml", beside_station=True)
    for seed in range(5):
        session.add_picture(1, made(seed), "teach", bad=False)
    session.start_job(1, "teach", fast=True)
    process = session.job.process
    wait_until(lambda: Path(f"/proc/{process.pid}/oom_score_adj").read_text() == "1000\n")
    assert (os.getpriority(os.PRIO_PROCESS, process.pid), os.getsid(process.pid)) == (19, process.pid)
    with pytest.raises(ConfigError, match="under way"):
        session.add_picture(1, made(9), "teach", bad=False)
    session.cancel_job()
    state = session.state(1)
    assert process.returncode and not (state["job"]["running"] or state["job"]["error"] or state["changed"])


def test_the_preview_needs_no_trigger_and_puts_the_cameras_settings_back(tmp_path, monkeypatch):
    pytest.importorskip("pypylon")
    config = CameraConfig(emulator_images=save_parts(tmp_path, "g"), trigger="software", exposure_us=900)
    with closing(_OpenCamera()) as preview:
        frame, emulated = preview.frame(config)
        camera, left = preview._camera, {}
        close = camera.close
        monkeypatch.setattr(camera, "close", lambda: left.update({name: camera.get_feature(name) for name in names}))
        names = ("TriggerMode", "ExposureTime")
        assert frame.picture and emulated and [*map(camera.get_feature, names)] == ["On", 900]
    close()
    assert left["TriggerMode"] == "Off" and left["ExposureTime"] != 900


def test_a_paused_station_accepts_nothing_and_then_goes_on(tmp_path):
    pytest.importorskip("pypylon")
    save_parts(tmp_path / "served", "g")
    blob_model(tmp_path / "blob.onnx")
    (tmp_path / "a.yaml").write_text("model: blob.onnx\nthreads: 1\ncamera: {emulator_images: served, rate_hz: 20}\n")
    with running(load_config(tmp_path / "a.yaml")) as (station, heard):
        heard.wait_for(1)
        station.pause(True).result(60)
        count = len(heard.results)
        assert not station.status().ready and station.latest_frame() is None and not station.trigger()
        assert heard.wait_for(count + 1).verdict == "uninspected"
        station.pause(False).result(60)
        assert station.status().ready
        wait_until(lambda: heard.verdicts.endswith("a"))


@pytest.mark.parametrize("changed", ["name: other", "camera: {buffers: 24}"])
def test_a_recipe_that_goes_live_in_a_pause_judges_the_first_part_after_it(tmp_path, changed):
    save_parts(tmp_path / "served", "g")
    blob_model(tmp_path / "blob.onnx")
    shared = "model: blob.onnx\nthreads: 1\ncamera: {emulator_images: served, rate_hz: 20}\n"
    (tmp_path / "a.yaml").write_text(f"{shared}recipes: [{{number: 1}}, {{number: 2, {changed}}}]\n")
    with running(load_config(tmp_path / "a.yaml")) as (station, heard):
        heard.wait_for(1)
        station.pause(True).result(60)
        count = len(heard.results)
        assert station.request_recipe(2).result(60).number == 2
        assert not station.status().ready and station.latest_frame() is None and len(heard.results) == count
        station.pause(False).result(60)
        wait_until(lambda: "a" in heard.verdicts[count:])
        assert {result.recipe.number for result in heard.results[count:]} == {2}
