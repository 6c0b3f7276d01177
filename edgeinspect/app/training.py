"""Training and export as a user asks for them: the choice of network, the run, and the exported model's summary."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgeinspect.core.errors import ConfigError, import_extra

if TYPE_CHECKING:
    from edgeinspect.core.manifest import Manifest
    from edgeinspect.training.history import Hooks, TrainingResult

LEAST_GOOD_SHARE = 0.05
BOX_BATCH, OUTLINE_BATCH = 16, 8


def train_model(
    data: Sequence[Path],
    hooks: "Hooks | None" = None,
    *,
    architecture: str | None = None,
    weights: Path | None = None,
    paper: bool = False,
    changes: Sequence[str] = (),
    **options: Any,
) -> "TrainingResult":
    """Trains a new network, or fine-tunes `weights`. `options` are fields of Settings, and None leaves the default."""
    from edgeinspect.training.settings import (
        OUTLINE,
        OUTLINE_RECIPE,
        Hyperparameters,
        Settings,
        default_hyperparameters,
        paper_hyperparameters,
    )

    options = {name: value for name, value in options.items() if value is not None}
    # Mistakes in the options are reported before PyTorch and the pictures load.
    Hyperparameters().with_options(changes)
    Settings.checked(data=data[0], **{"output": Path(), **options})
    trainer = import_extra("edgeinspect.training.trainer", "train")
    from edgeinspect.training.from_onnx import load_weights

    start = load_weights(weights) if weights else None
    if start and architecture not in (None, start.network.architecture):
        raise ConfigError(f"{weights} holds {start.network.architecture}, not {architecture}. Leave out the network.")
    named = start.network.architecture if start else architecture
    box_options = sorted({change.partition("=")[0].strip() for change in changes} - OUTLINE_RECIPE.keys())
    box_options += ["--paper"] * paper + ["--teacher"] * ("teacher" in options)
    name = named or ("fast" if box_options or "RANK" in os.environ else _network_for(data))
    if name == OUTLINE and box_options:
        raise ConfigError(
            f"{box_options[0]} is for box detectors, and not for `outline`. Leave it out, or train `fast`."
        )

    recipe = paper_hyperparameters(name) if paper else start.hyperparameters if start else default_hyperparameters(name)
    defaults = {
        "output": unused_folder(Path("runs", named or "fast")),
        "crop": start.crop if start and "size" not in options else None,
        "batch": OUTLINE_BATCH if name == OUTLINE else BOX_BATCH,
    }
    settings = Settings.checked(
        data=data[0],
        more_data=data[1:],
        architecture=name,
        hyperparameters=recipe.with_options(changes),
        **defaults | options,
    )
    return trainer.train(settings, start, hooks)


def _network_for(data: Sequence[Path]) -> str:
    """`outline` learns the verdict, for which it needs good parts. Boxes without them get a box detector."""
    from edgeinspect.evaluation.datasets import load_together
    from edgeinspect.training.estimates import LEAST_PARTS
    from edgeinspect.training.settings import OUTLINE

    dataset = load_together(*data)
    images = dataset.with_unboxed().splits["train"]
    good = sum(not image.bad for image in images)
    return "fast" if dataset.labelled and good < max(LEAST_PARTS, LEAST_GOOD_SHARE * len(images)) else OUTLINE


def unused_folder(wanted: Path) -> Path:
    """`wanted`, or else the first of `wanted-2`, `wanted-3` ... that does not exist."""
    numbered = (wanted.with_name(f"{wanted.name}-{number}") for number in count(2))
    return next(folder for folder in numbered if not folder.exists()) if wanted.exists() else wanted


@dataclass(frozen=True)
class Exported:
    path: Path
    manifest: "Manifest"
    cautions: list[str]

    def __str__(self) -> str:
        from edgeinspect.station.line_guard import why_not_usable

        manifest = self.manifest
        wrote = (
            f"Wrote {self.path}: input {manifest.input.width}x{manifest.input.height}, checked against PyTorch. "
            f"Its self-test holds a synthetic picture and {len(manifest.picture_samples)} of the training pictures."
        )
        ending = why_not_usable([manifest]) or f"Next: edgeinspect run PICTURES --model {self.path}"
        return "\n".join([wrote, *self.cautions, ending])


def export_model(
    checkpoint_path: Path,
    output: Path,
    *,
    frame: tuple[int, int] | None = None,
    size: tuple[int, int] | None = None,
    data: Path | None = None,
    iou: float | None = None,
    mirrors: bool = False,
    pictures: bool = False,
) -> Exported:
    """Exports a checkpoint with what its training data can add: thresholds, its parts' appearance and a self-test."""
    exporting = import_extra("edgeinspect.training.export", "train")
    from edgeinspect.core.manifest import DEFAULT_IOU, DEFAULT_MIN_SCORE
    from edgeinspect.evaluation.datasets import load_together
    from edgeinspect.training.checkpoints import load_checkpoint
    from edgeinspect.training.starting_point import shaped_like

    checkpoint, cautions = load_checkpoint(checkpoint_path), []
    if frame and not checkpoint.input.tiled:
        size = shaped_like(frame, max(checkpoint.input.width, checkpoint.input.height))
    if data is None and checkpoint.data and checkpoint.data.exists():
        data = checkpoint.data
    dataset = None
    if data:
        more = [folder for folder in checkpoint.more_data if folder.exists()]
        dataset = load_together(data, *more).with_whole_parts().for_classes(checkpoint.network.classes).with_unboxed()
    else:
        cautions.append(
            "The training data is not where it was, so the model has not learnt what its parts look like, which it "
            "needs to drive a line. Name the data with --data."
        )
    samples = dataset.splits["train"] if dataset and pictures else ()
    manifest = exporting.export(
        checkpoint, output, size, samples, dataset, DEFAULT_IOU if iou is None else iou, mirrors
    )
    if not manifest.min_scores:
        cautions.append(
            f"No thresholds were chosen, since that takes held-out good and bad parts, so each is {DEFAULT_MIN_SCORE}. "
            "Its escapes and false rejects are not known. Choose them on other parts with `edgeinspect thresholds`."
        )
    elif checkpoint.judgement.min_scores and (mirrors or size):
        cautions.append("Its threshold was chosen as it was trained. Check it with `edgeinspect validate`.")
    return Exported(output, manifest, cautions)


def copy_with_appearance(model: Path, output: Path, data: Path, *, keep_pictures: bool) -> int:
    """Writes a copy of any ONNX model that knows what these parts look like. Returns the number of pictures read."""
    import onnx

    from edgeinspect.evaluation.datasets import load_dataset
    from edgeinspect.evaluation.runs import read_pictures
    from edgeinspect.inference.description import manifest_of
    from edgeinspect.inference.learn_appearance import evenly_chosen, store_appearance
    from edgeinspect.inference.model_file import open_model
    from edgeinspect.inference.samples import record_samples
    from edgeinspect.system.atomic_files import replacing

    manifest, dataset = manifest_of(open_model(model)), load_dataset(data).with_unboxed()
    images = dataset.splits["train"] if "train" in dataset.given else dataset.images
    with replacing(output) as scratch:
        scratch.write_bytes(onnx.load(model).SerializeToString())
        appearance = store_appearance(scratch, read_pictures(evenly_chosen(images)))
        if manifest and manifest.picture_samples and not keep_pictures:
            record_samples(scratch)
    return appearance.pictures
