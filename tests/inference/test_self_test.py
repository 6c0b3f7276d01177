import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from edgeinspect import Detector
from edgeinspect.core.errors import ModelError
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference.samples import record_samples
from tests.tiny_models import blob_model, part


def passes(path):
    return Detector(path, backend="onnxruntime").self_test()


def with_constant(path, old, new):
    model = onnx.load(path)
    (weights,) = (each for each in model.graph.initializer if np.array_equal(numpy_helper.to_array(each), old))
    weights.CopyFrom(numpy_helper.from_array(np.float32(new), weights.name))
    onnx.save(model, path)
    return path


@pytest.fixture
def bare(tmp_path):
    return blob_model(tmp_path / "m.onnx", samples=False)


def test_a_model_without_samples_needs_only_finite_output(bare, tmp_path):
    assert not passes(bare)
    with pytest.raises(ModelError, match="not finite"):
        passes(blob_model(tmp_path / "nan.onnx", samples=False, fault="nan"))


def test_no_picture_is_stored_unless_given(bare):
    manifest = record_samples(bare)
    assert not manifest.picture_samples and len(manifest.pattern_samples) == 1 and passes(bare)


def test_samples_are_a_few_clear_cut_pictures_of_each_kind(bare):
    pictures = [part((20, 20, 50, 50), seed=seed) for seed in range(3)] + [part(seed=seed) for seed in range(3)]
    manifest = record_samples(bare, [as_sent(picture, "BayerRG8") for picture in pictures])
    assert [len(sample.expected) for sample in manifest.picture_samples] == [1, 1, 0, 0] and passes(bare)


def test_a_picture_near_its_threshold_is_no_sample(tmp_path):
    path = blob_model(tmp_path / "m.onnx", samples=False, min_scores={"dent": 0.94})
    assert not record_samples(path, [as_sent(part((20, 20, 50, 50)), "BGR8")]).picture_samples


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (11, 0, "scores"),
        (11, 2, "scores"),
        (-8, -14, "scores"),
        (0.25, 0, "boxes"),
        (11, 10.2, None),
        (0.25, 0.27, None),
    ],
    ids=["blind", "dim", "shifted", "no boxes", "rounded scores", "rounded boxes"],
)
def test_the_pattern_alone_tells_damage_from_rounding(bare, old, new, message):
    record_samples(bare)
    with_constant(bare, old, new)
    if message is None:
        assert passes(bare)
        return
    with pytest.raises(ModelError, match=f"Its {message} for test pattern 1"):
        passes(bare)


def test_a_model_that_sees_defects_everywhere_fails_on_its_good_sample(tmp_path):
    with pytest.raises(ModelError, match="known-good sample"):
        passes(with_constant(blob_model(tmp_path / "m.onnx"), -8, 1))
