from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from edgeinspect.app.training import export_model, train_model
from edgeinspect.core.errors import ModelError
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.evaluation.datasets.picture_marks import marks_of
from edgeinspect.training.checkpoints import Judgement, load_checkpoint, save_checkpoint
from edgeinspect.training.from_onnx import load_weights, measure_statistics
from edgeinspect.training.networks.mirrors import MeanOfMirrors
from tests.tiny_models import blob_model, part

ENGINES = Path(__file__).parents[2] / "engines"


@pytest.mark.parametrize("name", ["neu-fast", "tile-fast", "lfpd", "gldd", "bamboo"])
@torch.no_grad()
def test_a_shipped_model_comes_back_as_a_network_that_training_starts_from_unchanged(name):
    path = ENGINES / f"{name}.onnx"
    start = load_weights(path)
    network, size = start.network, (start.input.width, start.input.height)
    pixels = part((40, 50, 90, 80), size=size).transpose(2, 0, 1)[None, : start.input.channels].copy()
    x = torch.from_numpy(pixels) / 255
    measure_statistics(network, x)
    served = MeanOfMirrors(network, start.hyperparameters.changed(flip_up_down=0.5)) if name == "lfpd" else network
    outputs = served(x)
    exported = onnxruntime.InferenceSession(path).run(None, {"images": pixels})
    for ours, theirs in zip(network.head.finished(outputs), exported, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=0.05)
    if name == "neu-fast":
        torch.testing.assert_close(network.train()(x), outputs, atol=0.05, rtol=0)


def test_a_box_detector_is_fine_tuned_from_its_export(blobs, blob_run, tmp_path):
    model = export_model(blob_run.best, tmp_path / "model.onnx").path
    result = train_model([blobs], weights=model, output=tmp_path / "run", epochs=1, changes=["learning_rate=0.0005"])
    assert result.estimate.map50.value > 0.8 and not result.unusable


def test_tuning_on_pictures_that_it_has_learnt_does_not_make_a_model_usable(blobs, blob_run, tmp_path):
    learnt = marks_of(load_dataset(blobs).images)
    failed = replace(load_checkpoint(blob_run.best), trained_pictures=learnt, judgement=Judgement(unusable="it failed"))
    save_checkpoint(failed, tmp_path / "failed.pt")
    result = train_model([blobs], weights=tmp_path / "failed.pt", output=tmp_path / "run", epochs=1)
    assert result.unusable == load_checkpoint(result.best).judgement.unusable == "it failed"


def test_a_box_detector_that_learnt_nothing_is_not_usable(blobs, tmp_path):
    result = train_model([blobs], architecture="fast-n", output=tmp_path, epochs=1, changes=["learning_rate=1e-9"])
    said = str(export_model(result.best, tmp_path / "model.onnx"))
    assert "not usable" in said and "Next:" not in said


def test_a_model_that_train_did_not_export_is_refused(tmp_path):
    with pytest.raises(ModelError, match="not exported by `edgeinspect train`"):
        load_weights(blob_model(tmp_path / "other.onnx"))
