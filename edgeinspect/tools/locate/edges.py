"""Looks for a master's edges in a picture, and fits the shift, turn and size that lay them on what it finds.

Points and directions are complex numbers, so a pose maps a point p to `shift + turn * p`. The length of `turn` is the
part's size over the master's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edgeinspect.tools.locate.pictures import Level

_SIZE_PRIOR = 0.3
"""The master's own size counts as this much of an edge, which holds it where the edges cannot tell."""
_DAMPING = np.diag([0.02, 0.02, _SIZE_PRIOR, 0.02])
_WIDEST_GROWTH = 0.1


@dataclass(frozen=True, slots=True)
class Edges:
    """Points on edges, as parallel arrays."""

    points: np.ndarray
    normals: np.ndarray
    """Unit vectors from dark to bright."""
    strengths: np.ndarray
    """Grey levels a pixel."""

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Edges":
        return Edges(self.points[chosen], self.normals[chosen], self.strengths[chosen])

    def __add__(self, more: "Edges") -> "Edges":
        pairs = (self.points, more.points), (self.normals, more.normals), (self.strengths, more.strengths)
        return Edges(*map(np.concatenate, pairs))

    def moved(self, shift: complex, turn: complex = 1) -> "Edges":
        return Edges(shift + turn * self.points, turn * self.normals, self.strengths)

    def mirrored(self) -> "Edges":
        return Edges(self.points.conj(), self.normals.conj(), self.strengths)

    def spread_order(self, count: int) -> np.ndarray:
        """Picks up to `count` points, each the furthest from those before it, so any first few are evenly spread."""
        order = [int(np.abs(self.points).argmax())]
        gaps = np.full(len(self), np.inf)
        for _ in range(min(count, len(self)) - 1):
            np.minimum(gaps, np.abs(self.points - self.points[order[-1]]), out=gaps)
            order.append(int(gaps.argmax()))
        return np.array(order)


class Sighting(NamedTuple):
    """What lies at each edge under each pose, as (poses, edges) arrays."""

    offsets: np.ndarray
    """Along the normal, in pixels of the frame."""
    strengths: np.ndarray
    """Zero where there is no edge of the right direction."""


class Probe:
    """Samples three lines across each edge, and finds the nearest strong slope of the same direction."""

    def __init__(self, reach: int, sigma: float, line_gap: float, most_skew: float) -> None:
        """Lengths are in a level's pixels. `most_skew` is the tangent of the angle by which directions may differ."""
        self._reach = reach
        self.half_length = half = reach + 1 + round(2.5 * sigma)
        steps = np.arange(-half, half + 1)
        along, across = np.meshgrid(steps, [-line_gap, 0, line_gap])
        self._grid = np.array([np.ones(along.size), along.ravel(), across.ravel()], np.float32)
        distances = steps - np.arange(-reach - 1, reach + 2)[:, None]
        bell = np.exp(-0.5 * (distances / sigma) ** 2) * (np.abs(distances) <= round(2.5 * sigma))
        self._slopes = (bell * distances / (3 * bell * distances**2).sum(axis=1, keepdims=True)).astype(np.float32)
        self._skews = (bell / (2 * line_gap * most_skew * bell.sum(axis=1, keepdims=True)))[1:-1].astype(np.float32)
        self._nearness = np.exp(-0.5 * (np.arange(-reach, reach + 1)[:, None] / reach) ** 2).astype(np.float32)

    def __call__(self, level: Level, edges: Edges, shifts: np.ndarray, turns: np.ndarray) -> Sighting:
        centres = level.index_of(shifts[:, None] + turns[:, None] * edges.points).ravel()
        normals = (turns[:, None] * edges.normals).ravel()
        axes = np.array([[centres.real, normals.real, -normals.imag], [centres.imag, normals.imag, normals.real]], "f")
        samples = level.sample(*(axes.transpose(0, 2, 1) @ self._grid))
        left, middle, right = samples.T.astype(np.float32, order="C").reshape(3, -1, len(centres))
        slopes = self._slopes @ (left + middle + right)
        inner, skews = slopes[1:-1], np.abs(self._skews @ (right - left))
        peaks = inner * ((inner >= slopes[:-2]) & (inner > slopes[2:]) & (skews < inner))
        best, each = (peaks * self._nearness).argmax(axis=0), np.arange(len(centres))
        before, peak, after = slopes[best, each], peaks[best, each], slopes[best + 2, each]
        fraction = (after - before) / np.maximum(2 * (2 * peak - before - after), 1e-6) * (peak > 0)
        shape = len(shifts), len(edges)
        return Sighting(((best - self._reach + fraction) * level.step).reshape(shape), peak.reshape(shape))


def fit(
    edges: Edges, seen: Sighting, shifts: np.ndarray, turns: np.ndarray, tolerances: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Corrects each pose by least squares, once for each tolerance. Edges that miss by more count for little."""
    radius = np.abs(edges.points).max()
    normals, moments = edges.normals, edges.points.conj() * edges.normals / radius
    effects = np.array([normals.real, normals.imag, moments.real, moments.imag])
    growths = np.log(np.abs(turns))
    trust = np.minimum(seen.strengths / edges.strengths, 1) ** 2
    misses = seen.offsets
    for tolerance in tolerances:
        weighted = effects * (trust / (1 + (misses / tolerance) ** 2) ** 2)[:, None]
        pulls = weighted @ seen.offsets[..., None]
        pulls[:, 2, 0] -= _SIZE_PRIOR * radius * growths
        # The damping leaves alone what the edges cannot tell, such as the angle of a disc.
        steps = np.linalg.solve(weighted @ effects.T + _DAMPING, pulls)[..., 0]
        misses = seen.offsets - steps @ effects
    more = np.minimum(np.maximum(growths + steps[:, 2] / radius, -_WIDEST_GROWTH), _WIDEST_GROWTH) - growths
    return shifts + turns * (steps[:, 0] + 1j * steps[:, 1]), turns * np.exp(more + 1j * steps[:, 3] / radius)


def edges_in(level: Level, inside: np.ndarray, least_share: float) -> Edges:
    """The ridges of the gradient under the mask `inside`, if they have `least_share` of the strong ones' strength."""
    smooth = cv2.GaussianBlur(level.pixels.astype(np.float32), (5, 5), 0.7)
    across, down = (cv2.Scharr(smooth, -1, x, 1 - x, borderType=cv2.BORDER_REPLICATE) for x in (1, 0))
    gradients = (across + 1j * down) / 32
    strengths = np.abs(gradients)
    ridges = cv2.Canny(across.astype(np.int16), down.astype(np.int16), 32, 32, L2gradient=True)
    rows, columns = np.nonzero((ridges > 0) & inside)
    ridge = strengths[rows, columns]
    if len(ridge):
        # Weighting by strength squared keeps a wide, faintly textured background from setting the scale.
        ranked = np.sort(ridge)
        typical = ranked[np.searchsorted(np.cumsum(ranked**2), (ranked**2).sum() / 2)]
        rows, columns = (each[ridge >= least_share * typical] for each in (rows, columns))
    ridge = strengths[rows, columns]
    return Edges(level.point_at(columns, rows), gradients[rows, columns] / ridge, ridge)


def centred_on_slopes(probe: Probe, master: Level, edges: Edges, centre: complex, count: int) -> Edges:
    """Thins edges out, and moves them to where this probe finds them in the master, so that its own bias cancels."""
    edges = edges[edges.spread_order(2 * count)]
    for _ in range(2):
        (offsets,), (strengths,) = probe(master, edges, np.array([centre]), np.ones(1))
        edges = Edges(edges.points + offsets * edges.normals, edges.normals, strengths)
    return edges[(strengths > 0) & (np.abs(offsets) < 0.5 * master.step)][:count]
