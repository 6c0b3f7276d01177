"""From folders of pictures to one ONNX model, with its threshold, its self-test and what to expect of it."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ConfigError, DataError
from edgeinspect.core.sampling import evenly
from edgeinspect.evaluation.datasets import Dataset, LabelledImage, part_groups
from edgeinspect.evaluation.datasets.labels import UNNAMED_DEFECT
from edgeinspect.evaluation.datasets.picture_marks import marks_of
from edgeinspect.inference.decode import sigmoid
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.learn_appearance import store_appearance
from edgeinspect.inference.samples import record_samples
from edgeinspect.system.atomic_files import replacing
from edgeinspect.teaching.examples import lesson_from
from edgeinspect.teaching.features import InputPlan
from edgeinspect.teaching.inputs import FLIPS, Reader, defect_cells, read_input, read_views
from edgeinspect.teaching.limits import LEAST_GOOD, MOST_BAD, MOST_GOOD, MOST_GOOD_CELLS
from edgeinspect.teaching.model import SPREADS_A_LOGIT, save_model, taught_model
from edgeinspect.teaching.planning import plan_input
from edgeinspect.teaching.report import Report
from edgeinspect.teaching.scorer import FOLDS, fit_scorer
from edgeinspect.teaching.threshold import choose_threshold, expectation

_LEAST_OF_MANY = 40
_LEAST_SPREAD = 1.0
_BLOT_PROBES = 4
_STRAY_SPREADS, _MOST_STRAYS = 8.0, 0.1
"""A good picture that scores this high is likely a bad one, and is not learnt as good. Many such show a variety."""

_Progress = Callable[[float], object]


def teach(
    dataset: Dataset,
    output: Path,
    *,
    fast: bool = False,
    recipe: RecipeConfig | None = None,
    progress: _Progress = lambda share: None,
) -> Report:
    """Writes the model, or leaves `output` as it was. `progress` takes the share done, and may raise to cancel."""
    reader = Reader(recipe)
    dataset = dataset.with_unboxed()
    all_good, all_bad = _good_and_bad(dataset, reader, output)
    with replacing(output) as scratch:
        scratch.touch()
        plan = plan_input(all_good, all_bad, reader, fast)
        good = evenly(all_good, max(MOST_GOOD_CELLS // plan.cells, _LEAST_OF_MANY))
        bad = evenly(all_bad, max(MOST_GOOD_CELLS // plan.cells, _LEAST_OF_MANY) // 2)
        good_parts, bad_parts = _part_numbers(good), _part_numbers(bad)
        # With too few parts to fill the folds, shots of one part have to stand for several.
        good_folds = (good_parts if good_parts.max() >= LEAST_GOOD - 1 else np.arange(len(good))) % FOLDS
        lesson = lesson_from(read_views(good + bad, reader, plan), good_folds, bad_parts % FOLDS, plan, fast, progress)

        members = _class_members(dataset, bad)
        masks = np.array([defect_cells(image, reader, plan) for image in bad]) if dataset.labelled else None
        given = lesson.bad, lesson.drawn, plan.grid, masks, list(members.values())
        scorer, scores = fit_scorer(lesson.good, *given)
        strays = np.flatnonzero(scores[: len(good)] > _STRAY_SPREADS)
        strays = strays if len(strays) <= _MOST_STRAYS * len(good) else strays[:0]
        if len(strays):
            scorer, scores[np.delete(np.arange(len(scores)), strays)] = fit_scorer(lesson.good.without(strays), *given)
        flips = lesson.flips
        del lesson, given
        good_scores, bad_scores = np.split(scores, [len(good)])
        threshold = choose_threshold(good_scores, bad_scores, _LEAST_SPREAD)

        by_part = _one_a_part(good_scores, good_parts), _one_a_part(bad_scores, bad_parts)
        progress(0.9)
        classes = (*members, UNNAMED_DEFECT)
        model, manifest = taught_model(scorer, plan, threshold, classes, dataset.description)
        save_model(model, manifest, scratch)
        report = Report(
            model=output,
            plan=plan,
            flips=tuple(FLIPS[flip] for flip in flips),
            classes=classes,
            given=(sum(not image.bad for image in dataset.images), sum(image.bad for image in dataset.images)),
            good=_scores_by_path(good, good_scores - threshold),
            bad=_scores_by_path(bad, bad_scores - threshold),
            left_out=tuple(good[number].path for number in strays),
            good_parts=int(good_parts.max()) + 1,
            expected=expectation(*by_part, _LEAST_SPREAD),
            finds_blots=_finds_blots(
                scratch, [read_input(each, reader, plan) for each in evenly(good, _BLOT_PROBES)], plan
            ),
            fast=fast,
        )
        shown = manifest.input.model_copy(update=reader.as_taught)
        known = {"input": shown, "unusable": report.problem or "", "trained_pictures": marks_of(good + bad)}
        save_model(model, manifest.model_copy(update=known), scratch)
        store_appearance(scratch, (reader.as_on_line(each, plan) for each in good if each.path not in report.left_out))
        record_samples(scratch)
        progress(1)
    return report


def _good_and_bad(dataset: Dataset, reader: Reader, output: Path) -> tuple[list[LabelledImage], list[LabelledImage]]:
    if output.suffix.lower() != ".onnx":
        raise ConfigError(f"A taught model is an ONNX file. Name one, such as -o {output / 'model.onnx'}")
    good = reader.readable(evenly([image for image in dataset.images if not image.bad], MOST_GOOD))
    if len(good) < LEAST_GOOD:
        raise DataError(
            f"Teaching needs {LEAST_GOOD} good pictures or more, and {len(good)} can be read. Take about 50."
        )
    return good, reader.readable(evenly([image for image in dataset.images if image.bad], MOST_BAD))


def _part_numbers(images: Sequence[LabelledImage]) -> np.ndarray:
    number_of = {image: number for number, group in enumerate(part_groups(images)) for image in group}
    return np.array([number_of[image] for image in images], int)


def _one_a_part(scores: np.ndarray, parts: np.ndarray) -> np.ndarray:
    return scores[np.unique(parts, return_index=True)[1]]


def _class_members(dataset: Dataset, bad: Sequence[LabelledImage]) -> dict[str, np.ndarray]:
    """Marks, for each named class, the bad pictures that show it and nothing else."""
    shown = [dataset.class_ids_of(image) for image in bad]
    members = {name: np.array([ids == [number] for ids in shown]) for number, name in enumerate(dataset.classes)}
    return {name: marks for name, marks in members.items() if marks.any() and name != UNNAMED_DEFECT}


def _scores_by_path(images: Sequence[LabelledImage], over_threshold: np.ndarray) -> dict[Path, float]:
    return dict(zip((image.path for image in images), sigmoid(over_threshold / SPREADS_A_LOGIT).tolist(), strict=True))


def _finds_blots(model: Path, inputs: Sequence[np.ndarray], plan: InputPlan) -> bool:
    """Whether the written model finds most of some plain blots on good pictures. They choose nothing."""
    found = 0
    with Detector(model, backend="onnxruntime") as detector:
        for planes in inputs:
            pixels = cv2.merge(list(planes))
            centre = (
                plan.straightening.centre_in(planes) if plan.straightening else (plan.size[0] // 2, plan.size[1] // 2)
            )
            for radius, grey in ((30, 0), (20, 255), (10, 0)):
                cv2.circle(pixels, centre, radius, (grey,) * 3, -1)
            found += bool(len(detector.detect(pixels, "RGB8" if len(planes) == 3 else "Mono8")))
    return found > _BLOT_PROBES / 2
