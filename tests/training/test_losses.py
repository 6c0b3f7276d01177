import numpy as np
import pytest
import torch

from edgeinspect.core.errors import ConfigError
from edgeinspect.training.anchors import fit_anchors
from edgeinspect.training.assignment import Candidates, simota
from edgeinspect.training.losses import DetectionLoss, complete_iou
from edgeinspect.training.networks.heads import DEFAULT_ANCHORS, AnchorHead, DistanceHead
from edgeinspect.training.settings import Hyperparameters

CPU = torch.device("cpu")
ASSIGNMENTS = [(DistanceHead, "aligned"), (AnchorHead, "aligned"), (AnchorHead, "ratio"), (AnchorHead, "simota")]


def loss_of(kind, assignment):
    return DetectionLoss(kind([8] * 3, [8, 16, 32], 2), 96, 64, Hyperparameters(assignment=assignment), CPU)


def first_values(loss):
    head = loss.head
    maps = [torch.zeros(1, 8, 64 // stride, 96 // stride) for stride in head.strides]
    return head.by_place(head(maps)).detach().requires_grad_()


def test_ciou_of_known_boxes():
    iou, ciou = complete_iou(
        torch.tensor([[0.0, 0, 2, 2], [0, 0, 4, 2]]), torch.tensor([[1.0, 1, 3, 3], [1, -1, 3, 3]])
    )
    shape = 4 / np.pi**2 * (np.arctan(2) - np.arctan(0.5)) ** 2
    assert iou.tolist() == pytest.approx([1 / 7, 1 / 3])
    assert ciou.tolist() == pytest.approx([1 / 7 - 2 / 18, 1 / 3 - shape**2 / (2 / 3 + shape)], abs=1e-5)


def test_a_label_trains_its_cell_and_two_neighbours_on_each_anchor_that_fits():
    candidates = Candidates(AnchorHead([8] * 3, [8, 16, 32], 1), 96, 64, 4.0, CPU)
    places, counts = candidates(torch.tensor([22.0, 19, 30, 27]).view(1, 1, 1, 4))
    chosen = {tuple(row) for row in candidates.geometry[places[counts]].int().tolist()}
    assert chosen == {(*cell, 8, *anchor) for cell in [(28, 20), (20, 20), (28, 28)] for anchor in [(10, 13), (16, 30)]}


def test_simota_takes_as_many_as_the_overlaps_sum_to_and_settles_contests():
    places = torch.arange(12).expand(1, 2, 12)
    ious = torch.zeros(1, 2, 12)
    ious[0, 0, :4] = torch.tensor([0.8, 0.7, 0.6, 0.5])
    ious[0, 1, 1] = 0.9
    chosen = simota(places, torch.ones(1, 2, 12, dtype=torch.bool), ious, torch.zeros(1, 2, 12), 12)
    assert chosen[0].nonzero().tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(("kind", "assignment"), ASSIGNMENTS)
@pytest.mark.parametrize("box", [(20, 10, 60, 50), (41, 33, 45, 37), (0, 28, 96, 34)], ids=["plain", "tiny", "thin"])
def test_descending_the_loss_finds_the_label(kind, assignment, box):
    loss = loss_of(kind, assignment)
    values, labels = first_values(loss), torch.tensor([[[*box, 1.0], [0] * 5]])
    optimiser = torch.optim.Adam([values], 0.15)
    for step in range(120):
        optimiser.param_groups[0]["lr"] = 0.2 * (1 - step / 120)
        optimiser.zero_grad()
        loss(values, labels).sum().backward()
        optimiser.step()
    place, class_id = divmod(int(loss.head.scores(values).argmax()), 2)
    found = loss.head.boxes(values[0], loss.candidates.geometry)[place]
    assert class_id == 1
    assert complete_iou(found, labels[0, 0, :4])[0] > 0.6


@pytest.mark.parametrize(("kind", "assignment"), ASSIGNMENTS)
def test_a_good_part_only_lowers_scores(kind, assignment):
    loss = loss_of(kind, assignment)
    values = first_values(loss)
    loss(values, torch.zeros(1, 3, 5)).sum().backward()
    assert (values.grad[..., :4] == 0).all()
    assert (values.grad[..., 4] > 0).all()


def test_distillation_is_least_where_the_student_agrees():
    loss = loss_of(DistanceHead, "aligned")
    taught = torch.rand_like(first_values(loss)) + 1
    assert loss.from_teacher(taught, taught).tolist() == pytest.approx([0, 0], abs=1e-4)
    assert (loss.from_teacher(taught + 1, taught) > 0.05).all()


def test_the_papers_assignments_need_anchors():
    with pytest.raises(ConfigError, match="needs anchors"):
        loss_of(DistanceHead, "simota")


def test_anchors_are_refitted_only_when_they_miss_labels():
    given, random = np.array(list(DEFAULT_ANCHORS.values()), float).reshape(-1, 2), np.random.default_rng(0)
    assert fit_anchors(given, random.uniform(20, 200, (200, 2)), 4, 0) is given
    thin = random.uniform((300, 3), (600, 8), (200, 2))
    fitted = fit_anchors(given, thin, 4, 0)
    assert (np.diff(fitted.prod(1)) >= 0).all()
    assert np.abs(np.log(thin[:, None] / fitted)).max(2).min(1).max() < np.log(1.5)
