import pytest

from edgeinspect.app.teaching import teach_from_folders
from tests.teaching.parts import write_plates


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
