import pytest

from tests.training.blob_data import write_blobs

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # On a loaded machine, PyTorch's threads mostly wait for each other.


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    """A new network gets the same weights whichever tests ran before, and a command gets one thread too."""
    torch.manual_seed(0)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    return write_blobs(tmp_path_factory.mktemp("blobs"))


@pytest.fixture(scope="session")
def blob_run(blobs, tmp_path_factory):
    """A finished run of the default recipe."""
    from edgeinspect.training.settings import Settings
    from edgeinspect.training.trainer import train

    output = tmp_path_factory.mktemp("run")
    return train(Settings(data=blobs, output=output, architecture="fast-n", epochs=15, batch=8, device="cpu"))
