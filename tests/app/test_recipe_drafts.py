import os
from dataclasses import replace

import pytest

from edgeinspect.app.recipe_drafts import RecipeDraft
from edgeinspect.app.recipe_versions import go_back, versions
from edgeinspect.config.loading import load_config
from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError, ModelError
from edgeinspect.records.reading import Records
from tests.stations import save_parts
from tests.tiny_models import blob_model

ANNA = Actor("page", "anna", "127.0.0.1")


@pytest.fixture
def draft(tmp_path):
    """A first recipe, in a folder that has no config yet."""
    good, bad = sorted(save_parts(tmp_path / "golden", "gb").iterdir())
    draft = RecipeDraft(tmp_path / "edgeinspect.yaml")
    model = blob_model(tmp_path / "blob.onnx")
    draft.edit({"model": model, "backend": "onnxruntime", "threads": 1, "self_test": {"good": good, "bad": bad}})
    return draft


def test_the_config_is_written_only_when_the_draft_has_passed(draft):
    path = draft.config_path
    assert draft.self_test().number == 1 and not path.exists()
    draft.make_live(ANNA)
    assert "model: blob.onnx" in path.read_text() and draft.changes == {}
    before = path.read_bytes()
    draft.edit({"region": {"crop": [0, 0, 16, 16]}})
    with pytest.raises(ModelError, match="self-test"):
        draft.make_live(ANNA)
    assert path.read_bytes() == before and RecipeDraft(path).values()["region"] == {"crop": [0, 0, 16, 16]}


def test_a_draft_that_could_not_drive_the_line_does_not_pass(draft, tmp_path):
    line = {"simulation": True, "modbus": {"port": 5020}}
    draft.edit({"line": line, "camera": {"emulator_images": tmp_path / "golden"}})
    draft.self_test()
    draft.edit({"model": blob_model(tmp_path / "other.onnx", knows=None)})
    with pytest.raises(ConfigError, match="To drive line outputs"):
        draft.self_test()


def test_a_mistake_leaves_the_draft_as_it_was(draft):
    before = draft.changes
    with pytest.raises(ConfigError, match="min_score"):
        draft.edit({"min_score": 7})
    assert draft.changes == before


def test_what_is_typed_meanwhile_stays_and_the_change_is_recorded(draft, tmp_path):
    draft.make_live(ANNA)
    draft.edit({"min_score": 0.3})
    path = draft.config_path
    path.write_text(path.read_text() + "iou: 0.4  # by hand\n")
    path.chmod(0o640)
    info = draft.make_live(ANNA)
    assert "iou: 0.4  # by hand" in path.read_text() and path.stat().st_mode & 0o777 == 0o640
    with Records(tmp_path / "records") as records:
        assert records.events()[0]["details"] == {
            "user": "anna",
            "from": "page",
            "address": "127.0.0.1",
            "what": "recipe 1",
            "old": {"min_score": None},
            "new": {"min_score": 0.3, "checksum": info.checksum[:8]},
        }


def test_a_station_that_refuses_gets_its_file_back(draft):
    draft.make_live(ANNA)
    before = draft.config_path.read_bytes()
    draft.edit({"min_score": 0.3})

    def reload():
        assert load_config(draft.config_path).recipe().min_score == 0.3
        raise ConfigError("The camera refuses.")

    with pytest.raises(ConfigError, match="camera refuses"):
        draft.make_live(ANNA, reload)
    assert draft.config_path.read_bytes() == before and draft.changes == {"min_score": 0.3}
    assert len(versions(draft.config_path, 1)) == 1


def test_an_edit_that_the_stations_options_would_override_is_refused(draft):
    running, loaded = replace(draft.make_live(ANNA), checksum="from --min-score"), []
    draft.edit({"min_score": 0.3})
    with pytest.raises(ConfigError, match="options that override"):
        draft.make_live(ANNA, lambda: loaded.append(load_config(draft.config_path).recipe().min_score) or running)
    assert loaded == [0.3, None]


def test_going_back_and_editing_on_from_there_though_the_model_was_overwritten(draft, tmp_path):
    path, first = draft.config_path, draft.make_live(ANNA)
    os.utime(next((tmp_path / "records/recipes").glob("*.yaml")), (0, 0))
    draft.edit({"min_score": 0.3, "model": blob_model(tmp_path / "blob.onnx", ("dent", "rust"))})
    second = draft.make_live(ANNA)
    assert [version.checksum for version in versions(path, 1)] == [second.checksum[:8], first.checksum[:8]]
    assert go_back(path, 1, first.checksum, ANNA).checksum == first.checksum
    draft.edit({"iou": 0.3})
    third = draft.make_live(ANNA)
    assert (third.model_sha256, load_config(path).recipe().min_score) == (first.model_sha256, None)
    assert "as_run" not in path.read_text()
    with pytest.raises(ConfigError, match="no recipe with the checksum"):
        go_back(path, 1, "12345678", ANNA)


def test_a_cameras_password_stays_in_the_file_and_nowhere_else(draft, tmp_path):
    draft.edit({"camera": {"device": "rtsp://anna:hunter22@127.0.0.1/1"}})
    draft.make_live(ANNA)
    draft.edit({"camera": draft.values()["camera"] | {"name": "top"}})
    assert "hunter22" not in str(draft.values())
    draft.make_live(ANNA)
    with Records(tmp_path / "records") as records:
        assert "hunter22" in draft.config_path.read_text() and "hunter22" not in str(records.events())
    assert draft.config_path.stat().st_mode & 0o077 == 0


def test_a_config_that_gains_a_password_is_closed_to_other_users(draft):
    draft.make_live(ANNA)
    draft.config_path.chmod(0o664)
    draft.edit({"camera": {"device": "rtsp://anna:hunter22@127.0.0.1/1"}})
    draft.make_live(ANNA)
    assert draft.config_path.stat().st_mode & 0o777 == 0o660
