"""Finds the one pose of a part, or says why there is none that can be trusted.

It works on the frame at four sizes. The smallest is searched whole. The next scores the part's shape, at which real
parts differ little. The third shows the details that tell lookalike poses apart, and the frame itself the exact pose.
"""

import cmath
import math
from collections.abc import Sequence

import cv2
import numpy as np

from edgeinspect.config.locate import DEFAULT_MIN_SCORE
from edgeinspect.core.errors import ImageError
from edgeinspect.core.findings import Point, Pose
from edgeinspect.core.frames import Picture
from edgeinspect.tools.locate.empty_nest import EmptyNestCheck
from edgeinspect.tools.locate.exact_fit import ExactFit
from edgeinspect.tools.locate.pattern import Area, Match, Pattern
from edgeinspect.tools.locate.pictures import Level, shrunk
from edgeinspect.tools.locate.search import Search
from edgeinspect.tools.locate.symmetry import CLEAR_LEAD, Symmetry
from edgeinspect.tools.zones import as_xy

# The part's radius in pixels at each of the smaller sizes.
_SEARCH_RADIUS, _SHAPE_RADIUS, _DETAIL_RADIUS = 12.5, 25, 50
# Edges are learnt if they have this share of the strong ones' strength. Faint ones are often shading or dirt.
_SHAPE_SHARE, _DETAIL_SHARE = 0.45, 0.25
_LEAST_RADIUS = 10
_MOST_GROWTH = 0.06
"""Beyond this share of the master's size, it may well be the next size of the product."""
_SAME_SIZE = "It must have the master's size and proportions to within 5%, and be lit alike"


class Locator:
    """A master that will not do raises ImageError."""

    def __init__(
        self,
        master: Picture,
        zone: Sequence[Point] | None = None,
        *,
        min_score: float = DEFAULT_MIN_SCORE,
        max_angle_deg: float = 180,
        symmetric: bool = False,
    ) -> None:
        """With `symmetric`, any of the turns at which the part looks alike will do."""
        width, height = master.size
        corners = np.array([complex(*each) for each in zone or ((0, 0), (width, 0), (width, height), (0, height))])
        self._min_score, max_angle = min_score, math.radians(max_angle_deg)
        level, area = _first_look(master, corners)
        strong, (_, centre, radius) = area.edges(level, _SHAPE_SHARE), area
        if radius < _LEAST_RADIUS:
            raise ImageError(f"the part is under {2 * _LEAST_RADIUS} pixels across")
        if abs((strong.normals**2).mean()) > 0.95:
            raise ImageError("all its edges there run the same way, so they cannot tell where the part lies along them")
        self._hull = cv2.convexHull(as_xy(strong.points, np.float32))[:, 0] @ np.array([1, 1j]) - centre
        self._factors = [max(1, round(radius / level.step / each)) for each in (_SHAPE_RADIUS, _SEARCH_RADIUS)]
        middle, smallest = self._smaller(level)
        self._details = Pattern(level, area.edges(level, _DETAIL_SHARE), centre)
        self._shape = Pattern(middle, area.edges(middle, _SHAPE_SHARE), centre)
        self._search = Search(area.edges(smallest, _SHAPE_SHARE).moved(-centre), smallest.step, max_angle)
        self._exact_fit = ExactFit(master, self._details)
        self._check_is_no_empty_nest = EmptyNestCheck(level, area, self._hull, has_zone=zone is not None)
        self.symmetry = Symmetry(self._details, max_angle, any_will_do=symmetric)
        flipped = Level(level.pixels[::-1].copy(), level.step, -1j * level.step * len(level.pixels))
        self.symmetry.learn_mirror_images(flipped, self._matches(*self._smaller(flipped)))
        self.centre, self.radius = centre, radius
        """The circle around the part in the master."""
        if abs(complex(*self.locate(master)[:2]) - centre) > 2 * level.step:
            raise ImageError("its edges there repeat, so the part is found in the wrong place")

    @property
    def outline(self) -> np.ndarray:
        """The (n, 2) corners of the hull around the part's edges, in the master's pixels."""
        return cv2.approxPolyDP(as_xy(self._hull + self.centre, np.float32), self._details.step, True)[:, 0]

    def locate(self, picture: Picture) -> Pose:
        """Raises ImageError if the part is not found, is found twice, or could lie in another way."""
        level = shrunk(picture, self._details.step)
        middle, smallest = self._smaller(level)
        matches = self._matches(middle, smallest)
        if not matches:
            raise ImageError(f"part not found. {_SAME_SIZE}")
        best = matches[0]
        self._check_is_whole(best)
        detailed, fault = self.symmetry.resolve(level, best.shift, best.turn)
        if not self._shape.are_near(best, detailed):
            best = self._shape.refined(middle, detailed.shift, detailed.turn)
            self._check_is_whole(best)
        for other in matches:
            if other.score >= self._min_score:
                self._rule_out(middle, best, other)
        if fault:
            raise ImageError(fault)
        corners = detailed.shift + detailed.turn * self._hull
        room = np.array([corners.real, corners.imag, picture.size[0] - corners.real, picture.size[1] - corners.imag])
        if room.min() < -level.step:
            raise ImageError("the part lies partly outside the picture")
        self._check_is_no_empty_nest(level, detailed.shift, detailed.turn)
        shift, turn = self._exact_fit(picture, *self.symmetry.least_turned(detailed.shift, detailed.turn))
        if self.symmetry.period == 0:
            shift, turn = self.symmetry.least_turned(shift, turn)
        angle, growth = math.degrees(cmath.phase(turn)), abs(turn) - 1
        if abs(growth) > _MOST_GROWTH:
            way = "larger" if growth > 0 else "smaller"
            raise ImageError(f"part not found: what matches is at least {int(100 * abs(growth))}% {way}. {_SAME_SIZE}")
        if self.symmetry.is_beyond_limit(turn):
            raise ImageError(f"the part is turned by {angle:.1f} degrees, which is beyond max_angle_deg")
        return Pose(shift.real, shift.imag, angle, self.centre.real, self.centre.imag, round(best.score, 3))

    def _smaller(self, level: Level) -> tuple[Level, Level]:
        first, second = self._factors
        middle = level.shrunk(first)
        return middle, level.shrunk(second) if second % first else middle.shrunk(second // first)

    def _matches(self, middle: Level, smallest: Level) -> list[Match]:
        shape, least = self._shape, self._min_score
        matches = shape.matches(middle, *self._search(smallest, 0.7 * least), least)
        # A part of the wrong size can pass for one that is nearly right, with one corner in place.
        if matches and (matches[0].score < least + 0.1 or abs(abs(matches[0].turn) - 1) > _MOST_GROWTH / 2):
            return shape.distinct(
                matches + [new for old in matches[:2] for new in shape.matches_around(middle, old, least)]
            )
        return matches

    def _check_is_whole(self, match: Match) -> None:
        if match.score < self._min_score:
            scores = f"the best match scores {match.score:.2f}, under {self._min_score:g}"
            raise ImageError(f"part not found: {scores}. {_SAME_SIZE}")
        # This follows from the score wherever the edges are evenly spread, but not for a half with few edges.
        if self._shape.worst_half(match) < 2 * self._min_score - 1:
            raise ImageError("part not found: half of it is missing or hidden")

    def _rule_out(self, middle: Level, best: Match, other: Match) -> None:
        """Raises ImageError if another match is a second part, or as good a reading of the same one."""
        shape, shift, turn = self._shape, (other.shift - best.shift) / best.turn, other.turn / best.turn
        if shape.are_near(best, other) or self.symmetry.is_on_axis(shift, turn):
            return
        rival = shape.lookalike(shift, turn)
        ((ours, theirs),) = shape.evidence(middle, best, [rival]) if rival.differs else [(0, 0)]
        if theirs * len(rival.theirs) > 0.6 * self._min_score * len(shape.edges):
            raise ImageError("part found twice")
        if ours < theirs + CLEAR_LEAD and other.score > best.score - 0.1:
            raise ImageError("unsure where the part lies: it matches in two places")


def _first_look(master: Picture, zone: np.ndarray) -> tuple[Level, Area]:
    """Closes in on the part, which may be far smaller than its zone. Also returns the master at the detail size."""
    area = Area(zone, *_circle_around(zone))
    radius, looks = min(area.radius, math.hypot(*master.size) / 2), 0
    while looks < 3:
        level = shrunk(master, max(1, round(radius / _DETAIL_RADIUS)))
        try:
            area = Area(zone, *_circle_around(area.edges(level, _SHAPE_SHARE).points))
            radius, looks = area.radius, looks + 1
        except ImageError:
            if level.step == 1 or looks:
                raise
            radius /= 3
    return level, area


def _circle_around(points: np.ndarray) -> tuple[complex, float]:
    centre, radius = cv2.minEnclosingCircle(as_xy(points, np.float32))
    return complex(*centre), radius
