import io
import json
import pickle
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from edgeinspect import Detector
from edgeinspect.building.graphs import cpu_session
from edgeinspect.cli.train import parse_duration_s
from edgeinspect.core.errors import ConfigError, ModelError
from edgeinspect.core.manifest import ModelInput
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.training import export as exporting
from edgeinspect.training.checkpoints import VERSION_KEY, Checkpoint, load_checkpoint, save_checkpoint
from edgeinspect.training.export import export
from edgeinspect.training.networks.network import Network
from edgeinspect.training.settings import Hyperparameters, Settings
from edgeinspect.training.starting_point import shaped_like
from tests.tiny_models import RED, part
from tests.training.test_networks import with_statistics

# All of these are in TensorRT's list of supported operators.
PLAIN_OPERATORS = {
    *("Add", "Cast", "Concat", "Constant", "Conv", "HardSwish", "Identity", "MatMul", "MaxPool", "Mul", "Pad"),
    *("ReduceMax", "ReduceMean", "Relu", "Reshape", "Resize", "Sigmoid", "Slice", "Softmax", "Split", "Transpose"),
    "ConstantOfShape",
}


@pytest.mark.parametrize("name", ["gldd-n", "bamboo-n", "lfpd-n", "fast-n"])
def test_an_export_is_plain_small_and_tests_itself(name, tmp_path):
    network = with_statistics(Network(name, "ab", 1))
    path = tmp_path / "model.onnx"
    export(Checkpoint(network, ModelInput(width=96, height=64, channels=1), demonstration=True), path)
    graph = onnx.load(path).graph
    assert {node.op_type for node in graph.node} <= PLAIN_OPERATORS
    assert graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8
    assert path.stat().st_size < 2.4 * sum(parameter.numel() for parameter in network.parameters())
    with Detector(path, backend="onnxruntime") as detector:
        assert detector.self_test()
        assert detector.manifest.demonstration
        assert not detector.manifest.picture_samples


def test_a_trained_export_has_thresholds_and_samples_and_finds_a_defect(blob_run, blobs, tmp_path):
    dataset, path = load_dataset(blobs), tmp_path / "model.onnx"
    manifest = export(load_checkpoint(blob_run.best), path, samples=dataset.splits["train"], dataset=dataset)
    assert {bool(sample.expected) for sample in manifest.picture_samples} == {True, False}
    assert set(manifest.min_scores) == {"dent", "rust"}
    with Detector(path, backend="onnxruntime") as detector:
        assert detector.self_test()
        found = detector.detect(part((40, 30, 80, 70, RED), seed=77))
    assert found.labels[0] == "rust"
    np.testing.assert_allclose(found.xyxy[0], (40, 30, 80, 70), atol=8)


@pytest.mark.parametrize(("name", "flip_up_down"), [("fast-n", 0.5), ("gldd-n", 0.5), ("fast-n", 0)])
def test_a_mirrored_export_finds_the_mirrored_boxes_in_a_mirrored_picture(name, flip_up_down, tmp_path):
    network, path = with_statistics(Network(name, "ab", 1)), tmp_path / "model.onnx"
    recipe = Hyperparameters(flip_up_down=flip_up_down)
    export(
        Checkpoint(network, ModelInput(width=96, height=64, channels=1), hyperparameters=recipe), path, mirrored=True
    )
    assert {node.op_type for node in onnx.load(path).graph.node} <= PLAIN_OPERATORS | {"Neg"}
    assert path.stat().st_size < 3 * sum(parameter.numel() for parameter in network.parameters())
    session = cpu_session(onnx.load(path))

    def boxes_of(pixels):
        values = network.head.by_place([torch.from_numpy(level) for level in session.run(None, {"images": pixels})])
        return network.head.boxes(values[0], network.head.geometry(96, 64))

    def is_mirrored(axis, order, sides):
        mirrored = boxes_of(np.flip(pixels, axis).copy())[:, order]
        back = torch.where(torch.tensor(sides) > 0, torch.tensor(sides) - mirrored, mirrored)
        return torch.cdist(back, boxes_of(pixels), 1).amin(1).max() < 0.01

    pixels = np.random.default_rng(0).integers(0, 256, (1, 1, 64, 96), np.uint8)
    assert is_mirrored(3, [2, 1, 0, 3], [96, 0, 96, 0])
    assert is_mirrored(2, [0, 3, 2, 1], [0, 64, 0, 64]) == bool(flip_up_down)


def test_a_model_that_never_saw_a_flip_is_not_mirrored(blob_run, tmp_path):
    checkpoint = replace(load_checkpoint(blob_run.best), hyperparameters=Hyperparameters(flip_left_right=0))
    with pytest.raises(ConfigError, match="trained without flips"):
        export(checkpoint, tmp_path / "model.onnx", mirrored=True)


def test_an_export_that_differs_from_pytorch_leaves_the_old_file(blob_run, tmp_path, monkeypatch):
    checkpoint, path = load_checkpoint(blob_run.best), tmp_path / "model.onnx"
    path.write_bytes(b"old")
    monkeypatch.setattr(exporting, "folded", lambda _: Network("fast-n", checkpoint.network.classes))
    with pytest.raises(ModelError, match="differs from PyTorch"):
        export(checkpoint, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("frame", "longer_side", "size"),
    [((2592, 2048), None, (640, 512)), ((200, 200), None, (224, 224)), ((1000, 2048), 512, (256, 512))],
)
def test_the_input_is_shaped_like_the_frame(frame, longer_side, size):
    assert shaped_like(frame, longer_side) == size


def test_a_checkpoint_never_runs_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({VERSION_KEY: 1, "weights": Trap()}, tmp_path / "trap.pt")
    with pytest.raises(ModelError, match="not an edgeinspect checkpoint"):
        load_checkpoint(tmp_path / "trap.pt")
    assert not (tmp_path / "ran").exists()


def test_other_and_damaged_files_are_not_taken_for_checkpoints(blob_run, tmp_path):
    torch.save({**torch.load(blob_run.best), "weights": {}}, emptied := io.BytesIO())
    cut_short = blob_run.best.read_bytes()[:50_000]
    for contents in (b"", b"some text", cut_short, pickle.dumps([1], 2), emptied.getvalue()):
        (tmp_path / "other.pt").write_bytes(contents)
        with pytest.raises(ModelError, match="not an edgeinspect checkpoint"):
            load_checkpoint(tmp_path / "other.pt")


def test_a_newer_checkpoint_is_refused(tmp_path):
    torch.save({VERSION_KEY: 2}, tmp_path / "newer.pt")
    with pytest.raises(ModelError, match="newer edgeinspect"):
        load_checkpoint(tmp_path / "newer.pt")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Hyperparameters().with_options(["mosiac=1"]), "Did you mean 'mosaic'"),
        (lambda: Hyperparameters().with_options(["mosaic=2"]), "mosaic cannot be 2"),
        (lambda: Settings.checked(data="a", output="b", size=(640, 500)), "Try 512"),
        (lambda: parse_duration_s("20"), "with its unit"),
    ],
)
def test_a_wrong_setting_is_named(mistake, message):
    with pytest.raises(ConfigError, match=message):
        mistake()


def test_train_ends_with_a_model_that_runs_and_export_reshapes_it(cli, blobs, blob_run, tmp_path):
    trained = cli("train", "--weights", blob_run.best, "--data", blobs, "--epochs", 2, "--json")
    assert trained.returncode == 0, trained.stderr
    with Detector(tmp_path / json.loads(trained.stdout)["model"], backend="onnxruntime") as detector:
        assert detector.self_test() and not detector.manifest.picture_samples
        assert detector.detect(part(size=(64, 64), seed=77)).unfamiliar is None
        assert detector.detect(part(size=(64, 64), seed=77) // 4).unfamiliar
    exported = cli("export", "runs/fast-n", "--size", "128x64", "--no-pictures", "-o", "wide.onnx")
    assert exported.returncode == 0, exported.stderr
    with Detector(tmp_path / "wide.onnx", backend="onnxruntime") as detector:
        assert detector.input_size == (128, 64)
        assert not detector.manifest.picture_samples


def test_fine_tuning_keeps_the_recipe_that_it_is_not_told_to_change(cli, blobs, blob_run, tmp_path):
    recipe = Hyperparameters(hue=0, flip_left_right=0)
    save_checkpoint(replace(load_checkpoint(blob_run.best), hyperparameters=recipe, crop=64), tmp_path / "first.pt")
    trained = cli("train", "--weights", "first.pt", "--data", blobs, "--epochs", 1, "--set", "mosaic=0", "--no-export")
    assert trained.returncode == 0, trained.stderr
    tuned = load_checkpoint(tmp_path / "runs/fast-n")
    assert (tuned.hyperparameters, tuned.crop) == (recipe.changed(mosaic=0), 64)


def test_resume_refuses_new_settings(cli):
    refused = cli("train", "--resume", "runs/fast", "--epochs", 5)
    assert refused.returncode == 2
    assert "leave out --epochs" in refused.stderr
