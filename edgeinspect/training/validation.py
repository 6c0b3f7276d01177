"""Scores a network in training with the runtime's own letterbox, tiles, decode and NMS."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from edgeinspect.config.regions import TileConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import InferenceError
from edgeinspect.core.manifest import ModelInput
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.evaluation.metrics import CURVE_MIN_SCORE, Scores, score
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.nms import detections_from
from edgeinspect.inference.seams import merge_tiles
from edgeinspect.training.checkpoints import Checkpoint
from edgeinspect.training.networks.network import Network
from edgeinspect.training.pictures import in_threads, letterboxed, read


class Validator:
    def __init__(self, images: Sequence[LabelledImage], model_input: ModelInput, device: torch.device) -> None:
        self._images, self._input, self._device = images, model_input, device
        self._batch = 64 if device.type == "cuda" else 4
        tile = TileConfig() if model_input.tiled else None
        self._views = [placements(image.size, (model_input.width, model_input.height), None, tile) for image in images]

        def load(index: int) -> list[np.ndarray]:
            picture = read(images[index])
            return [letterboxed(picture, placement, model_input.channels) for placement in self._views[index]]

        self._inputs = [pixels for view in in_threads(load, len(images)) for pixels in view]

    def __call__(self, network: Network) -> Scores:
        """The network must be on the device, in evaluation mode."""
        found = self._in_inputs(network)
        in_frames = []
        for view in self._views:
            tiles = [placement.place(next(found)) for placement in view]
            in_frames.append(tiles[0] if len(view) == 1 else merge_tiles(tiles, [tile.window for tile in view]))
        return score(in_frames, self._images, network.classes)

    @torch.no_grad()
    def _in_inputs(self, network: Network) -> Iterator[Detections]:
        manifest = Checkpoint(network, self._input).manifest()
        names = [level.output for level in manifest.levels]
        for first in range(0, len(self._inputs), self._batch):
            pixels = torch.from_numpy(np.stack(self._inputs[first : first + self._batch])).to(self._device)
            outputs = network((pixels / 255).contiguous(memory_format=torch.channels_last))
            for levels in zip(*(level.contiguous().cpu().numpy() for level in outputs), strict=True):
                try:
                    yield detections_from(dict(zip(names, levels, strict=True)), manifest, CURVE_MIN_SCORE)
                except InferenceError:  # A run that diverges scores nothing, and an earlier checkpoint stays best.
                    yield Detections.empty(network.classes)
