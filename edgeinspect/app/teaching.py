"""Teaches a model from folders of pictures."""

import logging
from pathlib import Path

from edgeinspect.app.progress import Progress
from edgeinspect.config.recipe import RecipeConfig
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
    config: RecipeConfig | None = None,
    progress: Progress = lambda done, total: None,
) -> Report:
    """With `config`, the model learns from the pictures as that recipe crops, masks and aligns them."""
    dataset = load_folders(good, bad, masks)
    for finding in group_notes([note for note in dataset.notes if note[0] != "unboxed"]):
        log.warning("%s", finding)
    return teach(dataset, output, fast=fast, recipe=config, progress=lambda share: progress(round(100 * share), 100))
