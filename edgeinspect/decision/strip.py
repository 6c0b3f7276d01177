"""Lays the frames of an endless strip along its coil, and joins the defects that cross their edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgeinspect.config.strip import StripConfig
from edgeinspect.core.boxes import overlaps
from edgeinspect.core.detections import Detections
from edgeinspect.core.verdicts import Sizes, StripPlace, View, without_shape
from edgeinspect.decision.geometry import Scale
from edgeinspect.decision.strip_shapes import Shape, joined_boxes, joined_outlines, shape_of

_Defect = dict[str, Any]


class StripGeometry:
    """Converts between a frame's pixels and the coil's millimetres: along, across, along, across."""

    def __init__(self, config: StripConfig, scale: Scale) -> None:
        self.config = config
        self._scale = scale
        self._order = [1, 0, 3, 2] if config.moves in ("up", "down") else [0, 1, 2, 3]
        self._backwards = config.moves in ("down", "right")

    def extent_mm(self, size: tuple[int, int]) -> tuple[float, float]:
        """A frame's length along the strip and its width across."""
        sides = self._scale.sides_mm(np.array([[0, 0, *size]]))[0]
        return float(sides[self._order[0]]), float(sides[self._order[1]])

    def joined(self, view: View, place: StripPlace) -> tuple[View, list[_Defect]]:
        """The view with each defect at its whole size, and those defects on the coil, after any others it carried."""
        found = view.detections
        if view.size is None or not len(found):
            return view, list(place.carried)
        earlier = [defect for defect in place.carried if defect["label"] in found.classes]
        boxes = np.vstack([self._on_coil(found.xyxy, view.size, place), *map(_box_of, earlier)])
        class_ids = np.array([*found.class_ids, *(found.classes.index(defect["label"]) for defect in earlier)])
        scores = np.array([*found.scores, *(defect["score"] for defect in earlier)], np.float32)
        along, across = overlaps(boxes, boxes)
        is_new = np.arange(len(boxes)) < len(found)
        links = (np.minimum(along, across) >= -self.config.join_mm) & (class_ids[:, None] == class_ids)
        group = _connected(links & (is_new[:, None] != is_new))
        members = [group == name for name in np.unique(group[is_new])]
        whole = np.array([_around(boxes[chosen]) for chosen in members])
        outlines = [
            each if each is None else self._points_on_coil(each, view.size, place) for each in found.each_outline
        ]
        measured = [
            self._measured(
                boxes[chosen & is_new],
                [outlines[index] for index in np.flatnonzero(chosen & is_new)],
                [earlier[index] for index in np.flatnonzero(chosen[~is_new])],
                place,
            )
            for chosen in members
        ]
        detections = replace(
            found,
            xyxy=self._in_frame(whole, view.size, place),
            scores=np.array([scores[chosen].max() for chosen in members]),
            class_ids=np.array([class_ids[chosen][0] for chosen in members]),
            # Zones see a joined defect as its box, since the start of its outline is not kept.
            outlines=tuple(found.outlines[chosen.argmax()] if chosen.sum() == 1 else None for chosen in members)
            if found.outlines
            else (),
        )
        untouched = [defect for defect, name in zip(earlier, group[~is_new], strict=True) if name >= len(found)]
        defects = self._defects_of(detections, whole, [shape for _, shape in measured])
        sizes = tuple(sizes for sizes, _ in measured)
        return replace(view, detections=detections, joined_sizes=sizes), untouched + defects

    def with_defects(self, views: Sequence[View], place: StripPlace) -> StripPlace:
        """The place, with its carried defects and those of its frame sorted into ended and growing."""
        defects = self.joined(views[0], place)[1] if views else list(place.carried)
        # Later frames begin no earlier than this one, so they cannot reach a defect that ends before it.
        reach_m = place.along_m - self.config.join_mm / 1000
        return replace(
            place,
            defects=tuple(without_shape(defect) for defect in defects if defect["along_m"][1] < reach_m),
            growing=tuple(defect for defect in defects if defect["along_m"][1] >= reach_m),
        )

    def _measured(
        self, boxes: np.ndarray, outlines: Sequence[np.ndarray | None], earlier: Sequence[_Defect], place: StripPlace
    ) -> tuple[Sizes | None, Shape]:
        """Returns a defect's sizes if it began in an earlier frame, and its shape. `boxes` are this frame's pieces."""
        drawn = [each for each in outlines if each is not None]
        if not earlier:
            return None, shape_of(drawn) if drawn else {}
        shapes, old_boxes = [each.get("shape", {}) for each in earlier], np.array([*map(_box_of, earlier)])
        whole, join_mm = _around(np.vstack([boxes, old_boxes])), self.config.join_mm
        if len(drawn) < len(outlines) or not all("outlines" in shape for shape in shapes):
            return joined_boxes(list(zip(old_boxes, shapes, strict=True)), _around(boxes), whole, join_mm)
        sizes, shape = joined_outlines(shapes, drawn, place.along_m * 1000, join_mm, self._scale.mm_per_pixel)
        return (max(sizes[0], *(whole[2:] - whole[:2]).tolist()), *sizes[1:]), shape

    def _defects_of(self, found: Detections, on_coil: np.ndarray, shapes: Sequence[Shape]) -> list[_Defect]:
        boxes = on_coil.round(2).tolist()
        return [
            {
                "label": label,
                "score": round(score, 4),
                "along_m": (round(box[0] / 1000, 5), round(box[2] / 1000, 5)),
                "across_mm": (box[1], box[3]),
                **({"shape": shape} if shape else {}),
            }
            for label, score, box, shape in zip(found.labels, found.scores.tolist(), boxes, shapes, strict=True)
        ]

    def _points_on_coil(self, points: np.ndarray, size: tuple[int, int], place: StripPlace) -> np.ndarray:
        return self._on_coil(np.tile(points, 2), size, place)[:, :2]

    def _on_coil(self, xyxy: np.ndarray, size: tuple[int, int], place: StripPlace) -> np.ndarray:
        shares = self._turned((xyxy / np.tile(size, 2))[:, self._order])
        return shares * np.tile(self.extent_mm(size), 2) + (place.along_m * 1000, 0, place.along_m * 1000, 0)

    def _in_frame(self, boxes: np.ndarray, size: tuple[int, int], place: StripPlace) -> np.ndarray:
        shares = (boxes - (place.along_m * 1000, 0, place.along_m * 1000, 0)) / np.tile(self.extent_mm(size), 2)
        return (self._turned(shares)[:, self._order] * np.tile(size, 2)).astype(np.float32)

    def _turned(self, shares: np.ndarray) -> np.ndarray:
        return shares[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0) if self._backwards else shares


@dataclass(frozen=True)
class CoilMark:
    """Where a coil's last frame lay, which is enough to go on from after a restart."""

    name: str
    along_m: float
    length_m: float
    width_mm: float
    encoder_count: int | None
    counts_down: bool


class Coil:
    """Follows one coil, frame by frame."""

    def __init__(self, name: str, geometry: StripGeometry, mark: CoilMark | None = None) -> None:
        """Resumes from `mark` if given. An encoder count in the mark means that the counter ran on meanwhile."""
        self.mark = self._resumed_from = mark
        self._start_mm = 0.0
        self._counts_down = mark is not None and mark.counts_down
        self.name = name
        self._geometry = geometry
        self._origin_mm: float | None = None
        self._last = StripPlace(name, mark.along_m, mark.length_m, mark.width_mm) if mark else None

    def place(
        self, views: Sequence[View], encoder_count: int | None, time_s: float | None
    ) -> tuple[StripPlace, str | None]:
        """Where the next frame lies, and a fault if strip passed unseen before it. A lost frame has no view."""
        config, last = self._geometry.config, self._last
        size = views[0].size if views else None
        length_mm, width_mm = (last.length_m * 1000, last.width_mm) if last else (0.0, 0.0)
        if size:
            length_mm, width_mm = self._geometry.extent_mm(size)
        seen_to_mm = (last.along_m + last.length_m) * 1000 if last else 0.0
        along_mm = self._travelled_mm(encoder_count, time_s)
        if along_mm is None:
            along_mm = last.along_m * 1000 + config.pitch_mm if last and config.pitch_mm else seen_to_mm
        place = StripPlace(self.name, along_mm / 1000, length_mm / 1000, width_mm, carried=last.growing if last else ())
        self._last = self._geometry.with_defects(views, place)
        restarted = self.mark is not None and self.mark is self._resumed_from
        self.mark = CoilMark(self.name, place.along_m, place.length_m, width_mm, encoder_count, self._counts_down)
        if restarted:
            return self._last, "the station restarted, so strip before this frame may have gone unseen"
        unseen_mm = along_mm - seen_to_mm
        fault = f"{unseen_mm:.0f} mm of strip before this frame went unseen. Take frames more often"
        return self._last, fault if unseen_mm > config.join_mm else None

    def _travelled_mm(self, encoder_count: int | None, time_s: float | None) -> float | None:
        config = self._geometry.config
        if config.mm_per_count and encoder_count is not None:
            position_mm = encoder_count * config.mm_per_count
        elif config.speed_m_per_min and time_s is not None:
            position_mm = time_s * config.speed_m_per_min * 1000 / 60
        else:
            return None
        if self._origin_mm is None:
            self._origin_mm, self._start_mm = position_mm, self._resume_at_mm(encoder_count)
        if position_mm != self._origin_mm:
            self._counts_down = position_mm < self._origin_mm
        return self._start_mm + abs(position_mm - self._origin_mm)

    def _resume_at_mm(self, encoder_count: int | None) -> float:
        mark, mm_per_count = self._resumed_from, self._geometry.config.mm_per_count
        if mark is None:
            return 0.0
        if mm_per_count and encoder_count is not None and mark.encoder_count is not None:
            # The PLC's register has 32 bits. A count that has gone backwards was reset.
            counts = (encoder_count - mark.encoder_count) * (-1 if mark.counts_down else 1) % 2**32
            if counts < 2**31:
                return mark.along_m * 1000 + counts * mm_per_count
        return (mark.along_m + mark.length_m) * 1000


def _around(boxes: np.ndarray) -> np.ndarray:
    return np.array([*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)])


def _box_of(defect: _Defect) -> list[float]:
    (start_m, end_m), (near_mm, far_mm) = defect["along_m"], defect["across_mm"]
    return [start_m * 1000, near_mm, end_m * 1000, far_mm]


def _connected(links: np.ndarray) -> np.ndarray:
    """For each item, the lowest index that a chain of links reaches."""
    group = np.arange(len(links))
    while True:
        lower = np.where(links, group, group[:, None]).min(axis=1)
        if (lower == group).all():
            return group
        group = lower
