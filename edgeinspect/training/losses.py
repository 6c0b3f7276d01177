"""The losses. Each gives a vector of its box and score parts, whose sum is minimised."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeinspect.core.errors import ConfigError
from edgeinspect.training.assignment import Candidates, simota, task_aligned
from edgeinspect.training.networks.heads import AnchorHead, Head
from edgeinspect.training.settings import Hyperparameters

OBJECTNESS_BY_STRIDE = {8: 4.0, 16: 1.0, 32: 0.4}


def complete_iou(boxes: Tensor, truths: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and CIoU (Zheng et al.), which also counts the distance between centres and the difference in shape."""
    (low, high), (true_low, true_high) = boxes.chunk(2, -1), truths.chunk(2, -1)
    width, height = (high - low).clamp(min=1e-2).unbind(-1)
    true_width, true_height = (true_high - true_low).clamp(min=1e-2).unbind(-1)
    across, down = (torch.minimum(high, true_high) - torch.maximum(low, true_low)).clamp(min=0).unbind(-1)
    shared = across * down
    iou = shared / (width * height + true_width * true_height - shared)
    diagonal = (torch.maximum(high, true_high) - torch.minimum(low, true_low)).square().sum(-1) + 1e-4
    distance = (low + high - true_low - true_high).square().sum(-1) / 4
    shape = 4 / math.pi**2 * (torch.atan2(true_width, true_height) - torch.atan2(width, height)).square()
    shape_weight = (shape / (1 - iou + shape + 1e-7)).detach()
    return iou, iou - distance / diagonal - shape_weight * shape


def cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    """Binary, on probabilities. Torch's own stops the device at a NaN, where the optimiser only skips the step."""
    return -(targets * (scores + 1e-9).log() + (1 - targets) * (1 - scores + 1e-6).log())


class DetectionLoss:
    def __init__(self, head: Head, width: int, height: int, hyper: Hyperparameters, device: torch.device) -> None:
        if hyper.assignment != "aligned" and not isinstance(head, AnchorHead):
            raise ConfigError(f"assignment={hyper.assignment} needs anchors. Use it with one of the papers' models.")
        self.head, self.hyper = head, hyper
        self.candidates = Candidates(head, width, height, hyper.anchor_ratio, device)
        self._levels = F.one_hot(self.candidates.levels).float()
        self._objectness_weights = torch.zeros_like(self.candidates.geometry[:, 2])
        for stride in head.strides:
            on_level = self.candidates.geometry[:, 2] == stride
            self._objectness_weights[on_level] = OBJECTNESS_BY_STRIDE[stride] / int(on_level.sum())
        self._objectness_weights *= width * height / 640**2

    def __call__(self, values: Tensor, labels: Tensor) -> Tensor:
        """`values` is the head's `by_place`. `labels` is (batch, slots, 5): a box, empty if unused, and its class."""
        truths, class_ids = labels[:, :, None, :4], labels[:, :, None, 4].long()
        places, counts = self.candidates(truths)
        rows = places.flatten(1)[..., None].expand(-1, -1, values.shape[2])
        chosen = values.gather(1, rows).view(*places.shape, -1)
        boxes = self.head.boxes(chosen, self.candidates.geometry[places])
        if self.hyper.assignment == "aligned":
            return self._aligned(values, places, counts, boxes, truths, class_ids)
        return self._yolov5(values, places, counts, boxes, truths, class_ids, chosen)

    def _aligned(
        self, values: Tensor, places: Tensor, counts: Tensor, boxes: Tensor, truths: Tensor, class_ids: Tensor
    ) -> Tensor:
        """Scores learn how well their boxes fit, and the best-placed boxes learn most."""
        iou, ciou = complete_iou(boxes, truths)
        scores = self.head.scores(values)
        slots = (places * scores.shape[2] + class_ids).flatten(1)
        scores = scores.flatten(1)
        with torch.no_grad():
            own_scores = scores.gather(1, slots).view_as(places)
            weights = task_aligned(places, counts, iou, own_scores, self.hyper.alignment_power, values.shape[1])
            targets = torch.zeros_like(scores).scatter_reduce_(1, slots, weights.flatten(1), "amax")
            total = weights.sum().clamp(min=len(values) / 2)
        # IoU has no gradient for a box that is inside out; this term turns it back.
        inside_out = (boxes[..., :2] - boxes[..., 2:]).relu().sum(-1) / self.head.strides[0]
        box_loss = 4 * self.hyper.box_gain * ((1 - ciou + inside_out) * weights).sum()
        return torch.stack((box_loss, self.hyper.class_gain * cross_entropy(scores, targets).sum())) / total

    def _yolov5(
        self,
        values: Tensor,
        places: Tensor,
        counts: Tensor,
        boxes: Tensor,
        truths: Tensor,
        class_ids: Tensor,
        chosen: Tensor,
    ) -> Tensor:
        """The papers' loss: each part is a mean on each level, summed over levels."""
        iou, ciou = complete_iou(boxes, truths)
        classes = values.shape[2] - 5
        one_hot = torch.zeros_like(chosen[..., 5:]).scatter_(3, class_ids[..., None].expand(*places.shape, 1), 1.0)
        if self.hyper.assignment == "simota":
            with torch.no_grad():
                class_costs = cross_entropy(self.head.scores(chosen).sqrt(), one_hot).sum(-1)
                counts = simota(places, counts, iou, class_costs, values.shape[1])
        on_same_level = self._levels @ (counts.sum((0, 1)).float() @ self._levels)
        shares = counts / on_same_level.clamp(min=1)
        box_loss = 0.05 * self.hyper.box_gain * ((1 - ciou) * shares).sum()
        by_class = F.binary_cross_entropy_with_logits(chosen[..., 5:], one_hot, reduction="none").mean(-1)
        class_loss = 0.5 * classes / 80 * self.hyper.class_gain * (classes > 1) * (by_class * shares).sum()
        fits = (ciou.detach().clamp(min=0) * counts).flatten(1)
        targets = torch.zeros_like(values[..., 4]).scatter_reduce_(1, places.flatten(1), fits, "amax")
        by_place = F.binary_cross_entropy_with_logits(values[..., 4], targets, reduction="none").mean(0)
        objectness_loss = self.hyper.objectness_gain * (by_place * self._objectness_weights).sum()
        return torch.stack((box_loss, objectness_loss + class_loss)) * (3 / len(self.head.strides) * len(values))

    def from_teacher(self, values: Tensor, taught: Tensor) -> Tensor:
        """Every place learns the teacher's scores, and its box as far as the teacher believes in it."""
        geometry = self.candidates.geometry
        targets = self.head.scores(taught)
        belief = targets.amax(-1)
        _, ciou = complete_iou(self.head.boxes(values, geometry), self.head.boxes(taught, geometry))
        divergence = cross_entropy(self.head.scores(values), targets) - cross_entropy(targets, targets)
        parts = torch.stack((4 * ((1 - ciou) * belief).sum(), divergence.sum()))
        return self.hyper.distillation_gain * parts / belief.sum().clamp(min=len(values) / 2)
