"""Turns reviewed parts into a YOLO data set, and sets out for labelling the pictures that a model did not know."""

import csv
import shutil
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from edgeinspect.core.errors import DataError
from edgeinspect.core.verdicts import Verdict, View
from edgeinspect.evaluation.datasets import YoloWriter
from edgeinspect.evaluation.datasets.folder_names import TO_LABEL
from edgeinspect.inference.appearance import UNFAMILIAR
from edgeinspect.records.query import REJECTS, Query
from edgeinspect.records.reading import Records
from edgeinspect.records.rows import StoredPart
from edgeinspect.system.frame_images import as_png
from edgeinspect.system.images import make_report_folder

PROVENANCE = "provenance.csv"
UNFAMILIAR_FOLDER = "unfamiliar"

MODEL_LABELLED = "model-labelled"
GOOD = "good by review"
NEEDS_BOXES = "needs boxes"
NOT_KNOWN = "unfamiliar"
NO_DEFECT = "left out, with no defect to label"

_ABOUT = f"""# Reviewed parts

The boxes in `labels/` are model-labelled: a model drew them, and a review confirmed the part's verdict, not each box.
Look them over in a labelling tool. `{PROVENANCE}` names the model and the review behind each picture.

A part that was wrongly rejected has an empty label file. A part that was wrongly accepted has a defect that no box
marks, so it waits in `{TO_LABEL}/`. Draw its boxes and save the label file beside the picture: it is then trained on.

The pictures in `{UNFAMILIAR_FOLDER}/` were not like the model's parts, and nothing trains on them. Move a bad part to
`{TO_LABEL}/` and draw its boxes. Move a good part to `images/train/`, with an empty label file in `labels/train/`.
"""


def parts_to_export(records: Records, query: Query, limit: int | None = None) -> list[StoredPart]:
    """Returns the newest parts that match, and are reviewed or have a picture that the model did not know."""
    reviewed = records.find(replace(query, review="any"), newest_first=True, limit=limit)
    parts = {part.row.part: part for part in reviewed}
    if not query.review:
        pictured = records.find(replace(query, pictured=True, verdicts=query.verdicts or REJECTS), newest_first=True)
        parts |= {part.row.part: part for part in islice(filter(_is_exported, pictured), limit)}
    return sorted(parts.values(), key=lambda part: (part.row.time_ms, part.row.part), reverse=True)[:limit]


def export_reviewed(records: Records, parts: Iterable[StoredPart], folder: Path) -> Counter[str]:
    """Exports the parts and counts the outcomes. One exported earlier keeps its labels, unless its review changed."""
    reviewed = list(filter(_is_exported, parts))
    if not reviewed:
        raise DataError("No reviewed part matches. Mark verdicts right or wrong on the operator's page first.")
    earlier = _earlier_reviews(folder)
    classes = _classes(folder, reviewed)
    writer = YoloWriter(folder, classes, suffix=".png")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(_ABOUT, "utf-8")
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in classes), "utf-8")
    outcomes: Counter[str] = Counter()
    with (folder / PROVENANCE).open("a", newline="", encoding="utf-8", buffering=1) as file:
        provenance = csv.writer(file)
        if not file.tell():
            provenance.writerow(("name", "part", "verdict", "review", "labels", "model_sha256", "recipe_checksum"))
        for part in reviewed:
            result = part.result
            name = f"{result.time:%Y%m%d-%H%M%S}-part{result.part}"
            unchanged = name in earlier and part.review in (None, earlier[name])
            if unchanged or not part.pictured:
                outcomes["exported earlier" if unchanged else "without pictures"] += 1
                continue
            if name in earlier:
                _withdraw(name, folder)
            labels = _write_part(records, part, name, writer, classes, folder)
            hashes = result.recipe.model_sha256, result.recipe.checksum
            provenance.writerow((name, result.part, result.verdict, part.review, labels, *hashes))
            outcomes[labels] += 1
    return outcomes


def _write_part(
    records: Records, part: StoredPart, name: str, writer: YoloWriter, classes: list[str], folder: Path
) -> str:
    result = records.with_pictures(part)
    for index, view in enumerate(result.views):
        if view.picture and _is_unfamiliar(view):
            # It may show anything, such as an empty belt, so it is taught as neither good nor bad.
            unfamiliar = make_report_folder(folder / UNFAMILIAR_FOLDER, ours=True)
            (unfamiliar / f"{name}_{index}.png").write_bytes(as_png(view.picture))
            _make_to_label(folder)
    if not part.review or all(map(_is_unfamiliar, result.views)):
        return NOT_KNOWN
    # A part that failed a measure, a count or a code has no box, and an empty label file would call it good.
    confirmed = part.review == "right" and result.verdict is not Verdict.ACCEPT
    if confirmed and not any(len(view.detections) for view in result.views if view.picture and not view.fault):
        return NO_DEFECT
    missed = part.review == "wrong" and result.verdict is Verdict.ACCEPT
    boxes = 0
    for index, view in enumerate(result.views):
        # A view with a fault is no evidence either way.
        if view.picture is None or view.fault:
            continue
        stem = f"{name}_{index}"
        if missed:
            (_make_to_label(folder) / f"{stem}.png").write_bytes(as_png(view.picture))
            continue
        found = view.detections if part.review == "right" else view.detections[:0]
        # On a strip, a box can begin in the frame before.
        xyxy = np.clip(found.xyxy, 0, np.tile(view.picture.size, 2))
        writer.add(stem, view.picture, xyxy, np.array([*map(classes.index, found.labels)]), split="train")
        boxes += len(found)
    return NEEDS_BOXES if missed else MODEL_LABELLED if boxes else GOOD


def _is_exported(part: StoredPart) -> bool:
    """An uninspected part cannot be reviewed, but a new kind of part is just what the model must learn."""
    return bool(part.review) or (part.pictured and any(map(_is_unfamiliar, part.result.views)))


def _is_unfamiliar(view: View) -> bool:
    return UNFAMILIAR in (view.fault or "")


def _make_to_label(folder: Path) -> Path:
    to_label = make_report_folder(folder / TO_LABEL, ours=True)
    if not (to_label / "classes.txt").exists():
        shutil.copy(folder / "classes.txt", to_label)
    return to_label


def _withdraw(name: str, folder: Path) -> None:
    for place in ("images/train", "labels/train", TO_LABEL):
        for file in (folder / place).glob(f"{name}_*"):
            file.unlink()


def _earlier_reviews(folder: Path) -> dict[str, str]:
    if (folder / PROVENANCE).exists():
        with (folder / PROVENANCE).open(newline="", encoding="utf-8-sig") as file:
            return {row[0]: row[3] for row in csv.reader(file) if len(row) > 3}
    if folder.exists() and any(folder.iterdir()):
        raise DataError(f"{folder} holds other files. Choose a new folder, or one that an earlier export made.")
    return {}


def _classes(folder: Path, parts: list[StoredPart]) -> list[str]:
    """Returns the classes. Those of an earlier export keep their numbers."""
    listed = folder / "classes.txt"
    earlier = listed.read_text("utf-8-sig").splitlines() if listed.exists() else []
    return list(dict.fromkeys([*earlier, *(name for part in parts for name in part.result.recipe.classes)]))
