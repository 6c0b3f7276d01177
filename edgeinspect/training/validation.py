"""Scores a network in training with the runtime's own letterbox, tiles, decode and NMS."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from edgeinspect.config.regions import TileConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import InferenceError
from edgeinspect.core.manifest import Manifest, ModelInput
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.evaluation.metrics import CURVE_MIN_SCORE, Scores, score
from edgeinspect.evaluation.runs import read_image
from edgeinspect.evaluation.threads import in_threads
from edgeinspect.inference.decode import Thresholds
from edgeinspect.inference.geometry import Placement, placements
from edgeinspect.inference.maps import find_regions
from edgeinspect.inference.nms import detections_from
from edgeinspect.inference.seams import merge_tiles
from edgeinspect.training.checkpoints import Checkpoint
from edgeinspect.training.networks.network import Network
from edgeinspect.training.pictures import letterboxed

# Below this, regions swell into the background.
FAINTEST_REGION = 0.15

Levels = tuple[np.ndarray, ...]


class Validator:
    def __init__(self, images: Sequence[LabelledImage], model_input: ModelInput, device: torch.device) -> None:
        self._images, self._input, self._device = images, model_input, device
        self._batch = 64 if device.type == "cuda" else 4
        tile = TileConfig() if model_input.tiled else None
        self._views = [placements(image.size, (model_input.width, model_input.height), None, tile) for image in images]

        def load(index: int) -> list[np.ndarray]:
            picture = read_image(images[index])
            return [letterboxed(picture, placement, model_input.channels) for placement in self._views[index]]

        self._inputs = [pixels for view in in_threads(load, len(images)) for pixels in view]

    def __call__(self, network: Network) -> Scores:
        return score(self.detect(network), self._images, network.classes)

    def detect(self, network: Network) -> list[Detections]:
        """What is found in each picture, however faintly. The network must be on the device, in evaluation mode."""
        manifest, outputs = Checkpoint(network, self._input).manifest(), self._outputs(network)
        find = _regions if manifest.head == "map" else _boxes
        return [find(view, [next(outputs) for _ in view], manifest) for view in self._views]

    @torch.no_grad()
    def _outputs(self, network: Network) -> Iterator[Levels]:
        for first in range(0, len(self._inputs), self._batch):
            pixels = torch.from_numpy(np.stack(self._inputs[first : first + self._batch])).to(self._device)
            outputs = network.head.finished(network((pixels / 255).contiguous(memory_format=torch.channels_last)))
            yield from zip(*(level.contiguous().cpu().numpy() for level in outputs), strict=True)


def _regions(view: Sequence[Placement], tiles: Sequence[Levels], manifest: Manifest) -> Detections:
    thresholds = Thresholds(manifest.classes, [FAINTEST_REGION] * len(manifest.classes))
    return find_regions(view, [np.nan_to_num(logits) for (logits,) in tiles], manifest.levels[0].stride, thresholds)


def _boxes(view: Sequence[Placement], tiles: Sequence[Levels], manifest: Manifest) -> Detections:
    names = [level.output for level in manifest.levels]
    try:
        found = [detections_from(dict(zip(names, tile, strict=True)), manifest, CURVE_MIN_SCORE) for tile in tiles]
    except InferenceError:  # A run that diverges scores nothing, and an earlier checkpoint stays best.
        return Detections.empty(manifest.classes)
    placed = [placement.place(each) for placement, each in zip(view, found, strict=True)]
    return placed[0] if len(view) == 1 else merge_tiles(placed, [tile.window for tile in view])
