"""The two long steps of a set-up: teaching, and validating with a replay of the stored parts."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgeinspect.app.known_parts import KnownParts
from edgeinspect.app.setup.pictures import Purpose
from edgeinspect.app.setup.workspace import Workspace
from edgeinspect.app.teaching import teach_from_folders
from edgeinspect.app.validation import validate
from edgeinspect.config.loading import Config
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.evaluation.acceptance.replay import Replay
from edgeinspect.evaluation.acceptance.results import Results
from edgeinspect.evaluation.datasets.labels import UNNAMED_DEFECT
from edgeinspect.evaluation.datasets.likeness import part_numbers
from edgeinspect.evaluation.heat_maps import Explanation, explain, side_by_side
from edgeinspect.evaluation.score_maps import ScoreMaps
from edgeinspect.records.database import RecordsError
from edgeinspect.records.query import Query
from edgeinspect.records.reading import Records
from edgeinspect.station.recipe import Recipe
from edgeinspect.system.images import read_picture
from edgeinspect.teaching.report import Report
from edgeinspect.tools.locate.model_pictures import ModelPictures

MOST_REPLAYED = 200
_CLEAR_REJECT_LOGIT = 0.5

_Share = Callable[[float], None]


def teach_draft(workspace: Workspace, progress: _Share, *, fast: bool) -> None:
    """Teaches a model from the collected pictures, and puts it into the draft."""
    recipe, pictures, model = workspace.recipe(), workspace.pictures, workspace.new_file(".onnx")
    basis = workspace.teaching_basis(recipe)
    workspace.mark_model(model, draft=True)
    report = teach_from_folders(
        pictures.folder("teach", bad=False),
        model,
        bad=_folder_if_filled(workspace, "teach", bad=True),
        masks=pictures.masks if any(pictures.masks.glob("*.png")) else None,
        fast=fast,
        config=recipe,
        progress=lambda done, total: progress(0.85 * done / total),
    )
    _save_heat_maps(report, recipe, workspace.teaching_folder(model), lambda share: progress(0.85 + 0.15 * share))
    # A rule on another model's classes could not be loaded. Without it, what this model finds is scrap.
    rules = workspace.draft.values().get("rules") or []
    fitting = [given for given, rule in zip(rules, recipe.rules, strict=True) if set(rule.classes) <= {UNNAMED_DEFECT}]
    found = {
        "basis": basis,
        "scores": {path.stem: round(score, 4) for path, score in (report.good | report.bad).items()},
        "problem": report.problem,
        "dropped_rules": [str(rule["name"]) for rule in rules if rule not in fitting],
    }
    workspace.save_teaching(model, found)
    workspace.draft.edit({"model": model, "models": None, "min_score": None, "tile": None, "rules": fitting or None})
    workspace.remove_unused_models()


def validate_draft(workspace: Workspace, progress: _Share) -> None:
    """Judges the pictures that were kept for validating, and then the latest stored parts."""
    config = replace(workspace.config(), start_recipe=workspace.number)
    basis = workspace.validation_basis(config.recipe())
    good, bad = (_folder_if_filled(workspace, "validate", bad) for bad in (False, True))
    known = KnownParts([good] if good else None, [bad] if bad else None)
    validation = validate(config, known, lambda done, total: progress(0.6 * done / total))
    results = validation.results
    if seen := _seen_in_teaching(workspace):
        validation.cautions.append(f"{seen} of these pictures seem to show parts that it was taught with.")
    validation.save(workspace.report_path)
    found = {
        "basis": basis,
        "checksum": results.recipe.info.checksum,
        "outcome": results.outcome,
        "checks": [
            {"wrong": each.rate.wrong, "parts": each.rate.parts, "at_most": each.rate.upper_95, "limit": each.limit}
            for each in results.checks
        ],
        "cautions": validation.cautions,
        "wrong": _wrong_pictures(results),
        "replay": _replay(config, results.recipe, lambda share: progress(0.6 + 0.4 * share)),
    }
    workspace.save_validation(found)


def _folder_if_filled(workspace: Workspace, purpose: Purpose, bad: bool) -> Path | None:
    return workspace.pictures.folder(purpose, bad) if workspace.pictures.of(purpose, bad) else None


def _save_heat_maps(report: Report, recipe: RecipeConfig, folder: Path, progress: _Share) -> None:
    maps, shown, paths = ScoreMaps(report.model), ModelPictures(recipe), [*report.good, *report.bad]
    for done, path in enumerate(paths, 1):
        picture, region = shown.as_on_line(read_picture(path), maps.input_size)
        heat = np.hsplit(side_by_side(picture, _stretched(explain(picture, maps, region))), 2)[1]
        (folder / f"{path.stem}.jpg").write_bytes(cv2.imencode(".jpg", heat, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].data)
        progress(done / len(paths))


def _stretched(found: Explanation) -> Explanation:
    """A very bad part scores highly all over, so the colours run from its median to its peak, or to a clear reject."""
    scores = np.clip(found.heat, 1e-6, 1 - 1e-6)
    logits = np.log(scores / (1 - scores))
    low, high = float(np.median(logits[found.heat > 0])), max(float(logits.max()), _CLEAR_REJECT_LOGIT)
    return replace(found, heat=np.clip((logits - low) / max(high - low, 1e-3), 0, 1))


def _seen_in_teaching(workspace: Workspace) -> int:
    taught, others = workspace.pictures.of("teach"), workspace.pictures.of("validate")
    first_shots = part_numbers([picture.path for picture in (*taught, *others)])
    return int((first_shots[len(taught) :] < len(taught)).sum())


def _wrong_pictures(results: Results) -> list[dict[str, str]]:
    return [
        {"id": shot.files[0].stem, "verdict": shot.decision.verdict.value, "reason": shot.decision.reason}
        for part in results.parts
        for shot in part.wrong_shots
    ]


def _replay(config: Config, recipe: Recipe, progress: _Share) -> dict[str, Any] | None:
    """Judges the latest stored parts again, and as many marked ones. Returns None if there are no records."""
    if config.records is None:
        return None
    try:
        records = Records(config.records.folder)
    except RecordsError:  # The station has not run yet.
        return None
    with records:
        latest = Query(recipe=str(recipe.info.number), pictured=True)
        queries = (latest, replace(latest, review="any"))
        parts = {
            part.position: part
            for query in queries
            for part in records.find(query, newest_first=True, limit=MOST_REPLAYED)
        }
        replay, flips = Replay(recipe, records), []
        for done, part in enumerate(replay.run(parts[position] for position in sorted(parts)), 1):
            progress(done / len(parts))
            if part.flipped:
                old, new = part.stored.result, part.decision
                flips.append(
                    {"part": old.part, "before": old.verdict, "after": new.verdict, "review": part.against_review}
                )
    return {"replayed": replay.tally.replayed, "flips": flips[::-1]} if parts else None
