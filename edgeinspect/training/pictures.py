"""Training pictures, decoded and letterboxed once, and kept on the device as 8-bit pixels."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from edgeinspect.core.errors import DataError
from edgeinspect.core.frames import Picture
from edgeinspect.core.manifest import PAD_GREY, ModelInput
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.evaluation.runs import read_image
from edgeinspect.evaluation.threads import in_threads
from edgeinspect.inference.geometry import Placement, placements
from edgeinspect.inference.letterbox import letterbox_into

MEMORY_SHARE = 0.3
PICTURES_AT_ONCE = 128
# JPEG leaves a grey picture's channels a little apart.
LEAST_COLOUR = 12


def letterboxed(picture: Picture, placement: Placement, channels: int) -> np.ndarray:
    pixels = np.empty((channels, *placement.input_size[::-1]), np.uint8)
    letterbox_into(pixels, picture, placement)
    return pixels


def have_colour(images: Sequence[LabelledImage]) -> bool:
    """Every picture counts: the only colour on a grey part may be its defect."""

    def has_colour(picture: Picture) -> bool:
        if picture.pixel_format.colours == "Y":
            return False
        blue, green, red = picture.to_bgr()[::2, ::2].astype(np.int16).transpose(2, 0, 1)
        return bool(max(np.abs(red - green).max(), np.abs(blue - green).max()) >= LEAST_COLOUR)

    return has_colour(read_image(images[0])) or any(
        in_threads(lambda index: has_colour(read_image(images[index])), len(images))
    )


class PictureBank:
    """Holds all pictures if they fit in memory, and otherwise one share of them after another."""

    def __init__(self, images: Sequence[LabelledImage], model_input: ModelInput, device: torch.device) -> None:
        self._images = images
        self._channels = model_input.channels
        self._tiled = model_input.tiled
        self.size = model_input.width, model_input.height
        if model_input.tiled:
            width, height = np.max([self.size, *(image.size for image in images)], axis=0).tolist()
            self.size = width, height
        shape = self._channels, self.size[1], self.size[0]
        self._capacity = min(len(images), max(1, int(MEMORY_SHARE * memory_bytes(device) / np.prod(shape))))
        self.pixels = torch.full((self._capacity + 1, *shape), PAD_GREY, dtype=torch.uint8, device=device)
        """The last picture stays blank."""
        self.labels = np.zeros((self._capacity + 1, max(len(image.xyxy) for image in images), 5), np.float32)
        """Used slots come first."""
        self.contents = np.zeros((self._capacity + 1, 4), np.float32)
        """Where each picture lies in its padding."""
        self._held = np.arange(len(images))
        if self._capacity == len(images):
            self._load(self._held)

    def hold_in_turn(self, order: np.ndarray) -> Iterator[np.ndarray]:
        """Yields runs of the (steps, batch) picture numbers, as places in `pixels`, while it holds them."""
        if self._capacity == len(self._images):
            yield order
            return
        steps = self._capacity // order.shape[1]
        if not steps:
            raise DataError(
                f"One batch of {self.size[0]}x{self.size[1]} pictures does not fit in memory. Lower --batch."
            )
        for first in range(0, len(order), steps):
            run = order[first : first + steps]
            self._load(run.ravel())
            yield np.arange(run.size).reshape(run.shape)

    def _load(self, numbers: np.ndarray) -> None:
        self._held = numbers
        self.labels[:] = 0
        for first in range(0, len(numbers), PICTURES_AT_ONCE):
            self._load_some(first, min(PICTURES_AT_ONCE, len(numbers) - first))

    def _load_some(self, first: int, count: int) -> None:
        def load(offset: int) -> np.ndarray:
            image = self._images[self._held[first + offset]]
            if self._tiled:
                whole = (0, 0, image.size[0], image.size[1])
                placement = Placement(whole, whole, self.size)
            else:
                (placement,) = placements(image.size, self.size)
            labels = np.column_stack((placement.to_input(image.xyxy), image.class_ids))
            self.labels[first + offset, : len(labels)] = labels
            self.contents[first + offset] = placement.content
            return letterboxed(read_image(image), placement, self._channels)

        self.pixels[first : first + count] = torch.from_numpy(np.stack(in_threads(load, count)))


def memory_bytes(device: torch.device) -> int:
    """All of it rather than what is free, so that a resumed run holds the same pictures."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
