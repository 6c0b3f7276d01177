"""Judges stored parts again, with another model or other rules."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from edgeinspect.config.archive import archived_path
from edgeinspect.config.parsing import read_section
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.frames import Frame
from edgeinspect.core.verdicts import Decision, PartResult, RecipeInfo, StripPlace, Verdict, View
from edgeinspect.decision.picture_checks import FROZEN
from edgeinspect.records.reading import Records
from edgeinspect.records.rows import StoredPart
from edgeinspect.station.lanes import in_lanes
from edgeinspect.station.recipe import Recipe


@dataclass(frozen=True)
class ReplayedPart:
    stored: StoredPart
    views: tuple[View, ...]
    decision: Decision
    from_pictures: bool

    @property
    def flipped(self) -> bool:
        return (self.decision.verdict, self.decision.route) != (self.stored.result.verdict, self.stored.result.route)

    @property
    def against_review(self) -> str | None:
        """Says how the new verdict compares with the operator's review, if there is one."""
        if self.stored.review is None:
            return None
        crossed = (self.decision.verdict is Verdict.ACCEPT) != (self.stored.result.verdict is Verdict.ACCEPT)
        if self.stored.review == "right":
            return "now wrong" if crossed else "still right"
        return "now right" if crossed else "still wrong"

    def to_json(self) -> dict[str, Any]:
        old = self.stored.result
        return {
            "part": old.part,
            "before": asdict(Decision(old.verdict, old.reason, old.route, old.worst_defect)),
            "after": asdict(self.decision),
            "review": self.against_review,
            "from_pictures": self.from_pictures,
            "views": [view.to_json() for view in self.views],
        }


@dataclass
class ReplayCounts:
    from_pictures: int = 0
    from_detections: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """The parts that were left out are counted by their stored verdict."""
    changes: Counter[str] = field(default_factory=Counter)
    reviewed: Counter[str] = field(default_factory=Counter)

    @property
    def replayed(self) -> int:
        return self.from_pictures + self.from_detections

    def add(self, part: ReplayedPart) -> None:
        self.from_pictures += part.from_pictures
        self.from_detections += not part.from_pictures
        if part.flipped:
            self.changes[f"{part.stored.result.verdict} to {part.decision.verdict}"] += 1
        if outcome := part.against_review:
            self.reviewed[outcome] += 1

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "replayed": self.replayed, "flipped": self.changes.total()}


class Replay:
    """Replays parts. A fault on the line, such as a lost frame or a missed deadline, stays as it was."""

    def __init__(self, recipe: Recipe, records: Records) -> None:
        self.tally = ReplayCounts()
        self._recipe, self._records = recipe, records
        self._detects_alike = {recipe.info.checksum: True}
        self._last_frame: tuple[int, StripPlace] | None = None
        """On a strip, this is the last frame's position in the journal, and its place with the defects found now."""

    def run(self, parts: Iterable[StoredPart], advance: Callable[[], object] = lambda: None) -> Iterator[ReplayedPart]:
        """Yields the replayed parts, oldest first. Those that cannot be judged again are only counted."""
        for stored, views in self._with_new_views(parts):
            advance()
            old = stored.result
            from_pictures = views is not None
            if views is None and (views := self._from_detections(old)) is None:
                self.tally.left_out[old.verdict.value] += 1
                continue
            decision = self._recipe.decide(views, old.fault, self._place(stored, views), old.expected_text or "")
            replayed = ReplayedPart(stored, tuple(views), decision, from_pictures)
            self.tally.add(replayed)
            yield replayed

    def _with_new_views(self, parts: Iterable[StoredPart]) -> Iterator[tuple[StoredPart, list[View] | None]]:
        """Pairs each part with what its pictures show now, or with None if it has none."""
        parts = iter(parts)
        for first in parts:
            if first.pictured:  # Lanes load only now, since old records often have no pictures left.
                rest = chain([first], parts)
                yield from in_lanes(self._recipe, lambda lane, each: (each, self._inspected(lane, each)), rest)
            else:
                yield first, None

    def _inspected(self, recipe: Recipe, stored: StoredPart) -> list[View] | None:
        if not stored.pictured:
            return None
        try:
            views = list(self._records.with_pictures(stored).views)
        except EdgeInspectError:  # They expired a moment ago, or are damaged.
            return None
        same_recipe = stored.result.recipe.checksum == self._recipe.info.checksum
        again = [
            index for index, view in enumerate(views) if not (view.fault if same_recipe else _has_capture_fault(view))
        ]
        for index, view in zip(again, recipe.inspect([self._frame(views[i]) for i in again]), strict=True):
            views[index] = view
        return views

    def _frame(self, view: View) -> Frame:
        """Makes a view's frame. One from a camera that the recipe does not know is treated like a file."""
        frame = Frame(view.source, 0.0, view.picture, camera=view.camera)
        known = any(camera.label == view.camera for camera in self._recipe.config.cameras)
        return frame if known else self._recipe.from_its_camera(frame)

    def _from_detections(self, old: PartResult) -> list[View] | None:
        if all(map(_has_capture_fault, old.views)):
            return list(old.views)
        if old.recipe.checksum not in self._detects_alike:
            self._detects_alike[old.recipe.checksum] = self._finds_nothing_more_than(old.recipe)
        if not self._detects_alike[old.recipe.checksum]:
            return None
        least = np.array([*map(self._recipe.min_scores.get, old.recipe.classes)], np.float32)
        found = [view.detections for view in old.views]
        return [
            replace(view, detections=one[one.scores >= least[one.class_ids]])
            for view, one in zip(old.views, found, strict=True)
        ]

    def _finds_nothing_more_than(self, info: RecipeInfo) -> bool:
        """Returns whether only rules changed, or thresholds rose. The stored detections are then enough."""
        new = self._recipe
        if (info.model_sha256, info.backend) != (new.info.model_sha256, new.info.backend):
            return False
        try:
            config = read_section(RecipeConfig, archived_path(self._records.folder, info.checksum))
            with Recipe(config) as old:
                return new.finds_no_more_than(old)
        except (EdgeInspectError, OSError):
            return False

    def _place(self, stored: StoredPart, views: list[View]) -> StripPlace | None:
        """Defects are carried over from the frame before as it is judged now, or if it was not, as it was then."""
        place, geometry = stored.result.strip, self._recipe.strip
        if place is None or geometry is None:
            return None
        position, last = self._last_frame or (None, place)
        if (position, last.coil) == (stored.position - 1, place.coil):
            place = replace(place, carried=last.growing)
        place = geometry.with_defects(views, place)
        self._last_frame = stored.position, place
        return place


def _has_capture_fault(view: View) -> bool:
    """Returns whether the view has a fault that no recipe would have avoided."""
    return view.fault is not None and (view.stats is None or view.fault == FROZEN)
