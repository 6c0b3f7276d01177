"""The accuracy guard checks that an engine finds what the model finds. A bad conversion gives no other sign."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from edgeinspect.building.pictures import BuildPictures
from edgeinspect.core.detections import Detections
from edgeinspect.core.frames import Picture
from edgeinspect.evaluation.metrics import same_class_ious
from edgeinspect.evaluation.runs import run_detector
from edgeinspect.inference.decode import Layout
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.runner import Job, open_runner
from edgeinspect.inference.self_test import pattern_picture

MAX_MAP50_LOSS = 0.01
MIN_AGREEMENT = 0.95
MIN_AGREEMENT_WITH_LABELS = 0.85
"""mAP does not change when all scores drop together, but the verdicts at fixed thresholds do."""
SCORE_TOLERANCE = 0.1
MAX_SCORE_SHIFT = 0.015
"""Rounding makes every picture look a little more unusual, and near the threshold that rejects good parts."""
MAX_DEVIATION = 0.1
MIN_USEFUL_MAP50 = 0.05
"""Below this mAP50, an engine could lose every detection and still pass."""


@dataclass(frozen=True)
class Judgement:
    failure: str | None
    """This says why the engine failed, and is None when it passes."""
    map50: float | None = None
    agreement: float | None = None


class AccuracyGuard(Protocol):
    basis: str
    """This says in words what the guard compares."""

    def judge(self, engine: Detector) -> Judgement: ...


class PictureGuard:
    """Checks an engine by its agreement with the model, and by mAP50 where the pictures have labels."""

    def __init__(self, model: Detector, chosen: BuildPictures) -> None:
        self._chosen = chosen
        self.reference = run_detector(model, chosen.pictures)
        map50 = self.reference.scores(chosen.truths, chosen.classes).map50
        self.map50 = map50 if map50 >= MIN_USEFUL_MAP50 else None
        measure = "agreement with the model" if self.map50 is None else f"mAP50, which is {map50:.4f} for the model,"
        self.basis = f"{measure} on {len(chosen.pictures)} pictures not used for calibration"

    @property
    def can_judge(self) -> bool:
        """This is False when the model finds nothing, since an engine that never detects would then agree with it."""
        return self.map50 is not None or any(map(len, self.reference.reported))

    def judge(self, engine: Detector) -> Judgement:
        run = run_detector(engine, self._chosen.pictures)
        gaps = np.concatenate(
            [score_gaps(self.reference.reported, run.faint), score_gaps(run.reported, self.reference.faint)]
        )
        agreement = float((gaps <= SCORE_TOLERANCE).mean()) if len(gaps) else 1.0
        failure = map50 = None
        if agreement < (MIN_AGREEMENT if self.map50 is None else MIN_AGREEMENT_WITH_LABELS):
            failure = f"agrees on only {agreement:.0%} of detections"
        if self.map50 is not None:
            map50 = run.scores(self._chosen.truths, self._chosen.classes).map50
            if self.map50 - map50 > MAX_MAP50_LOSS:
                failure = f"loses {self.map50 - map50:.3f} mAP50"
        return Judgement(failure, map50, agreement)


class ScoreGuard:
    """Checks a model that gives a defect map by each picture's score, since that decides its verdict."""

    def __init__(self, model: Detector, chosen: BuildPictures) -> None:
        self._pictures = chosen.pictures
        self._reference = _scores(model, self._pictures)
        self._rejected = self._reference >= min(model.min_scores.values())
        self.basis = f"agreement with the model's scores on {len(self._pictures)} pictures not used for calibration"

    def judge(self, engine: Detector) -> Judgement:
        changes = _scores(engine, self._pictures) - self._reference
        agreement, shift = float((np.abs(changes) <= SCORE_TOLERANCE).mean()), float(changes.mean())
        if agreement < MIN_AGREEMENT:
            return Judgement(f"agrees on only {agreement:.0%} of the scores", agreement=agreement)
        if abs(shift) > MAX_SCORE_SHIFT:
            return Judgement(f"shifts the scores by {shift:+.3f}", agreement=agreement)
        # Good parts' scores may rise as much as bad parts' fall, and leave the mean as it was.
        fall = -float(changes[self._rejected].mean()) if self._rejected.any() else 0
        failure = f"lowers the bad parts' scores by {fall:.3f}" if fall > 2 * MAX_SCORE_SHIFT else None
        return Judgement(failure, agreement=agreement)


def _scores(detector: Detector, pictures: Sequence[Picture]) -> np.ndarray:
    return np.array([found.score for found in detector.detect_many(pictures)], float)


def score_gaps(found: Sequence[Detections], others: Sequence[Detections]) -> np.ndarray:
    """Returns each detection's score difference from the closest matching box in `others`, or 1 if none matches."""
    gaps = [
        np.where(same_class_ious(mine, theirs) >= 0.5, np.abs(mine.scores[:, None] - theirs.scores), 1).min(
            1, initial=1
        )
        for mine, theirs in zip(found, others, strict=True)
    ]
    return np.concatenate(gaps)


class PatternGuard:
    """Compares the raw outputs for a test pattern. That needs no pictures, and is enough for FP16 but not for INT8."""

    basis = "raw outputs for a test pattern"

    def __init__(self, model: Detector) -> None:
        self._reference = _channels(model.path, model.backend)

    def judge(self, engine: Detector) -> Judgement:
        worst = max(map(_deviation, _channels(engine.path, engine.backend), self._reference))
        return Judgement(None if worst <= MAX_DEVIATION else f"its outputs deviate by {worst:.0%}")


def _deviation(given: np.ndarray, expected: np.ndarray) -> float:
    """Returns the worst channel's error relative to its spread, with a margin for rounding in near-constant ones."""
    spread = expected.std(axis=1) + 0.05 * np.abs(expected).mean(axis=1) + 0.01
    return float(np.nan_to_num(np.sqrt(np.square(given - expected).mean(axis=1)) / spread, nan=np.inf).max())


def _channels(model: Path, backend: str) -> list[np.ndarray]:
    with closing(open_runner(open_model(model), backend, 1)) as runner:
        size = runner.input_shape[3], runner.input_shape[2]
        outputs = runner.raw_outputs(Job(pattern_picture(size), placements(size, size)[0]))
    layouts = {head.output: head.layout for head in runner.description.heads}
    witnesses = sorted(outputs.keys() - layouts.keys()) if runner.description.manifest else []
    levels = [_as_rows(outputs[name], layout) for name, layout in layouts.items()]
    return levels + [outputs[name].reshape(1, -1) for name in witnesses]


def _as_rows(output: np.ndarray, layout: Layout) -> np.ndarray:
    """Returns one row for each kind of value. Scores become logarithms, since on a pattern all may be near zero."""
    if layout.is_logits:
        return output.reshape(len(output), -1)
    rows = output if layout is Layout.CLASS_ROWS else output.T
    scores = np.log(np.abs(rows[4:]) + 1e-5)
    # Final boxes of nearly equal score change places, so only their scores can be compared.
    return scores[:1] if layout is Layout.FINAL else np.concatenate([rows[:4], scores])
