"""Grad-CAM (Selvaraju et al.) on the maps that the head reads."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.frames import Picture
from edgeinspect.evaluation.heat_maps import class_numbers
from edgeinspect.evaluation.score_maps import ScoreMaps
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.nms import detections_from
from edgeinspect.inference.seams import boxes_in_frame
from edgeinspect.training.checkpoints import load_checkpoint
from edgeinspect.training.export import export
from edgeinspect.training.networks.network import folded
from edgeinspect.training.pictures import letterboxed


def explainer_for(path: Path, only_class: str | None, min_score: float | None) -> "GradCam | ScoreMaps":
    """An `outline` network's output is a heat map already, so it is shown as its export gives it."""
    checkpoint = load_checkpoint(path)
    if checkpoint.network.table.head != "map":
        return GradCam(path, only_class, min_score)
    with TemporaryDirectory(prefix="edgeinspect-explain-") as folder:
        export(checkpoint, model := Path(folder, "model.onnx"))
        return ScoreMaps(model, only_class, min_score)


class GradCam:
    """The heat shows the features that raised the scores of the kept detections. With none kept it is blank."""

    relative = True
    in_frame = staticmethod(boxes_in_frame)

    def __init__(self, path: Path, only_class: str | None = None, min_score: float | None = None) -> None:
        checkpoint = load_checkpoint(path)
        self._network, self._manifest = folded(checkpoint.network), checkpoint.manifest()
        self.input_size = checkpoint.input.width, checkpoint.input.height
        self.tiled = checkpoint.input.tiled
        self.region: RegionConfig | None = None
        self._classes = class_numbers(self._network.classes, only_class)
        self._min_score = min_score
        self._geometry = self._network.head.geometry(*self.input_size)

    def __call__(self, picture: Picture, placement: Placement) -> tuple[np.ndarray, Detections]:
        pixels = torch.from_numpy(letterboxed(picture, placement, self._network.channels))
        with torch.no_grad():
            features = [level.requires_grad_() for level in self._network.features(pixels[None] / 255)]
        outputs = self._network.head(features)
        named = {
            level.output: raw[0].detach().numpy() for level, raw in zip(self._manifest.levels, outputs, strict=True)
        }
        found = detections_from(named, self._manifest, self._min_score)
        found = found[np.isin(found.class_ids, self._classes)]
        heat = torch.zeros(1, 1, *self.input_size[::-1])
        for level, gradient in zip(features, torch.autograd.grad(self._score(outputs, found), features), strict=True):
            weighted = (gradient.mean((2, 3), keepdim=True) * level.detach()).sum(1, keepdim=True).relu()
            # The mean over a coarse level's few cells would otherwise outshine the fine levels.
            heat += F.interpolate(weighted * level[0, 0].numel(), heat.shape[2:], mode="bilinear")
        return heat[0, 0].numpy(), found

    def _score(self, outputs: list[Tensor], found: Detections) -> Tensor:
        """The sum of these detections' scores, each traced back to the place that gave its box."""
        head = self._network.head
        values = head.by_place(outputs)[0]
        places = torch.cdist(torch.from_numpy(found.xyxy), head.boxes(values.detach(), self._geometry), 1).argmin(1)
        return head.scores(values)[places, torch.from_numpy(found.class_ids)].sum()
