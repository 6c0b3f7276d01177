"""Plans which small defects are copied onto other parts.

With few bad parts, a network learns to know each one by its surroundings rather than by its defect.
"""

from typing import NamedTuple

import numpy as np

from edgeinspect.core.boxes import areas

MARGIN_PX = 4
"""Around the defect, over which the copy fades out."""


class Grafts(NamedTuple):
    """Each array starts with (steps, batch)."""

    piece: np.ndarray
    """The picture that gives the defect, and the top and left of a window-sized crop."""
    warp: np.ndarray
    """(2, 3): from the window to that crop, both measured from -1 to 1."""
    label: np.ndarray
    """Where the defect lands, and its class. Zero where nothing is copied."""


def plan_grafts(
    labels: np.ndarray,
    contents: np.ndarray,
    window: np.ndarray,
    room: np.ndarray,
    linear: np.ndarray,
    hosts: np.ndarray,
    taken: np.ndarray,
    random: np.random.Generator,
) -> Grafts:
    """`labels` and `contents` are the bank's, and `room` is how far a crop can move in a picture.

    For each sample, `linear` maps the window to the donor, `hosts` is a box of the window that may take the copy, and
    `taken` are the labels that it must not touch.
    """
    # A defect at a picture's edge would bring the edge along.
    inside = (labels[..., :2] > contents[:, None, :2] + MARGIN_PX) & (
        labels[..., 2:4] < contents[:, None, 2:] - MARGIN_PX
    )
    small = labels[..., 2:4] - labels[..., :2] < window / 2
    donors = np.argwhere((inside & small).all(-1))
    picture, slot = np.moveaxis(random.choice(donors if len(donors) else [[0, 0]], hosts.shape[:2]), -1, 0)
    donor = labels[picture, slot]
    centre = (donor[..., :2] + donor[..., 2:4]) / 2
    origin = (centre - window / 2).clip(0, room).astype(int)

    half = (np.abs(np.linalg.inv(linear)) @ (centre - donor[..., :2])[..., None])[..., 0]
    low, high = hosts[..., :2] + half + MARGIN_PX, hosts[..., 2:4] - half - MARGIN_PX
    place = low + random.random(low.shape) * (high - low)
    box = np.concatenate((place - half, place + half), -1)[:, :, None]
    touches = (box[..., :2] < taken[..., 2:4] + MARGIN_PX) & (box[..., 2:] > taken[..., :2] - MARGIN_PX)
    fits = (low < high).all(-1) & ~(touches.all(-1) & (areas(taken[..., :4]) > 0)).any(-1) & bool(len(donors))

    offset = centre - origin - (linear @ (place - window / 2)[..., None])[..., 0]
    return Grafts(
        np.concatenate((picture[..., None], origin[..., ::-1]), -1).astype(np.int64),
        np.concatenate((linear * window / window[:, None], (2 * offset / window - 1)[..., None]), -1).astype(
            np.float32
        ),
        (np.concatenate((box[:, :, 0], donor[..., 4:]), -1) * fits[..., None]).astype(np.float32),
    )
