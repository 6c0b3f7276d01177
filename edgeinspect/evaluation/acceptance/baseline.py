"""Records how an accepted recipe ran, for the station to watch for drift from it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from edgeinspect.config.acceptance import Baseline, BaselineFile
from edgeinspect.config.parsing import read_section, write_section
from edgeinspect.config.picture import ANY_CAMERA
from edgeinspect.core.verdicts import PictureStats, Verdict
from edgeinspect.decision.drift import best_score, picture_ranges, reject_rate_range, score_range
from edgeinspect.evaluation.acceptance.bounds import Rate
from edgeinspect.evaluation.acceptance.known_parts import KnownPart
from edgeinspect.evaluation.acceptance.results import Results
from edgeinspect.evaluation.acceptance.trial import JudgedPart


def read_baselines(path: Path) -> BaselineFile:
    return read_section(BaselineFile, path) if path.exists() else BaselineFile()


def record_baseline(baseline: Baseline, path: Path) -> None:
    comment = (
        "Made by `edgeinspect validate`: the station warns when a running mean leaves its range. You may edit them."
    )
    write_section(read_baselines(path).including(baseline), path, comment)


def baseline_of(results: Results) -> Baseline | None:
    """Makes the drift baseline, or returns None if no good part was inspected."""
    good = [part for part in results.good if part.inspected]
    if not good:
        return None
    stats: dict[str, dict[KnownPart, list[PictureStats]]] = defaultdict(lambda: defaultdict(list))
    for part in good:
        for view in (view for shot in part.shots for view in shot.views):
            if view.stats and not view.fault:
                stats[view.camera or ANY_CAMERA][part.known].append(view.stats)
    judged = [shot.decision.verdict for shot in results.shots if shot.decision.verdict is not Verdict.UNINSPECTED]
    rejects = Rate(sum(verdict is not Verdict.ACCEPT for verdict in judged), len(judged))
    usual = results.recipe.config.acceptance.usual_reject_rate
    return Baseline(
        recipe=results.recipe.info.number,
        model_sha256=results.recipe.info.model_sha256,
        recorded=results.time,
        cameras={camera: picture_ranges([*by_part.values()]) for camera, by_part in stats.items()},
        score=score_range(_best_scores(results.bad), _best_scores(good)),
        reject_rate=reject_rate_range(usual) if usual else reject_rate_range(rejects.seen or 0, rejects.upper_95),
    )


def _best_scores(parts: Sequence[JudgedPart]) -> list[float]:
    """Returns the best score of each part on which something was found."""
    by_part = ([best for shot in part.shots if (best := best_score(shot.views))] for part in parts)
    return [fmean(scores) for scores in by_part if scores]
