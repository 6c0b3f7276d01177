from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.training.augmentation.paint import Painter, blur, clahe
from edgeinspect.training.augmentation.plan import Planner
from edgeinspect.training.sampling import epoch_order, shares_by_rarity
from edgeinspect.training.settings import Hyperparameters

TRUE_COLOURS = {"hue": 0, "saturation": 0, "brightness": 0, "contrast": 0, "gamma": 0}
NOTHING = Hyperparameters(mosaic=0, mixup=0, scale=0, stretch=0, shift=0, flip_left_right=0, **TRUE_COLOURS)


def painted(pictures, labels, window, hyper, seed=0, batch=16):
    random = np.random.default_rng(seed)
    size = pictures.shape[3], pictures.shape[2]
    contents = np.array([(0, 0, *size)] * (len(pictures) - 1) + [(0, 0, 0, 0)], "f")
    planner = Planner(labels, contents, size, window, pictures.shape[1])
    leads = np.arange(batch)[None] % (len(pictures) - 1)
    plan = planner.plan(leads, random.integers(len(pictures) - 1, size=(1, batch, 3)), hyper, random)
    *painting, moved = (torch.from_numpy(array[0]) for array in plan)
    return Painter(pictures, window, hyper)(*painting), moved


def white_boxes(size, seed):
    """Grey pictures with one box each, white in the channel of its class."""
    random = np.random.default_rng(seed)
    pictures, labels = torch.full((7, 3, size[1], size[0]), PAD_GREY, dtype=torch.uint8), np.zeros((7, 2, 5), "f")
    for number in range(6):
        left, top = random.integers(0, np.array(size) - 30)
        right, bottom = np.add((left, top), random.integers(12, 30, 2))
        pictures[number, number % 3, top:bottom, left:right] = 255
        labels[number, 0] = left, top, right, bottom, number % 3
    return pictures, labels


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("size", "window"), [((96, 64), (96, 64)), ((200, 150), (64, 64))])
def test_labels_stay_on_their_defects(size, window, seed):
    hyper = Hyperparameters(mixup=0.3, copy_paste=0.5, flip_up_down=0.5, quarter_turn=0.5, **TRUE_COLOURS)
    images, labels = painted(*white_boxes(size, seed), window, hyper, seed)
    assert (labels[..., 2] > 0).sum() >= 6
    unlabelled = images > 0.55
    for image, left_over, rows in zip(images, unlabelled, labels, strict=True):
        for left, top, right, bottom, channel in rows[rows[:, 2] > 0].round().int().tolist():
            assert (image[channel, top + 1 : bottom - 1, left + 1 : right - 1] > 0.55).all()
            left_over[channel, max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
    # Only the slivers that are too small to keep as labels may remain.
    assert unlabelled.sum() < 0.05 * (images > 0.55).sum()


def test_a_copied_defect_lands_where_its_label_says():
    hyper = NOTHING.changed(copy_paste=1, quarter_turn=0.5, scale=0.3)
    pictures, labels = white_boxes((128, 96), 0)
    pictures[1:], labels[1:] = PAD_GREY, 0
    images, moved = painted(pictures, labels, (128, 96), hyper, batch=6)
    for image, rows in zip(images[1:], moved[1:], strict=True):
        ys, xs = (image[0] > 0.72).numpy().nonzero()
        assert rows[0].tolist() == pytest.approx([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1, 0], abs=1.1)


def test_without_augmentation_a_sample_is_what_the_runtime_sees():
    pictures = torch.randint(256, (3, 3, 64, 96), dtype=torch.uint8)
    labels = np.array([[[5, 6, 30, 40, 1]], [[0] * 5], [[0] * 5]], "f")
    images, moved = painted(pictures, labels, (96, 64), NOTHING, batch=2)
    torch.testing.assert_close(images, pictures[:2] / 255, atol=1e-4, rtol=0)
    torch.testing.assert_close(moved, torch.tensor(labels[:2]))


def test_hue_and_saturation_leave_grey_alone():
    pictures, labels = white_boxes((64, 64), 0)
    images, _ = painted(pictures[:, :1].repeat(1, 3, 1, 1), labels, (64, 64), NOTHING.changed(hue=0.4, saturation=0.9))
    assert (images.amax(1) - images.amin(1)).max() < 1e-5


def test_clahe_and_blur_match_opencv():
    grey = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (768, 1024), np.uint8), (0, 0), 1)
    x = torch.tensor(grey)[None, None] / 255
    assert np.abs(clahe(x)[0, 0].numpy() * 255 - cv2.createCLAHE(4, (8, 8)).apply(grey)).mean() < 3
    expected = cv2.GaussianBlur(x[0, 0].numpy(), (7, 7), 1.2, borderType=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(blur(x, torch.full((1, 1, 1, 1), 1.2))[0, 0], expected, atol=1e-5)


def test_an_epoch_shows_rare_defects_more_often_and_balanced_data_once():
    def counts(good, bad):
        images = [SimpleNamespace(class_ids=np.zeros(boxes, int)) for boxes in [0] * good + [2] * bad]
        order = epoch_order(shares_by_rarity(images), good + bad, np.random.default_rng(0))
        return np.bincount(order, minlength=good + bad)

    assert (counts(20, 20) == 1).all()
    assert set(counts(81, 9)[81:]) <= {2, 3}
    assert set(counts(81, 9)[:81]) == {0, 1}
