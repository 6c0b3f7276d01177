"""From a checkpoint to an ONNX model that describes and tests itself."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from edgeinspect.core.boxes import iou_matrix
from edgeinspect.core.errors import ModelError
from edgeinspect.core.frames import Picture
from edgeinspect.core.manifest import DEFAULT_IOU, MANIFEST_KEY, Manifest
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.acceptance.thresholds import tune_thresholds
from edgeinspect.evaluation.datasets import Dataset, LabelledImage
from edgeinspect.evaluation.datasets.picture_marks import marked
from edgeinspect.evaluation.runs import read_image
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.learn_appearance import evenly_chosen, store_appearance
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.runner import Job, open_runner
from edgeinspect.inference.samples import record_samples
from edgeinspect.system.atomic_files import replacing
from edgeinspect.training.checkpoints import Checkpoint
from edgeinspect.training.estimates import too_many_wrong
from edgeinspect.training.networks.heads import Head
from edgeinspect.training.networks.mirrors import MeanOfMirrors
from edgeinspect.training.networks.network import folded
from edgeinspect.training.pictures import letterboxed
from edgeinspect.training.settings import check_side

OPSET = 17
# Of an output's spread. Storing kernels in 16 bits costs about a thousandth.
MOST_DEVIATION = 0.02
SAMPLE_CANDIDATES = 24

log = logging.getLogger(__name__)


class _FromBytes(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self._finished = next(module for module in network.modules() if isinstance(module, Head)).finished

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return self._finished(self.network(pixels.float() * (1 / 255)))


def export(
    checkpoint: Checkpoint,
    path: Path,
    size: tuple[int, int] | None = None,
    samples: Sequence[LabelledImage] = (),
    dataset: Dataset | None = None,
    iou: float = DEFAULT_IOU,
    mirrored: bool = False,
) -> Manifest:
    """Write the model, or leave `path` as it was. A few of `samples` that it judges rightly are stored inside it.

    It learns what its parts look like from the train split of `dataset`. A box detector's thresholds are chosen on
    the val split, if that has good parts. A `mirrored` model gives the mean of its outputs over the flips that it was
    trained with.
    """
    if size:
        sides = {"width": check_side(size[0]), "height": check_side(size[1])}
        checkpoint = replace(checkpoint, input=checkpoint.input.model_copy(update=sides))
    manifest = checkpoint.manifest().model_copy(update={"iou": iou})
    network = MeanOfMirrors(checkpoint.network, checkpoint.hyperparameters) if mirrored else checkpoint.network
    model = traced(folded(network), manifest)
    _store_kernels_in_16_bits(model)
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
        _check_against_torch(scratch, network, manifest)
        if dataset and manifest.head != "map" and (choice := tune_thresholds(scratch, dataset)):
            log.info("%s", choice)
            if unusable := manifest.unusable or too_many_wrong(choice.escapes, choice.false_rejects):
                _mark_unusable(scratch, unusable)
        if dataset:
            # With folds, a model has learnt from a val split that was not given on disk.
            learnt = marked(manifest.trained_pictures, dataset.splits["val"])
            images = dataset.splits["train"] + [image for image in dataset.splits["val"] if image in learnt]
            store_appearance(scratch, map(read_image, evenly_chosen(images)))
        return record_samples(scratch, _rightly_judged(scratch, samples))


def _mark_unusable(path: Path, reason: str) -> None:
    model = onnx.load_model_from_string(path.read_bytes())
    entry = next(entry for entry in model.metadata_props if entry.key == MANIFEST_KEY)
    entry.value = Manifest.model_validate_json(entry.value).model_copy(update={"unusable": reason}).model_dump_json()
    path.write_bytes(model.SerializeToString())


def traced(network: nn.Module, manifest: Manifest) -> onnx.ModelProto:
    """The network as it stands, with 8-bit input and the manifest."""
    pixels = torch.zeros(1, manifest.input.channels, manifest.input.height, manifest.input.width, dtype=torch.uint8)
    outputs = [level.output for level in manifest.levels]
    encoded = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter needs no further package, and the sizes that it warns of are meant to be fixed.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _FromBytes(network).cpu().eval(),
            (pixels,),
            encoded,  # type: ignore[arg-type]
            input_names=["images"],
            output_names=outputs,
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_model_from_string(encoded.getvalue())
    helper.set_model_props(model, {MANIFEST_KEY: manifest.model_dump_json()})
    return model


def _store_kernels_in_16_bits(model: onnx.ModelProto) -> None:
    """Halves the file. Back ends widen them once, at load, and compute in the precision that they were asked for."""
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.ndim == 4 and values.dtype == np.float32:
            name, stored = tensor.name, f"{tensor.name}.fp16"
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored))
            model.graph.node.insert(0, helper.make_node("Cast", [stored], [name], stored, to=onnx.TensorProto.FLOAT))


@torch.no_grad()
def _check_against_torch(path: Path, network: nn.Module, manifest: Manifest) -> None:
    size = manifest.input.width, manifest.input.height
    blocks = np.random.default_rng(0).integers(60, 200, (size[1] // 8, size[0] // 8, 3), np.uint8)
    picture = Picture(blocks.repeat(8, 0).repeat(8, 1), PIXEL_FORMATS["RGB8"])
    (placement,) = placements(size, size)
    pixels = torch.from_numpy(letterboxed(picture, placement, manifest.input.channels))
    expected = _FromBytes(network).cpu().eval()(pixels[None])
    runner = open_runner(open_model(path), "onnxruntime", 1)
    outputs = runner.raw_outputs(Job(picture, placement))
    runner.close()
    for level, wanted in zip(manifest.levels, expected, strict=True):
        spread = float(wanted.std()) + (manifest.head == "map")  # A map can be nearly flat.
        deviation = np.sqrt(np.square(outputs[level.output] - wanted[0].numpy()).mean()) / spread
        if not deviation <= MOST_DEVIATION:
            raise ModelError(
                f"The export differs from PyTorch by {deviation:.1%} at stride {level.stride}, so it was not kept. "
                "If the training loss did not fall, train again with a lower learning_rate."
            )


def _rightly_judged(path: Path, images: Sequence[LabelledImage]) -> Iterator[Picture]:
    """Bad and good pictures in turn, whose labels bear out all that the model finds. Tiles for a tiled model."""
    bad = [image for image in images if len(image.xyxy)]
    good = [image for image in images if not image.bad]
    in_turn = filter(None, chain.from_iterable(zip_longest(bad, good)))
    with Detector(path, backend="onnxruntime", threads=1) as detector:
        for image in islice(in_turn, SAMPLE_CANDIDATES):
            picture, xyxy = read_image(image), image.xyxy
            if detector.tile:
                picture, xyxy = _tile_of(picture, xyxy, detector.input_size)
            (found,) = detector.detect_many([picture])
            labelled = (iou_matrix(found.xyxy, xyxy) >= 0.5).any(axis=1)
            if labelled.all() and bool(len(found)) == bool(len(xyxy)):
                yield picture


def _tile_of(picture: Picture, xyxy: np.ndarray, size: tuple[int, int]) -> tuple[Picture, np.ndarray]:
    """The tile around the first defect, or the middle one, with the boxes moved to it."""
    centre = (xyxy[0, :2] + xyxy[0, 2:]) / 2 if len(xyxy) else np.divide(picture.size, 2)
    room = np.maximum(np.subtract(picture.size, size), 0)
    left, top = (centre - np.divide(size, 2)).clip(0, room).astype(int)
    tile = Picture(picture.to_bgr()[top : top + size[1], left : left + size[0]], PIXEL_FORMATS["BGR8"])
    return tile, xyxy - (left, top, left, top)
