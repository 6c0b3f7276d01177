"""A part's edges at one size, learnt from the master picture, and how well a frame matches them."""

import cmath
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.tools.locate.edges import Edges, Probe, centred_on_slopes, edges_in, fit
from edgeinspect.tools.locate.pictures import Level
from edgeinspect.tools.zones import as_xy

_LEAST_EDGES = 12
_LEAST_STRENGTH = 2.0
"""Grey levels a pixel, which is a step of about seven."""
_MOST_POINTS = 400
_FITTED_POINTS = 64
_TOLERANCE = 1.25
"""An edge counts as found within this many of its level's pixels."""
_LEAST_DIFFERENCE = 4
"""Two poses that differ in fewer edges than this look the same."""
_WIDE, _NARROW = Probe(3, 0.8, 1, 0.8), Probe(2, 0.8, 1, 0.7)


class Match(NamedTuple):
    """The pattern's centre lies at `shift`."""

    shift: complex
    turn: complex
    found: np.ndarray
    """Marks the pattern's edges that are there."""
    score: float


class Lookalike(NamedTuple):
    """Another way for the part to lie, and the edges that tell it from the right one."""

    ours: np.ndarray
    """Marks the pattern's edges that the other pose lacks."""
    theirs: Edges
    """The edges that only the other pose has."""
    turn: complex

    @property
    def differs(self) -> bool:
        return min(self.ours.sum(), len(self.theirs)) >= _LEAST_DIFFERENCE


class Pattern:
    """Its points lie around `centre`, which is a point of the master. Too few edges raise ImageError."""

    def __init__(self, master: Level, edges: Edges, centre: complex) -> None:
        self.master, self.step, self.centre = master, master.step, centre
        self.edges = _clear(centred_on_slopes(_NARROW, master, edges.moved(-centre), centre, _MOST_POINTS))
        points = self.edges.points
        self.radius = float(np.abs(points).max())
        # A patch of print has many edges, and must not outvote the outline.
        crowding = np.exp(-(np.abs((points[:, None] - points) / (0.15 * self.radius)) ** 2)).sum(axis=1)
        self.weights = 1 / crowding / (1 / crowding).sum()
        sides = (points * np.exp(2j * np.pi * np.arange(24) / 24)[:, None]).real
        halves = (sides >= (sides.min(axis=1) + sides.max(axis=1))[:, None] / 2) * self.weights
        self._halves = halves / halves.sum(axis=1, keepdims=True)

    def matches(self, level: Level, shifts: np.ndarray, turns: np.ndarray, least_score: float) -> list[Match]:
        """Refines rough poses, and returns the distinct ones that come near to `least_score`, best first."""
        few = self.edges[:_FITTED_POINTS]
        for tolerance, least in ((3, 0.6), (1.5, 0.8)):
            if not len(shifts):
                return []
            seen = _WIDE(level, few, shifts, turns)
            shifts, turns = fit(few, seen, shifts, turns, (tolerance * self.step,))
            likely = (seen.strengths > 0.1 * few.strengths).sum(axis=1) >= least * least_score * len(few)
            shifts, turns = shifts[likely], turns[likely]
        if not len(shifts):
            return []
        found = self._found(self.edges, *_NARROW(level, self.edges, shifts, turns))
        return self.distinct(map(Match, shifts.tolist(), turns.tolist(), found, (found @ self.weights).tolist()))

    def distinct(self, matches: Iterable[Match]) -> list[Match]:
        """Keeps the best of the matches at each pose, best first."""
        kept: list[Match] = []
        for match in sorted(matches, key=lambda each: -each.score):
            if not any(self.are_near(match, better) for better in kept):
                kept.append(match)
        return kept

    def matches_around(self, level: Level, match: Match, least_score: float) -> list[Match]:
        """Starts again from nearby, since a fit can catch on the wrong one of two parallel edges."""
        shifts, angles = np.meshgrid([0, 2, -2, 2j, -2j], [0, 3, -3])
        turns = match.turn * np.exp(1j * angles.ravel() * self.step / self.radius)
        return self.matches(level, match.shift + match.turn * shifts.ravel() * self.step, turns, least_score)

    def refined(self, level: Level, shift: complex, turn: complex) -> Match:
        """Improves a pose that is right to about a pixel."""
        shifts, turns = np.array([shift]), np.array([turn])
        seen = _NARROW(level, self.edges, shifts, turns)
        found = self._found(self.edges, *seen)[0]
        shifts, turns = fit(self.edges, seen, shifts, turns, (self.step, 0.5 * self.step))
        return Match(complex(shifts[0]), complex(turns[0]), found, float(self.weights @ found))

    def finds(self, level: Level, edges: Edges, shift: complex, turn: complex = 1, slack: float = 1) -> np.ndarray:
        """Marks those of `edges` that the picture shows at this pose. `slack` widens the tolerance."""
        offsets, strengths = _NARROW(level, edges, np.array([shift]), np.array([turn]))
        return self._found(edges, offsets / slack, strengths)[0]

    def are_near(self, one: tuple, other: tuple) -> bool:
        """Tells whether two poses, each a shift and a turn, are the same but for the tolerance and the size."""
        return abs(one[0] - other[0]) + abs(cmath.phase(one[1] / other[1])) * self.radius < 2 * _TOLERANCE * self.step

    def worst_half(self, match: Match) -> float:
        """The score of that half of the part where least was found."""
        return float((self._halves @ match.found).min())

    def lookalike(self, shift: complex, turn: complex, *, mirrored: bool = False) -> Lookalike:
        """Compares the master with itself at another pose."""
        there = (self.edges.mirrored() if mirrored else self.edges).moved(shift, turn)
        back = self.edges.moved(-shift / turn, 1 / turn)
        ours, theirs = (self._lacking(each) for each in (back.mirrored() if mirrored else back, there))
        return Lookalike(ours, there[theirs], turn)

    def evidence(self, level: Level, match: Match, others: list[Lookalike]) -> list[tuple[float, float]]:
        """For each lookalike, gives the share found of the edges that only the match has, and of those only it has."""
        if not others:
            return []
        # Some of the pattern's own edges go along, to show how strong a true edge is in this light.
        own = self.edges[:32]
        found = self.finds(level, sum((other.theirs for other in others), own), match.shift, match.turn)
        each = np.split(found, np.cumsum([len(own), *(len(other.theirs) for other in others)]))[1:-1]
        return [(match.found[other.ours].mean(), theirs.mean()) for other, theirs in zip(others, each, strict=True)]

    def _lacking(self, edges: Edges) -> np.ndarray:
        """Marks the edges that the master lacks, but for lone ones, which come and go with the pixel grid."""
        lacking = ~self.finds(self.master, edges, self.centre, slack=1.5)
        points = edges.points[lacking]
        lacking[lacking.copy()] = (np.abs(points[:, None] - points) < 6 * self.step).sum(axis=1) >= 3
        return lacking

    def _found(self, edges: Edges, offsets: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        """An edge must be in its place, and not far fainter than the others, as the background's texture would be."""
        gains = strengths / edges.strengths * (np.abs(offsets) <= _TOLERANCE * self.step)
        capped = np.minimum(gains, 1.5)
        typical = (capped**2).sum(axis=1, keepdims=True) / (capped.sum(axis=1, keepdims=True) + 1e-9)
        return gains > np.maximum(0.3 * typical, 0.1)


class Area(NamedTuple):
    """Where the part is in the master: in the polygon `zone`, and near the circle."""

    zone: np.ndarray
    centre: complex
    radius: float

    def edges(self, level: Level, least_share: float) -> Edges:
        """Edges just outside the zone count too, since it is often drawn on the part's very outline."""
        inside, near = np.zeros((2, *level.pixels.shape), np.uint8)
        cv2.fillPoly(inside, [as_xy(level.index_of(self.zone)).round().astype(np.int32)], (1,))
        middle = complex(level.index_of(np.array(self.centre)))
        cv2.circle(near, (round(middle.real), round(middle.imag)), round(1.5 * self.radius / level.step), (1,), -1)
        return _clear(edges_in(level, (cv2.dilate(inside, np.ones((3, 3), np.uint8)) & near) > 0, least_share))


def _clear(edges: Edges) -> Edges:
    if len(edges) < _LEAST_EDGES or np.median(edges.strengths) < _LEAST_STRENGTH:
        raise ImageError("it shows no clear edges there")
    return edges
