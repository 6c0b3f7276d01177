import pytest

from edgeinspect.config.loading import default_config
from edgeinspect.station import capture_mode
from tests.stations import save_parts
from tests.tiny_models import blob_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return blob_model(tmp_path_factory.mktemp("model") / "blob.onnx", ("dent", "rust"))


@pytest.fixture
def configure(model, tmp_path):
    """A config with the blob model. `serving` is the emulator's pictures, a letter each."""

    def make(serving=None, camera=None, **keys):
        if serving:
            keys["camera"] = {"emulator_images": save_parts(tmp_path / "served", serving), **(camera or {})}
        elif camera:
            keys["camera"] = camera
        return default_config(**{"model": model, "backend": "onnxruntime", "threads": 1, **keys})

    return make


@pytest.fixture
def test_triggers(monkeypatch):
    """The test stands in for the line as the source of triggers and announcements."""
    monkeypatch.setattr(capture_mode, "line_triggers", lambda *_, **__: True)
