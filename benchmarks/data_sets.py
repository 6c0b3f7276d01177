"""Times reading, auditing and scoring a data set at growing sizes. The cost per image should stay flat."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import arguments, print_table
from edgeinspect.core.detections import Detections
from edgeinspect.evaluation.datasets import YoloWriter, load_dataset
from edgeinspect.evaluation.metrics import score

CLASSES = ("dent", "gouge", "rust")
BOXES = np.float32([[2, 2, 12, 12], [10, 14, 30, 28], [16, 2, 30, 10]])
DETECTIONS_AN_IMAGE = 30


def measure(folder: Path, count: int) -> tuple[int, float, float, float]:
    random = np.random.default_rng(0)
    writer = YoloWriter(folder, CLASSES)
    for number in range(count):
        writer.add(f"part{number}", random.integers(0, 256, (32, 32), np.uint8), BOXES, np.arange(3))
    near = np.arange(DETECTIONS_AN_IMAGE) % 3
    xyxy = BOXES[near] + random.normal(0, 2, (DETECTIONS_AN_IMAGE, 4)).astype(np.float32)
    found = Detections(xyxy, np.linspace(0.9, 0.01, DETECTIONS_AN_IMAGE), near, CLASSES)

    started = time.perf_counter()
    dataset = load_dataset(folder)
    read = time.perf_counter()
    dataset.report()
    audited = time.perf_counter()
    score([found] * count, dataset.images, CLASSES)
    return count, read - started, audited - read, time.perf_counter() - audited


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 20_000])
    rows = []
    for count in parser.parse_args().images:
        with TemporaryDirectory() as folder:
            rows.append(measure(Path(folder), count))
    print_table("YOLO labels, three boxes an image", ("images", "read s", "split and audit s", "score s"), rows)


if __name__ == "__main__":
    main()
