"""Reports a model's figures on one split of a data set, with charts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgeinspect.evaluation import charts
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.evaluation.metrics import RECALL_POINTS, Scores
from edgeinspect.evaluation.mistakes import Mistake, confusion, draw_sheet, worst_mistakes
from edgeinspect.evaluation.runs import Run
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.images import make_report_folder


@dataclass(frozen=True)
class ModelReport:
    about: dict[str, Any]
    """This says what was run, and on which data."""
    classes: Sequence[str]
    images: Sequence[LabelledImage]
    run: Run

    @cached_property
    def _boxed(self) -> tuple[Run, list[LabelledImage]]:
        """Returns the run and its images, without bad ones that lack boxes: a detection there cannot be scored."""
        kept = [image.unboxed_class is None for image in self.images]
        faint, reported = (list(compress(found, kept)) for found in (self.run.faint, self.run.reported))
        return replace(self.run, faint=faint, reported=reported), list(compress(self.images, kept))

    @cached_property
    def scores(self) -> Scores:
        run, images = self._boxed
        return run.scores(images, self.classes)

    @cached_property
    def mistakes(self) -> list[Mistake]:
        return worst_mistakes(*self._boxed, self.classes)

    @property
    def parts(self) -> dict[str, int]:
        """Counts the verdicts when each picture is a part, and any detection rejects it."""
        outcomes = [(i.bad, len(found) > 0) for i, found in zip(self.images, self.run.reported, strict=True)]
        bad = sum(is_bad for is_bad, _ in outcomes)
        return {
            "bad": bad,
            "bad_with_nothing_found": outcomes.count((True, False)),
            "good": len(outcomes) - bad,
            "good_with_a_detection": outcomes.count((False, True)),
        }

    def to_json(self) -> dict[str, Any]:
        run, images = self._boxed
        return {
            **self.about,
            "images": len(self.images),
            **self.scores.to_json(),
            "parts": self.parts,
            "confusion": confusion(run.reported, images, len(self.classes)).tolist(),
            "worst": [mistake.to_json() for mistake in self.mistakes],
        }

    def write(self, folder: Path) -> None:
        make_report_folder(folder)
        figures = self.to_json()
        with replacing(folder / "scores.json") as scratch:
            scratch.write_text(json.dumps(figures, indent=1))
        curves = {
            f"{scored.name} {scored.ap50:.3f}": (RECALL_POINTS, scored.precision_curve)
            for scored in self.scores.classes
            if scored.boxes
        }
        title = f"Precision and recall at IoU 0.5: mAP50 {self.scores.map50:.3f}"
        plot = charts.Plot(title, "recall", "precision", curves, x_range=(0, 1), y_range=(0, 1.02))
        charts.save(folder / "pr_curves.png", plot)
        columns, rows = [*self.classes, "(missed)"], [*self.classes, "(no defect)"]
        grid = charts.Grid(
            "Confusion matrix", "detected as", "labelled as", columns, rows, np.array(figures["confusion"])
        )
        charts.save(folder / "confusion_matrix.png", grid)
        with replacing(folder / "worst_misses.jpg") as scratch:
            scratch.write_bytes(cv2.imencode(".jpg", draw_sheet(self.mistakes))[1].tobytes())
