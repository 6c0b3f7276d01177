"""The accuracy guard: whether an engine still does what the model did. A bad conversion gives no other sign."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from edgeinspect.building.pictures import Evidence
from edgeinspect.core.detections import Detections
from edgeinspect.evaluation.metrics import same_class_ious
from edgeinspect.evaluation.runs import run_detector
from edgeinspect.inference.decode import Layout
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.runner import Job, open_runner
from edgeinspect.inference.self_test import pattern_picture

MOST_MAP50_LOSS = 0.01
LEAST_AGREEMENT = 0.95
LEAST_AGREEMENT_WITH_LABELS = 0.85
"""mAP is blind to scores that all sink together, and the line's thresholds are not."""
SCORE_TOLERANCE = 0.1
MOST_DEVIATION = 0.1
LEAST_USEFUL_MAP50 = 0.05
"""A model that scores less could lose everything and still seem to hold."""


@dataclass(frozen=True)
class Judgement:
    objection: str | None
    """None when the engine holds."""
    map50: float | None = None
    agreement: float | None = None


class Guard(Protocol):
    basis: str
    """What it judges by, in words."""

    def judge(self, engine: Detector) -> Judgement: ...


class PictureGuard:
    """By mAP50 where the pictures have labels, and by agreement with the model."""

    def __init__(self, model: Detector, evidence: Evidence) -> None:
        self._evidence = evidence
        self.reference = run_detector(model, evidence.pictures)
        map50 = self.reference.scores(evidence.truths, evidence.classes).map50
        self.map50 = map50 if map50 >= LEAST_USEFUL_MAP50 else None
        measure = "agreement with the model" if self.map50 is None else f"mAP50, which is {map50:.4f} for the model,"
        self.basis = f"{measure} on {len(evidence.pictures)} pictures not used for calibration"

    @property
    def can_judge(self) -> bool:
        """Where the model finds nothing, a blind engine would agree with it."""
        return self.map50 is not None or any(map(len, self.reference.reported))

    def judge(self, engine: Detector) -> Judgement:
        run = run_detector(engine, self._evidence.pictures)
        confirmed = np.concatenate(
            [score_gaps(self.reference.reported, run.faint), score_gaps(run.reported, self.reference.faint)]
        )
        agreement = float((confirmed <= SCORE_TOLERANCE).mean()) if len(confirmed) else 1.0
        objection = map50 = None
        if agreement < (LEAST_AGREEMENT if self.map50 is None else LEAST_AGREEMENT_WITH_LABELS):
            objection = f"agrees on only {agreement:.0%} of detections"
        if self.map50 is not None:
            map50 = run.scores(self._evidence.truths, self._evidence.classes).map50
            if self.map50 - map50 > MOST_MAP50_LOSS:
                objection = f"loses {self.map50 - map50:.3f} mAP50"
        return Judgement(objection, map50, agreement)


def score_gaps(found: Sequence[Detections], others: Sequence[Detections]) -> np.ndarray:
    """For each detection, how far off the nearest score is among the other model's like boxes; 1 if it has none."""
    gaps = [
        np.where(same_class_ious(mine, theirs) >= 0.5, np.abs(mine.scores[:, None] - theirs.scores), 1).min(
            1, initial=1
        )
        for mine, theirs in zip(found, others, strict=True)
    ]
    return np.concatenate(gaps)


class PatternGuard:
    """With no pictures to judge by: the raw outputs for a test pattern. Enough for floating point, not for INT8."""

    basis = "raw outputs for a test pattern"

    def __init__(self, model: Detector) -> None:
        self._reference = _channels(model.path, model.backend)

    def judge(self, engine: Detector) -> Judgement:
        worst = max(map(_deviation, _channels(engine.path, engine.backend), self._reference))
        return Judgement(None if worst <= MOST_DEVIATION else f"its outputs deviate by {worst:.0%}")


def _deviation(given: np.ndarray, expected: np.ndarray) -> float:
    """The worst channel's error as a share of its spread. One that hardly varies is still allowed its rounding."""
    spread = expected.std(axis=1) + 0.05 * np.abs(expected).mean(axis=1) + 0.01
    return float(np.nan_to_num(np.sqrt(np.square(given - expected).mean(axis=1)) / spread, nan=np.inf).max())


def _channels(model: Path, backend: str) -> list[np.ndarray]:
    with closing(open_runner(open_model(model), backend, 1)) as runner:
        size = runner.input_shape[3], runner.input_shape[2]
        outputs = runner.raw_outputs(Job(pattern_picture(size), placements(size, size)[0]))
    return [_as_rows(outputs[head.output], head.layout) for head in runner.description.heads]


def _as_rows(output: np.ndarray, layout: Layout) -> np.ndarray:
    """One row for each kind of value. Scores become logarithms: on a pattern they may all be close to zero."""
    if layout in (Layout.ANCHORS, Layout.DISTANCES):
        return output.reshape(len(output), -1)
    rows = output if layout is Layout.CLASS_ROWS else output.T
    scores = np.log(np.abs(rows[4:]) + 1e-5)
    # Final boxes of nearly equal score change places, so only their scores can be compared.
    return scores[:1] if layout is Layout.FINAL else np.concatenate([rows[:4], scores])
