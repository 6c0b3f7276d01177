"""The loss of a map: on the verdict that its highest cells give, on its outlines, and on their classes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeinspect.training.maps.crops import PADDING, UNKNOWN_CLASS
from edgeinspect.training.networks.heads import MapHead

TOP_CELLS = 8
CLASS_GAIN = 0.2
# Some labels are wrong. Not quite certain targets also keep the scores of a long run like those of a short one.
SMOOTHING = 0.01
# A cell counts as a defect from this share of its area, so that a thin crack has an unbroken outline.
FULL_COVER = 0.6


def map_losses(output: Tensor, labels: Tensor, bad: Tensor, unboxed_classes: Tensor) -> Tensor:
    """The outline's loss and the verdict's. The arguments after the head's output are the fields of stacked crops."""
    logits, class_logits = MapHead.split(output.float())
    stride = labels.shape[3] // logits.shape[3]
    target = (F.avg_pool2d(((labels > 0) & (labels < PADDING)).float(), stride) / FULL_COVER).clamp(max=1)
    located = target.flatten(1).any(1)

    # A bad crop must score high on its defect, or anywhere if its place is not known. A good one must do so nowhere.
    counted = (F.max_pool2d(target, 3, 1, 1) > 0) | ~located[:, None, None, None]
    top = logits.masked_fill(~counted, -30).flatten(1).topk(TOP_CELLS).values
    score = (top[:, 0] + top.mean(1)) / 2
    verdict = F.binary_cross_entropy_with_logits(score, bad * (1 - 2 * SMOOTHING) + SMOOTHING)

    by_cell = F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean((1, 2, 3))
    found = logits.sigmoid()
    dice = 1 - (2 * (found * target).sum((1, 2, 3)) + 1) / ((found + target).sum((1, 2, 3)) + 1)
    outline = (by_cell * (located | ~bad) + dice * located).mean()

    # Where no label says where the defect is, its class is learnt at the highest cell.
    classes = F.max_pool2d((labels * (labels < UNKNOWN_CLASS)).float(), 2 * stride).flatten(1).long() - 1
    highest = F.max_pool2d(logits.detach(), 2).flatten(1).argmax(1, keepdim=True)
    classes.scatter_reduce_(1, highest, unboxed_classes[:, None], "amax")
    by_cell = F.cross_entropy(class_logits.flatten(2), classes, ignore_index=-1, reduction="none")
    naming = (by_cell.sum(1) / (classes >= 0).sum(1).clamp(min=1)).mean()
    return torch.stack((outline + CLASS_GAIN * naming, verdict))
