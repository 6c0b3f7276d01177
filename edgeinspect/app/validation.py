"""Validates a recipe on known parts, and writes the acceptance report."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from edgeinspect.app.known_parts import KnownParts
from edgeinspect.app.progress import Progress, step_counter
from edgeinspect.config.acceptance import Baseline
from edgeinspect.config.loading import Config
from edgeinspect.evaluation.acceptance.baseline import baseline_of, read_baselines, record_baseline
from edgeinspect.evaluation.acceptance.cautions import cautions_about
from edgeinspect.evaluation.acceptance.report import write_report
from edgeinspect.evaluation.acceptance.results import Results
from edgeinspect.evaluation.acceptance.trial import run_trial
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.self_test import self_test


@dataclass(frozen=True)
class Validation:
    results: Results
    cautions: list[str]

    def save(self, report: Path) -> Baseline | None:
        """Writes the HTML report. If the recipe names a drift baseline and did not fail, records and returns that."""
        path, baseline = self.results.recipe.config.acceptance.baseline, None
        if path and self.results.outcome != "fail" and (baseline := baseline_of(self.results)):
            record_baseline(baseline, path)
        write_report(self.results, self.cautions, baseline, report)
        return baseline


def validate(config: Config, known: KnownParts, progress: Progress | None = None) -> Validation:
    """Runs the config's starting recipe on the known parts. It writes nothing."""
    if path := config.recipe().acceptance.baseline:
        read_baselines(path)  # A file that is no baseline is refused before the work, and never overwritten.
    with config.locating():
        recipe = Recipe(config.recipe())
        sample = known.load(recipe, prefer_test=True)
        self_test(recipe)
        judged, energy = run_trial(recipe, sample.parts, config.energy, step_counter(progress, len(sample.parts)))
    results = Results(
        config.name, recipe, sample.source, judged, energy, datetime.now().astimezone(), sample.learnt_from
    )
    return Validation(results, [*cautions_about(results), *sample.cautions])
