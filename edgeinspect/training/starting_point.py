"""The network and input that a run begins with: new, or carried over from a checkpoint."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from edgeinspect.config.regions import TileConfig
from edgeinspect.core.errors import ConfigError, DataError
from edgeinspect.core.manifest import ModelInput
from edgeinspect.evaluation.datasets import Dataset, LabelledImage
from edgeinspect.evaluation.rendered_dataset import is_rendered
from edgeinspect.evaluation.runs import read_image
from edgeinspect.inference.geometry import placements
from edgeinspect.training.anchors import fit_anchors
from edgeinspect.training.checkpoints import Checkpoint
from edgeinspect.training.from_onnx import load_weights, measure_statistics
from edgeinspect.training.networks.heads import AnchorHead
from edgeinspect.training.networks.network import LARGEST_STRIDE, Network
from edgeinspect.training.pictures import have_colour, letterboxed
from edgeinspect.training.settings import OUTLINE, Settings

DEFAULT_LONGER_SIDE = 640
SMALLEST_SIDE = 64
# Bad pictures without labels are trained on whole, which is slow, so their input is by default no larger in area.
WHOLE_PICTURE_SIDE = 384
STATISTICS_PICTURES = 24


def load_teacher(settings: Settings) -> Checkpoint | None:
    return load_weights(settings.teacher) if settings.teacher else None


def starting_point(
    settings: Settings, start: Checkpoint | None, teacher: Checkpoint | None, dataset: Dataset
) -> tuple[Checkpoint, Dataset]:
    """The model to train, and the data with its classes in the model's order."""
    guide = start or teacher
    if guide and set(guide.network.classes) & set(dataset.classes):
        dataset = dataset.for_classes(guide.network.classes)
    if (start.network.architecture if start else settings.architecture) != OUTLINE:
        _check_boxes(dataset)
    images = dataset.splits["train"]
    model_input = _choose_input(settings, guide.input if guide else None, images)
    torch.manual_seed(settings.seed)
    if start:
        network = _with_classes(deepcopy(start.network), dataset.classes)
    else:
        network = Network(settings.architecture, dataset.classes, model_input.channels)
    if start and start.unfolded:
        measure_statistics(network, _some_inputs(images, model_input))
    if teacher:
        _check_teacher(teacher.network, network)
    if isinstance(network.head, AnchorHead) and not (start and start.resume):
        network.head.anchors = _anchors(network.head, settings, model_input, images, teacher)
    # Weights that began as a demonstration stop being one when they are trained on a plant's own pictures.
    demonstration = settings.demonstration or is_rendered(settings.data)
    kept = settings.with_absolute_paths()
    model = Checkpoint(network, model_input, dataset.description, demonstration, kept.data)
    return replace(model, hyperparameters=kept.hyperparameters, crop=kept.crop, more_data=kept.more_data), dataset


def _check_boxes(dataset: Dataset) -> None:
    for split in ("train", "val"):
        if not any(len(image.xyxy) for image in dataset.splits[split]):
            raise DataError(
                f"The {split} split of {dataset.root} has no labelled defect. "
                "Label more pictures, or move some with defects into that split."
            )


def _some_inputs(images: Sequence[LabelledImage], model_input: ModelInput) -> torch.Tensor:
    size, tile = (model_input.width, model_input.height), TileConfig() if model_input.tiled else None
    inputs = []
    for image in images[:: len(images) // STATISTICS_PICTURES + 1]:
        view = placements(image.size, size, None, tile)
        inputs.append(letterboxed(read_image(image), view[len(view) // 2], model_input.channels))
    return torch.from_numpy(np.stack(inputs)) / 255


def _choose_input(settings: Settings, guide: ModelInput | None, images: Sequence[LabelledImage]) -> ModelInput:
    """What is not asked for follows the checkpoint that the run builds on, or else the pictures."""
    if guide and settings.grey is not None and settings.grey != (guide.channels == 1):
        raise ConfigError(f"The checkpoint takes {guide.channels} channel(s). Leave out --grey and --colour.")
    grey = guide.channels == 1 if guide else not have_colour(images) if settings.grey is None else settings.grey
    if isinstance(settings.size, tuple):
        size = settings.size
    elif guide and not settings.size:
        size = guide.width, guide.height
    elif settings.tiled:
        size = (settings.size or DEFAULT_LONGER_SIDE,) * 2
    else:
        frame = np.percentile([image.size for image in images], 75, axis=0)
        if any(image.unboxed_class for image in images):
            frame *= min(1, WHOLE_PICTURE_SIDE / frame.prod() ** 0.5)
        size = shaped_like(frame, settings.size)
    tiled = settings.tiled or bool(guide and guide.tiled)
    return ModelInput(width=size[0], height=size[1], channels=1 if grey else 3, tiled=tiled)


def shaped_like(frame: Sequence[float] | np.ndarray, longer_side: int | None = None) -> tuple[int, int]:
    """The smallest input with this longer side that holds the frame: 640x512 for 2592x2048."""
    sides = np.array(frame) * (longer_side or min(max(frame), DEFAULT_LONGER_SIDE)) / max(frame)
    width, height = np.maximum(np.ceil(sides.round() / LARGEST_STRIDE) * LARGEST_STRIDE, SMALLEST_SIDE)
    return int(width), int(height)


def _with_classes(network: Network, classes: tuple[str, ...]) -> Network:
    """With other classes the head starts afresh, except for the classes that it already knows."""
    if classes == network.classes:
        return network
    old, old_classes = network.head, network.classes
    network.classes = classes
    network.head = new = network.new_head([weight.shape[1] for weight in old.parameters() if weight.dim() == 4])
    new.load_state_dict(dict(old.named_buffers()), strict=False)
    kept = old.values_per_place - (0 if classes[: len(old_classes)] == old_classes else len(old_classes))
    for before, after in zip(old.parameters(), new.parameters(), strict=True):
        by_place = after.data.view(new.places_per_cell, new.values_per_place, -1)
        by_place[:, :kept] = before.data.reshape(old.places_per_cell, old.values_per_place, -1)[:, :kept]
    return network


def _check_teacher(teacher: Network, student: Network) -> None:
    if (teacher.table.head, teacher.head.strides) != (student.table.head, student.head.strides):
        raise ConfigError(
            f"{teacher.architecture} cannot teach {student.architecture}, because their heads differ. "
            "Take a teacher of the same family, such as fast-l for fast, or lfpd for lfpd-n."
        )
    if (teacher.classes, teacher.channels) != (student.classes, student.channels):
        raise ConfigError(
            f"The teacher knows {', '.join(teacher.classes)} in {teacher.channels} channel(s), and this run has "
            f"{', '.join(student.classes)} in {student.channels}. Train the teacher on the same data."
        )


def _anchors(
    head: AnchorHead,
    settings: Settings,
    model_input: ModelInput,
    images: Sequence[LabelledImage],
    teacher: Checkpoint | None,
) -> torch.Tensor:
    if teacher:
        return teacher.network.head.get_buffer("anchors").clone()
    sizes = []
    for image in images:
        scale = 1 if model_input.tiled else min(model_input.width / image.size[0], model_input.height / image.size[1])
        sizes.append((image.xyxy[:, 2:] - image.xyxy[:, :2]) * scale)
    given = head.anchors.cpu().numpy()
    fitted = fit_anchors(
        given.reshape(-1, 2), np.concatenate(sizes), settings.hyperparameters.anchor_ratio, settings.seed
    )
    return torch.tensor(fitted.reshape(given.shape), dtype=torch.float32)
