"""Tells the right pose of a nearly symmetric part from its lookalikes, by the few edges in which they differ."""

import cmath
import math

import numpy as np

from edgeinspect.tools.locate.pattern import Lookalike, Match, Pattern
from edgeinspect.tools.locate.pictures import Level
from edgeinspect.tools.locate.search import AngleSweep

CLEAR_LEAD = 0.25
"""Of the edges that tell two poses apart, the right pose shows this share more than the wrong one."""
_ALIKE = 0.55
"""A pose at which the master matches itself this well could be mistaken for the right one."""
_HINT = "if any way will do, set locate.symmetric"
_BEYOND_DOUBT = 0.8
_SMALL_KEY = 0.12
_MOST_LOOKALIKES = 4
_TURNS = np.exp(2j * np.pi * np.arange(AngleSweep.STEPS) / AngleSweep.STEPS)


class Symmetry:
    def __init__(self, pattern: Pattern, max_angle: float, *, any_will_do: bool) -> None:
        """With `any_will_do`, a frame that fits several turns is no fault."""
        self._pattern, self._max_angle, self._any_will_do = pattern, max_angle, any_will_do
        self.axis = _axis_of(pattern)
        """The point, from the pattern's centre, about which the part looks alike when turned, if there is one."""
        self.period = 2 * math.pi
        """The least turn after which it looks the same. It is zero for a round part."""
        self._turned: list[Lookalike] = []
        self._mirrored: list[Lookalike] = []
        self._sweep: AngleSweep | None = None
        self._telling = np.zeros(len(pattern.edges))
        """How well each edge tells the right angle from its lookalikes."""
        if self.axis is not None:
            self._learn_turns(self.axis)

    def learn_mirror_images(self, flipped: Level, matches: list[Match]) -> None:
        """`matches` are rough ones in the master, flipped about the top of the frame."""
        pattern = self._pattern
        shifts, turns = np.array([match[:2] for match in matches[:_MOST_LOOKALIKES]], complex).reshape(-1, 2).T
        for rough in pattern.matches(flipped, shifts, turns, _ALIKE):
            for match in [rough, *self._swept(flipped, rough)][:2]:
                image = pattern.lookalike(
                    match.shift.conjugate() - pattern.centre, match.turn.conjugate(), mirrored=True
                )
                is_new = all(abs(image.turn - each.turn) > 0.05 for each in self._mirrored)
                if match.score >= _ALIKE and image.differs and is_new:
                    self._mirrored.append(image)

    def is_on_axis(self, shift: complex, turn: complex) -> bool:
        """Tells whether a pose, relative to the right one, only turns the part about its axis."""
        return self.axis is not None and abs(shift + (turn - 1) * self.axis) < 5 * self._pattern.step

    def resolve(self, level: Level, shift: complex, turn: complex) -> tuple[Match, str | None]:
        """Returns the best of the poses that look like this one, and any reason not to trust it."""
        pattern = self._pattern
        match = pattern.refined(level, shift, turn)
        if _shows_keys(match, self._turned + self._mirrored):
            return match, None
        if not _shows_keys(match, self._turned):
            alike = [each for each in self._swept(level, match) if each.score > match.score - 0.1]
            match = max([*alike, match], key=lambda each: float(self._telling @ each.found))
        turned = [] if self._any_will_do else self._turned
        evidence = pattern.evidence(level, match, self._mirrored + turned)
        if any(
            theirs > max(_BEYOND_DOUBT, ours + 1.5 * CLEAR_LEAD) for ours, theirs in evidence[: len(self._mirrored)]
        ):
            return match, "the part is a mirror image of the master, or lies upside down"
        for other, (ours, theirs) in zip(turned, evidence[len(self._mirrored) :], strict=True):
            if not self.is_beyond_limit(match.turn * other.turn):
                # Dirt or a cover's edge can pass for some of a small key, but hardly for most of it.
                if ours < theirs + CLEAR_LEAD or (other.ours.mean() < _SMALL_KEY and ours < 0.7):
                    angle = abs(math.degrees(cmath.phase(other.turn)))
                    return match, f"unsure how the part lies: it fits as well turned by {angle:.0f} degrees ({_HINT})"
            elif theirs > ours + CLEAR_LEAD:
                return match, "the part is turned beyond max_angle_deg"
        return match, None

    def least_turned(self, shift: complex, turn: complex) -> tuple[complex, complex]:
        """Of the poses at which a symmetric part looks the same, picks the one nearest to the master's."""
        least = cmath.rect(abs(turn), math.remainder(cmath.phase(turn), self.period) if self.period else 0)
        return shift + (turn - least) * (self.axis or 0), least

    def is_beyond_limit(self, turn: complex) -> bool:
        return abs(cmath.phase(turn)) > self._max_angle + math.radians(0.5)

    def _swept(self, level: Level, match: Match) -> list[Match]:
        if not self._sweep:
            return []
        axis = self.axis or 0
        turns = self._sweep(level, match.shift + match.turn * axis, abs(match.turn), self._max_angle).tolist()
        return [self._pattern.refined(level, match.shift + (match.turn - turn) * axis, turn) for turn in turns]

    def _learn_turns(self, axis: complex) -> None:
        pattern, shifts = self._pattern, axis * (1 - _TURNS)
        if not any(pattern.lookalike(shifts[index], _TURNS[index]).differs for index in range(3, len(_TURNS), 7)):
            self.period = 0
            return
        poses = zip(pattern.centre + shifts, _TURNS, strict=True)
        scores = np.array([pattern.finds(pattern.master, pattern.edges, *pose) for pose in poses]) @ pattern.weights
        smooth = sum(np.roll(scores, steps) for steps in range(-2, 3))
        is_peak = (smooth >= np.roll(smooth, 1)) & (smooth >= np.roll(smooth, -1))
        alike = np.flatnonzero(is_peak & (scores >= _ALIKE) & (np.abs(np.angle(_TURNS)) > math.radians(5)))
        lookalikes = [pattern.lookalike(shifts[index], _TURNS[index]) for index in alike[np.argsort(-scores[alike])]]
        orders = {round(2 * math.pi / abs(cmath.phase(each.turn))) for each in lookalikes if not each.differs}
        for order in sorted(orders):
            # Where a small turn changes too little to see, several of them may still add up to a difference.
            turns = np.exp(2j * np.pi * np.arange(1, order) / order)
            if not any(pattern.lookalike(axis * (1 - turn), turn).differs for turn in turns):
                self.period = 2 * math.pi / order
        if differing := [each for each in lookalikes if each.differs]:
            self._turned = differing[:_MOST_LOOKALIKES]
            self._telling = np.mean([each.ours for each in differing], axis=0)
            telling = self._telling > 0
            self._sweep = AngleSweep(pattern.master, axis, pattern.edges[telling], self._telling[telling])


def _shows_keys(match: Match, lookalikes: list[Lookalike]) -> bool:
    """Tells whether nearly all the edges were found that tell the match from each lookalike."""
    return all(np.count_nonzero(match.found & each.ours) >= 0.9 * np.count_nonzero(each.ours) for each in lookalikes)


def _axis_of(pattern: Pattern) -> complex | None:
    """Tries turns that fit any number of teeth or lobes, about the centre and about the edges' mean."""
    turns = np.exp(2j * np.pi * np.array([1 / 2, 1 / 3, 2 / 5, 3 / 7, 5 / 11, 6 / 13, 8 / 17, 9 / 19]))
    shifts = pattern.centre + np.array([[0], [pattern.weights @ pattern.edges.points]]) * (1 - turns)
    for match in pattern.matches(pattern.master, shifts.ravel(), np.tile(turns, 2), _ALIKE):
        if match.score >= _ALIKE:
            return (match.shift - pattern.centre) / (1 - match.turn)
    return None
