"""Draws every random choice for some batches, and works out where the labels land.

A sample is a window on a canvas of two by two *pieces*. A piece is a whole picture, or a window-sized crop of a larger
one. Without mosaic, three of the pieces are blank.
"""

from typing import NamedTuple

import numpy as np

from edgeinspect.core.boxes import areas
from edgeinspect.training.augmentation.grafts import Grafts, plan_grafts
from edgeinspect.training.settings import Hyperparameters

CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
MIN_SIDE_PX = 2
MIN_AREA_SHARE = 0.1
CROPS_ON_A_DEFECT = 0.7


class AugmentationPlan(NamedTuple):
    """Each array starts with (steps, batch)."""

    pieces: np.ndarray
    """(4, 3) integers: the picture, and the crop's top and left."""
    warp: np.ndarray
    """(2, 3): from the window to the canvas, both measured from -1 to 1."""
    colour: np.ndarray
    """(channels, channels): hue, saturation and brightness as one matrix."""
    tone: np.ndarray
    """Contrast, gamma, the blur's sigma, and the weight of the previous sample when the two are mixed."""
    graft_piece: np.ndarray
    graft_warp: np.ndarray
    graft_label: np.ndarray
    labels: np.ndarray
    """(slots, 5): left, top, right, bottom and class. Unused slots are zero."""


class Planner:
    def __init__(
        self,
        labels: np.ndarray,
        contents: np.ndarray,
        picture_size: tuple[int, int],
        window: tuple[int, int],
        channels: int,
    ) -> None:
        """`labels` and `contents` are a PictureBank's, which may refill them between plans."""
        self._labels, self._contents = labels, contents
        self._window = np.array(window)
        self._room = picture_size - self._window
        self._channels = channels
        self._blank = len(labels) - 1
        self.most_labels = 2 * (len(CORNERS) * labels.shape[1] + 1)
        """In one sample: mixup blends two mosaics, each with a copied defect."""

    def plan(
        self, leads: np.ndarray, partners: np.ndarray, hyper: Hyperparameters, random: np.random.Generator
    ) -> AugmentationPlan:
        """`leads` is (steps, batch) pictures, and `partners` (steps, batch, 3) those that fill their mosaics."""
        in_mosaic = random.random(leads.shape) < hyper.mosaic
        pictures = np.concatenate((leads[..., None], np.where(in_mosaic[..., None], partners, self._blank)), -1)
        origins = self._crop_origins(pictures, random)
        linear, centre = self._view(in_mosaic, hyper, random)
        labels = self._moved(self._labels[pictures], origins, linear, centre)
        shown = self._moved(self._contents[pictures, None], origins, linear, centre, least_share=0)
        grafts = self._grafts(shown, labels, hyper, random)
        labels = np.concatenate((labels, grafts.label[:, :, None]), 2)
        tone = np.stack(
            (
                _around_one(hyper.contrast, leads.shape, random),
                _around_one(hyper.gamma, leads.shape, random),
                random.uniform(0.5, 1.5, leads.shape),
                random.beta(32, 32, leads.shape) * (random.random(leads.shape) < hyper.mixup),
            ),
            -1,
        )
        mixed_in = np.roll(labels, 1, axis=1) * (tone[..., 3, None, None] > 0)
        # The canvas is two windows wide, so its own unit is twice the window's.
        warp_linear = linear * self._window / (2 * self._window[:, None])
        return AugmentationPlan(
            np.concatenate((pictures[..., None], origins[..., ::-1]), -1).astype(np.int64),
            np.concatenate((warp_linear, (centre / self._window - 1)[..., None]), -1).astype(np.float32),
            self._colour(leads.shape, hyper, random).astype(np.float32),
            tone.astype(np.float32),
            *grafts,
            self._packed(np.concatenate((labels, mixed_in), 2)).astype(np.float32),
        )

    def _crop_origins(self, pictures: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Most crops hold a defect, since in a large frame few random ones would."""
        counts = (areas(self._labels[pictures, :, :4]) > 0).sum(-1)
        boxes = self._labels[pictures, (random.random(pictures.shape) * counts).astype(int)]
        near = (boxes[..., :2] + boxes[..., 2:4]) / 2 - random.uniform(0.1, 0.9, (*pictures.shape, 2)) * self._window
        anywhere = random.random((*pictures.shape, 2)) * (self._room + 1)
        on_defect = (counts > 0) & (random.random(pictures.shape) < CROPS_ON_A_DEFECT)
        return np.where(on_defect[..., None], near, anywhere).clip(0, self._room).astype(int)

    def _view(
        self, in_mosaic: np.ndarray, hyper: Hyperparameters, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A point of the window, measured from its middle, lies at `linear @ point + centre` on the canvas."""
        shape = in_mosaic.shape
        zoom = _around_one(hyper.scale, (*shape, 1), random) * _around_one(hyper.stretch, (*shape, 2), random)
        flips = np.where(random.random((*shape, 2)) < (hyper.flip_left_right, hyper.flip_up_down), -1, 1)
        turned = random.random((*shape, 1, 1)) < hyper.quarter_turn
        linear = np.where(turned, [[0, -1], [1, 0]], np.eye(2)) * (flips / zoom)[..., None, :]
        alone = 0.5 + random.uniform(-hyper.shift, hyper.shift, (*shape, 2))
        return linear, np.where(in_mosaic[..., None], random.uniform(0.5, 1.5, (*shape, 2)), alone) * self._window

    def _grafts(
        self, shown: np.ndarray, taken: np.ndarray, hyper: Hyperparameters, random: np.random.Generator
    ) -> Grafts:
        """A defect lands on the piece of which the window shows most."""
        wanted = random.random(shown.shape[:2]) < hyper.copy_paste
        hosts = np.take_along_axis(shown, areas(shown).argmax(2)[..., None, None], 2)[:, :, 0] * wanted[..., None]
        linear, _ = self._view(wanted, hyper, random)
        return plan_grafts(self._labels, self._contents, self._window, self._room, linear, hosts, taken, random)

    def _moved(
        self,
        labels: np.ndarray,
        origins: np.ndarray,
        linear: np.ndarray,
        centre: np.ndarray,
        least_share: float = MIN_AREA_SHARE,
    ) -> np.ndarray:
        """The four pieces' boxes in the window, zeroed where too little of them shows."""
        samples = labels.shape[:2]
        corners = labels[..., :4].reshape(*labels.shape[:-1], 2, 2)
        in_piece = (corners - origins[..., None, None, :]).clip(0, self._window)
        on_canvas = (in_piece + (CORNERS * self._window)[:, None, None]).reshape(*samples, -1, 2)
        to_window = np.linalg.inv(linear)
        moved = ((on_canvas - centre[:, :, None]) @ to_window.swapaxes(2, 3) + self._window / 2).clip(0, self._window)
        one, other = moved[:, :, ::2], moved[:, :, 1::2]
        xyxy = np.concatenate((np.minimum(one, other), np.maximum(one, other)), -1)
        labels = labels.reshape(*samples, -1, labels.shape[-1])
        whole_area = areas(labels[..., :4]) * np.abs(np.linalg.det(to_window))[..., None]
        kept = (np.abs(one - other) >= MIN_SIDE_PX).all(-1) & (areas(xyxy) >= least_share * whole_area)
        return np.concatenate((xyxy, labels[..., 4:]), -1) * kept[..., None]

    @staticmethod
    def _packed(labels: np.ndarray) -> np.ndarray:
        """Used slots first, and no more slots than the fullest sample needs."""
        used = labels[..., 2] > 0
        order = np.argsort(~used, axis=2, kind="stable")[:, :, : max(1, used.sum(2).max())]
        return np.take_along_axis(labels, order[..., None], 2)

    def _colour(self, shape: tuple[int, ...], hyper: Hyperparameters, random: np.random.Generator) -> np.ndarray:
        """Hue turns colours about the grey axis, and saturation scales their distance from it."""
        brightness = _around_one(hyper.brightness, (*shape, 1, 1), random)
        if self._channels == 1:
            return brightness
        angle = 2 * np.pi * random.uniform(-hyper.hue, hyper.hue, (*shape, 1, 1))
        grey = np.full((3, 3), 1 / 3)
        turned = np.cos(angle) * (np.eye(3) - grey) + np.sin(angle) * np.cross(np.eye(3), np.full(3, 3**-0.5))
        return brightness * (grey + _around_one(hyper.saturation, (*shape, 1, 1), random) * turned)


def _around_one(spread: float, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    return random.uniform(1 - spread, 1 + spread, shape)
