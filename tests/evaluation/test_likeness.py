import cv2
import numpy as np

from edgeinspect.evaluation.datasets import load_dataset, part_groups
from edgeinspect.evaluation.datasets.likeness import part_numbers


def write_shots(folder, parts, shots, first=0):
    """Washers of one design, each with its own grain. Shots differ in exposure, place and noise."""
    folder.mkdir(parents=True, exist_ok=True)
    random, truth = np.random.default_rng(first), {}
    for part in range(first, first + parts):
        surface = 1 + cv2.GaussianBlur(random.normal(0, 0.3, (180, 180)), (0, 0), 1)
        cv2.circle(surface, (90, 90), 20, 0.3, -1)
        for _ in range(shots):
            left, top = random.integers(0, 16, 2)
            pixels = surface[top : top + 160, left : left + 160] * random.uniform(60, 150)
            path = folder / f"{random.integers(10**9)}.jpg"
            cv2.imwrite(str(path), (pixels + random.normal(0, 1, pixels.shape)).clip(0, 255).astype(np.uint8))
            truth[path] = part
    return truth


def test_shots_of_one_part_are_found_and_parts_of_one_design_are_not_joined(tmp_path):
    truth = write_shots(tmp_path, 8, 3) | write_shots(tmp_path, 6, 1, first=8)
    paths = sorted(truth)
    found, parts = part_numbers(paths), np.array([truth[path] for path in paths])
    assert ((found[:, None] == found) == (parts[:, None] == parts)).all()


def test_blank_and_unreadable_pictures_are_parts_of_their_own(tmp_path):
    for level in range(4):
        cv2.imwrite(str(tmp_path / f"{level}.png"), np.full((20 + level, 9), 50 * level, np.uint8))
    (tmp_path / "broken.png").write_bytes(b"no picture")
    assert part_numbers(sorted(tmp_path.iterdir())).tolist() == [0, 1, 2, 3, 4]


def test_a_split_keeps_the_shots_of_a_part_together(tmp_path):
    truth = write_shots(tmp_path / "good", 10, 3) | write_shots(tmp_path / "bad", 5, 3, first=10)
    dataset = load_dataset(tmp_path).with_unboxed()
    train, val = ({truth[image.path] for image in dataset.splits[split]} for split in ("train", "val"))
    assert train and val and not train & val
    assert len(part_groups(dataset.images)) == 15
