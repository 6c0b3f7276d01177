from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from edgeinspect.core.errors import ModelError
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


def test_a_model_that_train_did_not_export_is_refused(tmp_path):
    with pytest.raises(ModelError, match="not exported by `edgeinspect train`"):
        load_weights(blob_model(tmp_path / "other.onnx"))
