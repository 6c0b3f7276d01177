"""The last step of locating, which fits the pose on the frame's own pixels."""

import math

import numpy as np

from edgeinspect.core.frames import Picture
from edgeinspect.tools.locate.edges import Edges, Probe, centred_on_slopes, fit
from edgeinspect.tools.locate.pattern import Pattern
from edgeinspect.tools.locate.pictures import full_size, shrunk

_WEAK_ANGLE = 0.03
"""A nearly round part has less than this share of its edges' effect on the angle, and needs more rounds."""
_KEY_SKEW = 0.2
"""An edge belongs to a key if the sine of its angle to a circle is above this."""


class ExactFit:
    def __init__(self, master: Picture, pattern: Pattern) -> None:
        self._probe = Probe(max(3, math.ceil(pattern.step / 4)), 1.8, 1.5, 1)
        first_look = Probe(max(3, math.ceil(pattern.step / 2)), 1.8, 1.5, 1)
        level, self._edges = shrunk(master, 1), pattern.edges
        leverage = (pattern.edges.points.conj() * pattern.edges.normals).imag / pattern.radius
        self._rounds = 5 if (leverage**2).mean() < _WEAK_ANGLE else 1
        if self._rounds > 1:
            self._edges = _with_dense_keys(pattern)
        for probe in (first_look, self._probe):
            if len(self._edges):
                self._edges = centred_on_slopes(probe, level, self._edges, pattern.centre, len(self._edges))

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


def _with_dense_keys(pattern: Pattern) -> Edges:
    """Returns a nearly round part's edges, with more points along the few that tell its angle.

    The others get normals that point exactly at its middle. Noise in those would pass for a hold on the angle.
    """
    edges = pattern.edges
    outward = edges.points / np.maximum(np.abs(edges.points), 1e-6)
    skew = edges.normals * outward.conj()
    is_key = np.abs(skew.imag) > _KEY_SKEW
    rim, keys = Edges(edges.points, outward * np.sign(skew.real), edges.strengths)[~is_key], edges[is_key]
    slides = np.linspace(-0.5, 0.5, 5) * pattern.step
    return sum((Edges(keys.points + 1j * each * keys.normals, keys.normals, keys.strengths) for each in slides), rim)


def _middle(values: np.ndarray) -> float:
    """The median, for a fraction of `np.median`'s overhead."""
    return float(np.sort(values)[len(values) // 2])
