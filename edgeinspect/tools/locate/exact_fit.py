"""The last step of locating, which fits the pose on the frame's own pixels."""

import math

import numpy as np

from edgeinspect.core.frames import Picture
from edgeinspect.tools.locate.edges import Probe, centred_on_slopes, fit
from edgeinspect.tools.locate.pattern import Pattern
from edgeinspect.tools.locate.pictures import full_size, shrunk

_WEAK_ANGLE = 0.03
"""A nearly round part has less than this share of its edges' effect on the angle, and needs more rounds."""


class ExactFit:
    def __init__(self, master: Picture, pattern: Pattern) -> None:
        self._probe = Probe(max(3, math.ceil(pattern.step / 4)), 1.8, 1.5, 1)
        first_look = Probe(max(3, math.ceil(pattern.step / 2)), 1.8, 1.5, 1)
        level, self._edges = shrunk(master, 1), pattern.edges
        for probe in (first_look, self._probe):
            if len(self._edges):
                self._edges = centred_on_slopes(probe, level, self._edges, pattern.centre, len(pattern.edges))
        leverage = (pattern.edges.points.conj() * pattern.edges.normals).imag / pattern.radius
        self._rounds = 5 if (leverage**2).mean() < _WEAK_ANGLE else 1

    def __call__(self, picture: Picture, shift: complex, turn: complex) -> tuple[complex, complex]:
        """Returns the pose unchanged if the edges are too soft to be seen at this size."""
        edges, shifts, turns = self._edges, np.array([shift]), np.array([turn])
        if len(edges) < 12:
            return shift, turn
        level = full_size(picture, shift + turn * edges.points, 2 * self._probe.half_length)
        for _ in range(self._rounds):
            seen = self._probe(level, edges, shifts, turns)
            gains = seen.strengths / edges.strengths
            found = gains > 0
            if np.count_nonzero(found) < 0.25 * len(edges):
                break
            seen = seen._replace(strengths=seen.strengths / _middle(gains[found]))
            spread = max(4 * _middle(np.abs(seen.offsets[found])), 0.5)
            shifts, turns = fit(edges, seen, shifts, turns, (2 * spread, spread))
        return complex(shifts[0]), complex(turns[0])


def _middle(values: np.ndarray) -> float:
    """The median, for a fraction of `np.median`'s overhead."""
    return float(np.sort(values)[len(values) // 2])
