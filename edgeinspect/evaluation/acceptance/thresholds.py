"""Chooses a model's thresholds on known parts, and writes them into it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from edgeinspect.config.recipe import FilesConfig, RecipeConfig
from edgeinspect.core.errors import ModelError
from edgeinspect.core.manifest import MANIFEST_KEY, Manifest
from edgeinspect.evaluation.acceptance.bounds import Rate, percent
from edgeinspect.evaluation.acceptance.known_parts import KnownPart, labelled_parts, sample_sha256
from edgeinspect.evaluation.acceptance.threshold_search import LOWEST_SCORE, Scored, choose, wrong_when_held_out
from edgeinspect.evaluation.charts import Plot
from edgeinspect.evaluation.datasets import Dataset, part_groups
from edgeinspect.evaluation.datasets.class_names import plain
from edgeinspect.evaluation.datasets.picture_marks import marked
from edgeinspect.inference.description import manifest_of
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.runner import open_runner
from edgeinspect.inference.self_test import record_pictures, sample_picture
from edgeinspect.station.lanes import in_lanes
from edgeinspect.station.recipe import Recipe
from edgeinspect.system.atomic_files import replacing

DEFAULT_ESCAPE_RATE = 0.02
LEAST_PARTS = 2
"""The choice needs this many good parts and as many bad: one to choose with, and one to test the choice on."""


@dataclass(frozen=True)
class Choice:
    """The counts are of parts that were not used to choose. A part is wrong if any of its shots is."""

    max_escape_rate: float
    min_scores: dict[str, float]
    escapes: Rate
    false_rejects: Rate

    @property
    def in_words(self) -> str:
        scores = ", ".join(f"{name} {score:g}" for name, score in self.min_scores.items())
        return f"Thresholds for {percent(self.max_escape_rate)} escapes: {scores}."

    def __str__(self) -> str:
        held_out = f"On parts not used to choose: escapes {self.escapes}, false rejects {self.false_rejects}."
        return "\n".join(filter(None, (self.in_words, held_out, self.shortfall)))

    @property
    def shortfall(self) -> str | None:
        if (self.escapes.seen or 0) <= self.max_escape_rate:
            return None
        return "More parts escape than is allowed. The model barely sees some defects: train longer, or on more."

    def to_json(self) -> dict[str, Any]:
        return {
            "max_escape_rate": self.max_escape_rate,
            "min_scores": self.min_scores,
            **self.escapes.to_json("escape", "bad_parts"),
            **self.false_rejects.to_json("false_reject", "good_parts"),
        }


def tune_thresholds(model: Path, dataset: Dataset) -> Choice | None:
    """Chooses thresholds on the val parts that are new to one of our ONNX models, and writes them into it.

    Returns None if good or bad parts are lacking.
    """
    images, manifest = dataset.splits["val"], manifest_of(open_model(model))
    bad = sum(image.bad for image in images)
    if min(bad, len(images) - bad) < LEAST_PARTS:
        return None
    learnt = marked(manifest.trained_pictures if manifest else "", images)
    parts = [
        replace(shots[0], shots=tuple(shot for part in shots for shot in part.shots))
        for group in filter(learnt.isdisjoint, part_groups(images))
        for bad in (False, True)
        if (shots := labelled_parts([image for image in group if image.bad == bad], dataset.classes, FilesConfig()))
    ]
    with Recipe(RecipeConfig(model=model, backend="onnxruntime")) as recipe:
        scored, _ = score_parts(recipe, parts)
    if not has_enough(scored):
        return None
    choice = choice_at(scored, recipe.info.classes, DEFAULT_ESCAPE_RATE)
    write_min_scores(model, choice.min_scores, model, sample_sha256(parts))
    return choice


def score_parts(
    recipe: Recipe, parts: Sequence[KnownPart], advance: Callable[[], object] = lambda: None
) -> tuple[Scored, list[str]]:
    """Scores the parts, and lists the shots that it could not inspect. The recipe's thresholds stay lowered."""
    classes = recipe.info.classes
    recipe.min_scores = dict.fromkeys(classes, LOWEST_SCORE)
    rows, left_out = [], []
    results = in_lanes(recipe, lambda lane, part: [_best_scores(lane, shot) for shot in part.shots], parts)
    for number, (part, shots) in enumerate(zip(parts, results, strict=True)):
        for best in shots:
            if isinstance(best, str):
                left_out.append(best)
            else:
                rows.append((best, number, part.bad, _classes_of(part, classes, best)))
        advance()
    kinds = (np.float32, int, bool, bool)
    return Scored(*(np.array([row[column] for row in rows], kind) for column, kind in enumerate(kinds))), left_out


def _best_scores(recipe: Recipe, shot: Sequence[Path]) -> np.ndarray | str:
    """Returns each class's best score, or says why the shot could not be inspected."""
    frames, fault = recipe.read_part(shot)
    views = recipe.inspect(frames)
    if fault := fault or next((view.fault for view in views if view.fault), None):
        return f"{shot[0]}: {fault}"
    best = np.zeros(len(recipe.info.classes), np.float32)
    for view in views:
        np.maximum.at(best, view.detections.class_ids, view.detections.scores)
    return best


def _classes_of(part: KnownPart, classes: Sequence[str], best: np.ndarray) -> np.ndarray:
    """A bad part that is not known by any of the model's classes goes by the one that scores best on it."""
    labelled = np.isin([*map(plain, classes)], [*map(plain, part.classes)])
    return labelled if labelled.any() or not part.bad else (best == best.max()) & (best > 0)


def has_enough(scored: Scored) -> bool:
    return min(scored.count_parts(scored.bad), scored.count_parts(~scored.bad)) >= LEAST_PARTS


def choice_at(scored: Scored, classes: Sequence[str], max_escape_rate: float) -> Choice:
    wrong = wrong_when_held_out(scored, max_escape_rate)
    escapes, false_rejects = (
        Rate(scored.count_parts(wrong & kind), scored.count_parts(kind)) for kind in (scored.bad, ~scored.bad)
    )
    min_scores = dict(zip(classes, choose(scored, max_escape_rate).tolist(), strict=True))
    return Choice(max_escape_rate, min_scores, escapes, false_rejects)


def cautions_about(config: RecipeConfig, choice: Choice) -> Iterator[str]:
    if choice.shortfall:
        yield choice.shortfall
    if config.rules:
        yield "Here any detection counts as a reject. `edgeinspect validate` applies the recipe's rules as well."
    if config.min_score is not None:
        yield "The config's min_score overrides a model's thresholds. Remove it, or put these in its place."


def trade_off_plot(scored: Scored, choice: Choice) -> Plot:
    """Plots both rates as all thresholds move together from the chosen ones."""
    odds = np.array([score / (1 - score) for score in choice.min_scores.values()])
    factors = np.geomspace(1 / 30, 30, 121)
    wrong = np.array(
        [scored.wrong(np.maximum(odds * factor / (1 + odds * factor), LOWEST_SCORE)) for factor in factors]
    )
    escapes, rejects = (100 * wrong[:, kind].mean(axis=1) for kind in (scored.bad, ~scored.bad))
    middle = len(factors) // 2
    series = {"all thresholds moved together": (rejects, escapes), "chosen": ([rejects[middle]], [escapes[middle]])}
    title = "The trade-off, on the shots used to choose"
    return Plot(title, "false rejects, %", "escapes, %", series, points=True)


def write_min_scores(model: Path, min_scores: Mapping[str, float], output: Path, chosen_on: str = "") -> None:
    """Writes thresholds into a model. A self-test picture stays only if it is still clearly good, or clearly bad."""
    file = open_model(model)
    if file.built_for or MANIFEST_KEY not in file.metadata:
        raise ModelError(f"Only our own ONNX models hold thresholds. For {model}, set min_score in the config.")
    manifest = Manifest.model_validate_json(file.metadata[MANIFEST_KEY])
    manifest = manifest.model_copy(update={"min_scores": dict(min_scores), "thresholds_chosen_on": chosen_on})
    graph = onnx.load_model_from_string(model.read_bytes())
    entry = next(entry for entry in graph.metadata_props if entry.key == MANIFEST_KEY)
    with replacing(output) as scratch:
        entry.value = manifest.model_dump_json()
        scratch.write_bytes(graph.SerializeToString())
        with closing(open_runner(open_model(scratch), "onnxruntime", 1)) as runner:
            samples = tuple(
                new
                for old in manifest.picture_samples
                for new in record_pictures(runner, [sample_picture(old.png_base64)])
                if bool(new.expected) == bool(old.expected)
            )
        entry.value = manifest.model_copy(update={"picture_samples": samples}).model_dump_json()
        scratch.write_bytes(graph.SerializeToString())
