"""The training loop: settings in, a folder with checkpoints and curves out."""

import logging
import math
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from edgeinspect.core.errors import ConfigError, DataError
from edgeinspect.evaluation.datasets import Dataset, load_together, part_groups
from edgeinspect.evaluation.datasets.picture_marks import marked, marks_of
from edgeinspect.training.augmentation.plan import Planner
from edgeinspect.training.checkpoints import BEST, LAST, Checkpoint, Judgement, load_checkpoint, save_checkpoint
from edgeinspect.training.estimates import Estimate, estimate
from edgeinspect.training.history import (
    SAVE_EVERY_S,
    Epoch,
    Hooks,
    TrainingResult,
    best_epoch,
    write_curves,
    write_table,
)
from edgeinspect.training.maps.trainer import MapRun
from edgeinspect.training.networks.network import count_parameters
from edgeinspect.training.pictures import PictureBank
from edgeinspect.training.sampling import epoch_order, shares_by_rarity
from edgeinspect.training.schedule import Schedule, choose_device, rank_and_ranks, torchrun_group
from edgeinspect.training.settings import OUTLINE, Settings
from edgeinspect.training.starting_point import load_teacher, starting_point
from edgeinspect.training.step import Stepper, own_stream
from edgeinspect.training.validation import Validator

STEPS_PER_PLAN = 16

log = logging.getLogger(__name__)


def train(
    settings: Settings, start: Checkpoint | None = None, hooks: Hooks | None = None, dataset: Dataset | None = None
) -> TrainingResult:
    """Train a copy of `start`, or else a new network. `dataset` saves reading it again."""
    if (settings.output / LAST).exists():
        raise ConfigError(
            f"{settings.output} already holds a run. Choose another folder with --output, "
            f"or continue it with: edgeinspect train --resume {settings.output}"
        )
    return _run(settings, start and replace(start, resume=None), hooks or Hooks(), dataset)


def resume(folder: Path, hooks: Hooks | None = None) -> TrainingResult:
    """Continue from the folder's last.pt. On the CPU, with a schedule in epochs, the result is the same bit for bit."""
    start = load_checkpoint(folder / LAST)
    if start.resume is None:
        raise ConfigError(f"{folder / LAST} holds no state to resume from. Start a new run from it with --weights.")
    return _run(Settings.model_validate_json(start.resume["settings"]).changed(output=folder), start, hooks or Hooks())


def _run(settings: Settings, start: Checkpoint | None, hooks: Hooks, dataset: Dataset | None = None) -> TrainingResult:
    began = time.monotonic()
    device = choose_device(settings.device)
    with torchrun_group(device), own_stream(device):
        # A caller that brings its own data set has reported on it, and may train many times.
        alone = dataset is None and rank_and_ranks()[0] == 0
        dataset = dataset or load_together(settings.data, *settings.more_data).with_whole_parts()
        log.log(logging.INFO if alone else logging.DEBUG, "%s", dataset.report())
        try:
            if (start.network.architecture if start else settings.architecture) != OUTLINE:
                return _BoxRun(settings, start, dataset, device, hooks, began, alone).finish()
            if rank_and_ranks()[1] > 1 or settings.teacher or hooks.after_backward:
                raise ConfigError(
                    "`outline` trains in one process, with no teacher or pruning. For those, train `fast`."
                )
            return MapRun(settings, start, dataset, device, hooks, began).finish()
        except torch.OutOfMemoryError as error:
            raise ConfigError("The GPU is out of memory. Lower --batch or --size, or train on a --crop.") from error


class _BoxRun:
    def __init__(
        self,
        settings: Settings,
        start: Checkpoint | None,
        dataset: Dataset,
        device: torch.device,
        hooks: Hooks,
        began: float,
        reports: bool,
    ) -> None:
        self.settings, self.hooks, self.reports = settings, hooks, reports
        self.rank, self.ranks = rank_and_ranks()
        teacher = load_teacher(settings)
        self.model, dataset = starting_point(settings, start, teacher, dataset)
        model_input, network = self.model.input, self.model.network
        sides = model_input.width, model_input.height
        window = (min(settings.crop or sides[0], sides[0]), min(settings.crop or sides[1], sides[1]))
        self.images = dataset.splits["train"]
        self.val = dataset.splits["val"]
        self.unusable = start.judgement.unusable if start else ""
        marks = marks_of(self.images, start.trained_pictures if start else "")
        self.model = replace(self.model, trained_pictures=marks, judgement=Judgement(unusable=self.unusable))
        self.shares = shares_by_rarity(self.images)
        self.bank = PictureBank(self.images, model_input, device)
        self.planner = Planner(self.bank.labels, self.bank.contents, self.bank.size, window, model_input.channels)
        self.validator = Validator(self.val, model_input, device) if self.rank == 0 else None
        self.stepper = Stepper(
            network,
            self.bank.pixels,
            window,
            self.planner.most_labels,
            settings.hyperparameters,
            teacher.network if teacher else None,
            hooks.after_backward,
        )
        self.images_per_step = settings.batch * self.ranks
        self.steps_per_epoch = math.ceil(len(self.images) / self.images_per_step)
        self.history: list[Epoch] = []
        self.schedule = Schedule(settings, self.steps_per_epoch, time.monotonic() - began)
        if start and start.resume:
            self._restore(start)
        self.saved_at_s = self.schedule.spent_s
        size = f"{count_parameters(network):,} parameters"
        level = logging.INFO if reports else logging.DEBUG
        log.log(level, "Training %s (%s) at %dx%d on %s.", network.architecture, size, *sides, device.type)

    def finish(self) -> TrainingResult:
        while self.schedule.progress < 1:
            due_before = self._validations_due()
            self._train_epoch(len(self.history) + 1)
            self._end_epoch(validate=self._validations_due() > due_before)
        if self.rank == 0:
            write_curves(self.history, self.settings.output / "curves.png")
        found = self._estimate() if self.reports else None
        return TrainingResult(
            self.settings.output / BEST,
            self.settings.output / LAST,
            self.history,
            found,
            self.unusable,
        )

    def _estimate(self) -> Estimate:
        """Scores the kept weights on val, and notes in both checkpoints if they are not usable."""
        assert self.validator
        kept = load_checkpoint(self.settings.output / BEST)
        found = dict(zip(self.val, self.validator.detect(kept.network.to(self.bank.pixels.device)), strict=True))
        seen = marked(kept.trained_pictures, self.val)
        parts = [[(image, found[image]) for image in part] for part in part_groups(self.val) if seen.isdisjoint(part)]
        figures = estimate(parts, kept.network.classes, with_threshold=False)
        if figures.map50 or figures.auroc:  # Only parts that are new to the model can clear its mark.
            self.unusable = figures.unusable
        for path in (self.settings.output / BEST, self.settings.output / LAST):
            save_checkpoint(replace(load_checkpoint(path), judgement=Judgement(unusable=self.unusable)), path)
        return figures

    def _validations_due(self) -> int:
        return int(self.schedule.progress * self.settings.validations + 1e-9)

    def _train_epoch(self, number: int) -> None:
        """Every random choice follows from the seed, the epoch and the rank, so resuming needs no stored generator."""
        hyper, batch = self.settings.hyperparameters, self.settings.batch
        count = self.steps_per_epoch * self.images_per_step
        order = epoch_order(self.shares, count, np.random.default_rng([self.settings.seed, number]))
        random = np.random.default_rng([self.settings.seed, number, self.rank + 1])
        for held in self.bank.hold_in_turn(order.reshape(-1, self.ranks, batch)[:, self.rank]):
            for first in range(0, len(held), STEPS_PER_PLAN):
                leads = held[first : first + STEPS_PER_PLAN]
                closing = self.schedule.progress >= 1 - hyper.closing_share
                now = hyper.model_copy(update={"mosaic": 0, "mixup": 0}) if closing else hyper
                plan = self.planner.plan(leads, random.choice(held.ravel(), (*leads.shape, 3)), now, random)
                for inputs in self.stepper.batches(plan):
                    self.stepper.step(inputs, self.schedule.progress)
                    self.schedule.tick()
                    if self.hooks.on_step and self.rank == 0:
                        self.hooks.on_step(self.schedule.progress)
                    if self.schedule.progress >= 1:
                        return

    def _end_epoch(self, validate: bool) -> None:
        box_loss, score_loss = self.stepper.take_mean_losses()
        schedule = self.schedule
        images = schedule.steps * self.images_per_step
        epoch = Epoch(len(self.history) + 1, schedule.progress, schedule.spent_s, images, box_loss, score_loss)
        if validate and self.validator:
            scores = self.validator(self.stepper.optimiser.averaged_network())
            epoch = replace(epoch, map50=scores.map50, map50_95=scores.map50_95)
        self.history.append(epoch)
        if self.rank > 0:
            return
        if validate or schedule.spent_s - self.saved_at_s > SAVE_EVERY_S:
            self._save(epoch)
        if self.hooks.on_epoch:
            self.hooks.on_epoch(epoch)

    def _save(self, epoch: Epoch) -> None:
        folder, optimiser = self.settings.output, self.stepper.optimiser
        model = replace(self.model, network=optimiser.averaged_network())
        if epoch.map50 is not None and epoch.map50_95 is not None:
            model = replace(model, figures={"epoch": epoch.number, "map50": epoch.map50, "map50_95": epoch.map50_95})
            if best_epoch(self.history) is epoch:
                save_checkpoint(model, folder / BEST)
        state = {
            "settings": self.settings.with_absolute_paths().model_dump_json(),
            "steps": self.schedule.steps,
            "steps_per_epoch": self.steps_per_epoch,
            "history": [asdict(row) for row in self.history],
            "optimiser": [tensor.cpu() for tensor in optimiser.state()],
        }
        save_checkpoint(replace(model, resume=state), folder / LAST)
        write_table(self.history, folder / "history.csv")
        self.saved_at_s = self.schedule.spent_s

    def _restore(self, start: Checkpoint) -> None:
        state = start.resume or {}
        if (start.trained_on, state["steps_per_epoch"]) != (self.model.trained_on, self.steps_per_epoch):
            raise DataError(
                f"The pictures in {self.settings.data}, or the number of processes, changed since this run began. "
                f"Start a new run from its weights with: --weights {self.settings.output / LAST}"
            )
        for live, stored in zip(self.stepper.optimiser.state(), state["optimiser"], strict=True):
            live.copy_(stored)
        self.history = [Epoch(**row) for row in state["history"]]
        self.schedule = Schedule(self.settings, self.steps_per_epoch, self.history[-1].seconds)
        self.schedule.steps, self.schedule.progress = state["steps"], self.history[-1].progress
