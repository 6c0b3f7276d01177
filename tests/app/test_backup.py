import json
import zipfile

import pytest

from edgeinspect.app.backup import contents
from edgeinspect.app.backup.packing import write_backup
from edgeinspect.app.backup.restoring import restore_backup
from edgeinspect.app.recipe_drafts import RecipeDraft
from edgeinspect.app.recipe_drafts import tested as self_tested
from edgeinspect.app.recipe_versions import go_back
from edgeinspect.app.setup.workspace import Workspace
from edgeinspect.app.users import Users, read_users
from edgeinspect.config.loading import load_config
from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError
from tests.records.made_parts import noise
from tests.stations import save_parts
from tests.tiny_models import blob_model

ME = Actor("command", "root")
CONFIG = """\
# Line 3
name: golden
model: models/blob.onnx  # taught in May
backend: onnxruntime
threads: 1
records:
picture: {reference: limits.yaml}
self_test: {good: golden, bad: %s}
"""


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """A backup with two versions, and their checksums. The station that it came from is gone."""
    root = tmp_path_factory.mktemp("packed")
    folder = root / "gone/station"
    save_parts(folder / "golden", "gg")
    (folder / "models").mkdir()
    blob_model(folder / "models/blob.onnx")
    (folder / "limits.yaml").write_text("cameras: {any: {min_brightness: 50}}")
    path = folder / "line3.yaml"
    path.write_text(CONFIG % save_parts(root / "gone/elsewhere", "b"))
    draft = RecipeDraft(path)
    first = draft.make_live(ME)
    draft.edit({"min_score": 0.3})
    second = draft.make_live(ME)
    Users(folder / "line3.users.json", None).add("anna", "engineer", "long enough", ME)
    assert write_backup(path, root / "backup.zip").missing == []
    (root / "gone").rename(root / "far away")
    return root / "backup.zip", first.checksum, second.checksum


def files(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_spare_runs_the_same_recipe_with_the_same_users_and_versions(packed, tmp_path, cli):
    backup, first, second = packed
    assert backup.stat().st_mode & 0o077 == 0
    done = cli("restore", backup)
    assert done.returncode == 0, done.stderr
    path = tmp_path / "edgeinspect.yaml"
    assert path.read_text().startswith(CONFIG[: CONFIG.index("%s")])
    assert self_tested(load_config(path), 1).checksum == second
    assert read_users(tmp_path / "edgeinspect.users.json")["anna"].has_password("long enough")
    assert go_back(path, 1, first, ME).checksum == first
    assert cli("backup", "again.zip").returncode == 0
    restore_backup(tmp_path / "again.zip", third := tmp_path / "third/edgeinspect.yaml", ME)
    assert self_tested(load_config(third), 1).checksum == first and (third.parent / "models/blob.onnx").exists()


def test_a_restore_over_another_station_loses_nothing(packed, tmp_path):
    path = tmp_path / "edgeinspect.yaml"
    path.write_text("records: {folder: kept}  # the spare's own\n")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/blob.onnx").write_text("another model")
    (tmp_path / "golden").mkdir()
    (tmp_path / "golden/other.png").write_text("another picture")
    Users(tmp_path / "edgeinspect.users.json", None).add("bo", "engineer", "long enough", ME)
    RecipeDraft(path).edit({"page": {"port": 8081}})
    before = files(tmp_path)
    restore_backup(packed[0], path, ME)
    assert RecipeDraft(path).changes == {} and path.stat().st_mode & 0o007 == 0
    after, (own,) = files(tmp_path), tmp_path.glob("restored-*")
    for name, content in before.items():
        assert content == after.get(f"{own.name}/replaced/{name}", after.get(name))
    config = load_config(path)
    assert (self_tested(config, 1).checksum, config.records.folder) == (packed[2], tmp_path / "kept")
    assert list(read_users(tmp_path / "edgeinspect.users.json")) == ["anna"]


def rewritten(backup, folder, change):
    with zipfile.ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    listing = json.loads(members["backup.json"])
    change(members, listing)
    with zipfile.ZipFile(folder / "changed.zip", "w") as archive:
        for name, content in (members | {"backup.json": json.dumps(listing)}).items():
            archive.writestr(name, content)
    return folder / "changed.zip"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda members, _: members.update({"../outside": b""}), "not those that it lists"),
        (lambda members, _: members.pop("files/0/blob.onnx"), "not those that it lists"),
        (lambda _, listing: listing["items"][0].update(place="../outside"), "out of its folder"),
        (lambda _, listing: listing["items"][0].update(files=["/outside"]), "out of its folder"),
        (lambda _, listing: listing["references"][0].update(item=99), "does not fit"),
        (lambda _, listing: listing.update(version=2), "later edgeinspect"),
        (lambda members, _: members.update({"users.json": b"{"}), "damaged"),
        (lambda members, _: members.update({"files/0/blob.onnx": b"junk"}), "would not start"),
    ],
)
def test_a_wrong_backup_is_refused_and_changes_nothing(packed, tmp_path, change, message):
    backup = rewritten(packed[0], tmp_path, change)
    (tmp_path / "spare").mkdir()
    (tmp_path / "spare/edgeinspect.yaml").write_text("# mine\n")
    before = files(tmp_path)
    with pytest.raises(ConfigError, match=message):
        restore_backup(backup, tmp_path / "spare/edgeinspect.yaml", ME)
    assert files(tmp_path) == before


def test_a_damaged_or_oversized_file_is_refused(packed, tmp_path, monkeypatch):
    whole, spare = packed[0].read_bytes(), tmp_path / "spare/edgeinspect.yaml"
    for content in (b"", whole[: len(whole) // 2], whole.replace(b"taught in May", b"taught in Mai")):
        (tmp_path / "damaged.zip").write_bytes(content)
        with pytest.raises(ConfigError, match="not a whole edgeinspect backup"):
            restore_backup(tmp_path / "damaged.zip", spare, ME)
    monkeypatch.setattr(contents, "MAX_BYTES", 1000)
    with pytest.raises(ConfigError, match="too large"):
        restore_backup(packed[0], spare, ME)
    assert files(spare.parent) == {}


@pytest.mark.parametrize("place", [".hidden/blob.onnx", "link/blob.onnx"])
def test_a_backup_writes_only_where_the_station_keeps_its_files(packed, tmp_path, place):
    def change(members, listing):
        listing["items"][0]["place"] = place
        members["edgeinspect.yaml"] = members["edgeinspect.yaml"].replace(b"records:", b"records: {folder: ../out}")

    for name in ("spare", "out"):
        (tmp_path / name).mkdir()
    (tmp_path / "spare/link").symlink_to(tmp_path / "out")
    restore_backup(rewritten(packed[0], tmp_path, change), tmp_path / "spare/edgeinspect.yaml", ME)
    assert files(tmp_path / "out") == {} and not (tmp_path / "spare/.hidden").exists()


def test_the_set_ups_pictures_go_along_while_they_fit_and_join_no_others(tmp_path, monkeypatch):
    blob_model(tmp_path / "blob.onnx")
    (path := tmp_path / "line3.yaml").write_text("model: blob.onnx\n")
    pictures = Workspace(path, 1).pictures
    pictures.add(noise(0), "validate", bad=False)
    pictures.set_outlines(pictures.add(noise(1), "teach", bad=True).id, [[(0, 0), (1, 0), (1, 1)]])
    backup = tmp_path / "backup.zip"
    assert write_backup(path, backup).without_pictures == []
    spare, used = (Workspace(tmp_path / name / "edgeinspect.yaml", 1) for name in ("spare", "used"))
    own = used.pictures.add(noise(2), "teach", bad=False)
    for _ in range(2):
        assert restore_backup(backup, spare.config_path, ME, self_test=False).notes == []
        assert files(spare.folder) == files(Workspace(path, 1).folder)
    (note,) = restore_backup(backup, used.config_path, ME, self_test=False).notes
    assert "other set-up pictures" in note and used.pictures.of() == [own]
    assert len(list(tmp_path.glob("used/restored-*/setup/recipe-1/*/*/*.png"))) == 2
    monkeypatch.setattr(contents, "MAX_FILES", 5)
    assert write_backup(path, backup).without_pictures == [1]
