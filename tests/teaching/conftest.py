import pytest

from edgeinspect.app.teaching import teach_from_folders
from edgeinspect.core.errors import ModelError
from edgeinspect.teaching.backbones import fetch_all
from tests.teaching.parts import write_plates


@pytest.fixture(scope="session")
def backbones():
    try:
        fetch_all()
    except ModelError as error:
        pytest.skip(f"needs the pretrained backbones: {error}")


@pytest.fixture(scope="session")
def job(tmp_path_factory, backbones):
    folder = tmp_path_factory.mktemp("job")
    write_plates(folder / "good", range(20))
    write_plates(folder / "bad/scratch", range(100, 104), "scratch", folder / "masks")
    write_plates(folder / "bad/stain", range(110, 114), "stain", folder / "masks")
    return folder


@pytest.fixture(scope="session")
def from_good(job):
    return teach_from_folders(job / "good", job.parent / "from-good.onnx", fast=True)


@pytest.fixture(scope="session")
def with_bad(job):
    return teach_from_folders(job / "good", job.parent / "with-bad.onnx", bad=job / "bad", fast=True)
