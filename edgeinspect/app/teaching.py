"""Teaches a model from folders of pictures."""

import logging
from pathlib import Path

from edgeinspect.app.progress import Progress
from edgeinspect.evaluation.datasets import load_folders
from edgeinspect.evaluation.datasets.findings import group_notes
from edgeinspect.teaching.report import Report
from edgeinspect.teaching.teach import teach

log = logging.getLogger(__name__)


def teach_from_folders(
    good: Path,
    output: Path,
    *,
    bad: Path | None = None,
    masks: Path | None = None,
    fast: bool = False,
    progress: Progress = lambda done, total: None,
) -> Report:
    dataset = load_folders(good, bad, masks)
    for finding in group_notes([note for note in dataset.notes if note[0] != "unboxed"]):
        log.warning("%s", finding)
    return teach(dataset, output, fast=fast, progress=lambda share: progress(round(100 * share), 100))
