"""The training loop of `outline`: its stages one after another, then a threshold and an estimate."""

import logging
import math
import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgeinspect.core.errors import ConfigError, DataError
from edgeinspect.evaluation.acceptance.known_parts import pictures_sha256
from edgeinspect.evaluation.datasets import Dataset, LabelledImage
from edgeinspect.evaluation.datasets.picture_marks import marks_of
from edgeinspect.teaching import backbones
from edgeinspect.training.checkpoints import BEST, LAST, Checkpoint, Judgement, save_checkpoint
from edgeinspect.training.estimates import HeldOutPart, estimate
from edgeinspect.training.history import SAVE_EVERY_S, Epoch, Hooks, TrainingResult, write_curves, write_table
from edgeinspect.training.maps.crops import UNKNOWN_CLASS, Cropper, Size
from edgeinspect.training.maps.examples import Examples
from edgeinspect.training.maps.fitting import Fitter, stacked
from edgeinspect.training.maps.folds import Stage, plan_stages
from edgeinspect.training.networks.network import Network, count_parameters
from edgeinspect.training.networks.pretrained import load_trunk
from edgeinspect.training.schedule import Schedule
from edgeinspect.training.settings import Settings
from edgeinspect.training.starting_point import starting_point
from edgeinspect.training.step import keep_freed_memory
from edgeinspect.training.validation import Validator

# Crops of one size would let the network learn where their edges are.
WINDOWS = ((224, 224), (160, 320), (320, 160))
DEFAULT_STEPS, LEAST_DEFAULT_EPOCHS = 1500, 10
CALIBRATION_CROPS = 24

Weights = dict[str, Tensor]

log = logging.getLogger(__name__)


class MapRun:
    def __init__(
        self,
        settings: Settings,
        start: Checkpoint | None,
        dataset: Dataset,
        device: torch.device,
        hooks: Hooks,
        began: float,
    ) -> None:
        self._settings, self._device, self._hooks, self._began = settings, device, hooks, began
        self._model, dataset = starting_point(settings, start, None, dataset.with_unboxed())
        state = (start and start.resume) or {}
        # A run with too few new parts to choose a threshold keeps the one that it began with.
        judgement = start.judgement if start else Judgement()
        if known := judgement.min_scores:
            min_scores = {name: known.get(name, min(known.values())) for name in dataset.classes}
            judgement = replace(judgement, min_scores=min_scores)
        self._seen_before = state.get("seen_before", start.trained_pictures if start else "")
        self._stages = plan_stages(dataset, self._seen_before)
        images = [image for part in self._stages[-1].learns_from for image in part]
        _check(self._model, images)
        self._model = replace(
            self._model,
            trained_pictures=marks_of(images, self._seen_before),
            outlines=_mostly_outlined(images),
            judgement=judgement,
        )
        self._examples = Examples(images, self._model.input, dataset.classes)
        self._windows = _windows(self._model, images)
        self._steps_per_epoch = math.ceil(len(images) / settings.batch)
        self._history: list[Epoch] = []
        self._finished: list[Weights] = []
        self._interrupted: dict[str, Any] | None = None
        keep_freed_memory()
        if start is None:
            crops = self._cropper(self._stages[-1]).batch(CALIBRATION_CROPS, self._windows[0], self._random())
            load_trunk(self._model.network, backbones.weights("mobilenet_v3"), stacked(crops))
        self._initial = _weights(self._model.network)
        if start and state:
            self._restore(start, state)
        self._saved_at_s = self._spent_s
        sides, size = (self._model.input.width, self._model.input.height), count_parameters(self._model.network)
        log.info("Training outline (%s parameters) at %dx%d on %s.", f"{size:,}", *sides, device.type)
        if len(self._stages) > 1:
            log.info(
                "Val has too few parts to judge by, so folds come first. Then it learns from %d pictures.", len(images)
            )

    @property
    def _spent_s(self) -> float:
        return time.monotonic() - self._began

    def finish(self) -> TrainingResult:
        while len(self._finished) < len(self._stages):
            self._train_stage(len(self._finished))
        held_out = [part for pair in zip(self._stages, self._finished, strict=True) for part in self._scored(*pair)]
        network, folder = self._network(self._finished[-1]), self._settings.output
        found = estimate(held_out, network.classes, with_threshold=True)
        if found.threshold is not None:
            val = pictures_sha256(image for part in self._stages[-1].scored_on for image in part)
            judgement = Judgement(dict.fromkeys(network.classes, found.threshold), found.unusable, val)
            self._model = replace(self._model, judgement=judgement)
            self._save(network, None)
        figures = {name: value for name, value in found.to_json().items() if value is not None}
        model = replace(self._model, network=network, figures={"epoch": len(self._history), **figures})
        save_checkpoint(model, folder / BEST)
        write_curves(self._history, folder / "curves.png")
        return TrainingResult(folder / BEST, folder / LAST, self._history, found, model.judgement.unusable)

    def _train_stage(self, number: int) -> None:
        """Every random choice follows from the seed, the stage and the step, so resuming needs no stored generator."""
        stage, weights = self._stages[number], self._initial
        if stage is self._stages[-1] and self._finished:
            weights = {name: torch.stack([fold[name] for fold in self._finished]).mean(0) for name in weights}
        fitter = Fitter(self._network(weights), self._settings.hyperparameters, self._device)
        cropper, schedule = self._cropper(stage), self._schedule(number)
        if self._interrupted:
            fitter.restore(self._interrupted["fitter"])
            schedule.steps, schedule.progress = self._interrupted["steps"], self._interrupted["progress"]
            self._interrupted = None
        lengths = [each.length for each in self._stages]
        losses = []
        while schedule.progress < 1:
            window = self._windows[schedule.steps % len(self._windows)]
            crops = cropper.batch(self._settings.batch, window, self._random(number + 1, schedule.steps))
            losses.append(fitter.step(crops, schedule.progress))
            schedule.tick()
            progress = (sum(lengths[:number]) + stage.length * schedule.progress) / sum(lengths)
            if self._hooks.on_step:
                self._hooks.on_step(progress)
            if schedule.steps % self._steps_per_epoch == 0 or schedule.progress >= 1:
                self._end_epoch(stage, fitter, schedule, progress, losses)
                losses = []

    def _schedule(self, number: int) -> Schedule:
        """A stage gets its share of the time that is left."""
        settings, stage = self._settings, self._stages[number]
        epochs, time_s = settings.epochs, settings.time_s
        if time_s:
            length = stage.length * (1 - (self._interrupted["progress"] if self._interrupted else 0))
            later = sum(each.length for each in self._stages[number + 1 :])
            time_s = max(time_s - self._spent_s, 1e-3) * length / (length + later)
        elif not epochs:
            epochs = max(LEAST_DEFAULT_EPOCHS, math.ceil(DEFAULT_STEPS / self._steps_per_epoch))
        share = settings.changed(epochs=epochs and max(1, round(epochs * stage.length)), time_s=time_s)
        return Schedule(share, self._steps_per_epoch, 0)

    def _end_epoch(
        self, stage: Stage, fitter: Fitter, schedule: Schedule, progress: float, losses: list[Tensor]
    ) -> None:
        images = (self._history[-1].images if self._history else 0) + len(losses) * self._settings.batch
        outline_loss, verdict_loss = torch.stack(losses).mean(0).tolist()
        number, ended = len(self._history) + 1, schedule.progress >= 1
        epoch = Epoch(number, progress, self._spent_s, images, outline_loss, verdict_loss, stage=stage.name)
        self._history.append(epoch)
        if ended:
            self._finished.append(_weights(fitter.network()))
        if ended or self._spent_s - self._saved_at_s > SAVE_EVERY_S:
            place = {"fitter": fitter.state(), "steps": schedule.steps, "progress": schedule.progress}
            self._save(fitter.network(), None if ended else place)
        if self._hooks.on_epoch:
            self._hooks.on_epoch(epoch)

    def _scored(self, stage: Stage, weights: Weights) -> list[HeldOutPart]:
        images = [image for part in stage.scored_on for image in part]
        network = self._network(weights).to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        found = dict(zip(images, Validator(images, self._model.input, self._device).detect(network), strict=True))
        return [[(image, found[image]) for image in part] for part in stage.scored_on]

    def _network(self, weights: Weights) -> Network:
        network = deepcopy(self._model.network)
        network.load_state_dict(weights)
        return network.eval()

    def _cropper(self, stage: Stage) -> Cropper:
        return Cropper(self._examples.drawer(stage.learns_from), self._settings.hyperparameters)

    def _random(self, *place: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, *place])

    def _save(self, network: Network, interrupted: dict[str, Any] | None) -> None:
        state = {
            "settings": self._settings.with_absolute_paths().model_dump_json(),
            "history": [asdict(row) for row in self._history],
            "seen_before": self._seen_before,
            "initial": self._initial,
            "finished": self._finished,
            "interrupted": interrupted,
        }
        save_checkpoint(replace(self._model, network=network, resume=state), self._settings.output / LAST)
        write_table(self._history, self._settings.output / "history.csv")
        self._saved_at_s = self._spent_s

    def _restore(self, start: Checkpoint, state: dict[str, Any]) -> None:
        if (start.trained_on, start.trained_pictures) != (self._model.trained_on, self._model.trained_pictures):
            raise DataError(
                f"The pictures in {self._settings.data} changed since this run began. "
                f"Start a new run from its weights with: --weights {self._settings.output / LAST}"
            )
        self._initial, self._finished, self._interrupted = state["initial"], state["finished"], state["interrupted"]
        self._history = [Epoch(**row) for row in state["history"]]
        self._began = time.monotonic() - self._history[-1].seconds


def _check(model: Checkpoint, images: Sequence[LabelledImage]) -> None:
    if len(model.network.classes) >= UNKNOWN_CLASS:
        raise ConfigError(f"`outline` learns fewer than {UNKNOWN_CLASS} classes. Merge some, or train `fast`.")
    if model.input.tiled and (unboxed := next((image for image in images if image.unboxed_class), None)):
        raise DataError(
            f"Training on tiles must know which tile is bad, and {unboxed.path} has no mask or box. "
            "Label it, or leave out --tile."
        )


def _mostly_outlined(images: Sequence[LabelledImage]) -> bool:
    """A few boxes among masks only widen the outlines, which errs on the safe side."""
    outlined = [bool(image.masks or image.outlines) for image in images if len(image.xyxy)]
    return 2 * sum(outlined) >= len(outlined)


def _windows(model: Checkpoint, images: Sequence[LabelledImage]) -> list[Size]:
    """Crops are faster, but a bad picture with no label can only be judged whole."""
    width, height = model.input.width, model.input.height
    if any(image.unboxed_class for image in images):
        return [(width, height)]
    wanted = [(model.crop, model.crop)] if model.crop else WINDOWS
    return [(min(across, width), min(down, height)) for across, down in wanted]


def _weights(network: Network) -> Weights:
    return {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}
