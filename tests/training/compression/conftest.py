import numpy as np
import pytest

from edgeinspect.evaluation.datasets import YoloWriter, load_dataset
from edgeinspect.training.compression.tuning import Tuner
from edgeinspect.training.settings import Hyperparameters, Settings
from edgeinspect.training.trainer import train
from tests.tiny_models import DARK, RED, part

QUICK = Hyperparameters(mosaic=0, mixup=0, learning_rate=0.01)


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    """A data set of 64x64 parts, each with one dark or red blob."""
    folder, random = tmp_path_factory.mktemp("blobs"), np.random.default_rng(0)
    writer = YoloWriter(folder, ["dent", "rust"], ".png")
    for number in range(80):
        corner = random.integers(2, 36, 2)
        box = [*corner, *(corner + random.integers(14, 26, 2))]
        picture = part((*box, (DARK, RED)[number % 2]), size=(64, 64), seed=number)
        writer.add(str(number), picture, np.array([box]), np.array([number % 2]), "train" if number < 64 else "val")
    return folder


@pytest.fixture(scope="session")
def trained(blobs, tmp_path_factory):
    """A checkpoint that finds the blobs, marked as a demonstration."""
    settings = Settings(data=blobs, output=tmp_path_factory.mktemp("run"), architecture="fast-n", epochs=40)
    result = train(settings.changed(demonstration=True, hyperparameters=QUICK, device="cpu", validations=1))
    assert result.best_epoch.map50 > 0.9
    return result.best


@pytest.fixture
def tuner(blobs, trained, tmp_path):
    settings = Settings(data=blobs, output=tmp_path / "out", epochs=8, teacher=trained, device="cpu")
    return Tuner(settings.changed(hyperparameters=QUICK, validations=1), load_dataset(blobs))
