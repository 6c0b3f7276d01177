"""Compares the three papers' networks and their baseline at half width, trained alike on NEU-DET.

A network whose folder under --runs already holds a model is not trained again. Latency is from a 200x200 grey picture
to boxes, with the networks taking turns.
"""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, arguments, print_table, take_turns, timed
from edgeinspect import Detector
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.evaluation.runs import read_pictures, run_detector
from edgeinspect.training.checkpoints import load_checkpoint
from edgeinspect.training.networks.network import count_gflops, count_parameters

NETWORKS = ("yolov5s-n", "gldd-n", "bamboo-n", "lfpd-n")


def trained(name: str, data: Path, folder: Path, epochs: int) -> Path:
    if not (folder / "model.onnx").exists():
        options = [name, f"--data={data}", f"--epochs={epochs}", f"--output={folder}"]
        subprocess.run([sys.executable, "-m", "edgeinspect", "train", *options], check=True)
    return folder / "model.onnx"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=Path, default=ROOT / "runs/papers")
    parser.add_argument("--epochs", type=int, default=15)
    args = parser.parse_args()
    data = args.shared / "data/neu-det"
    models = {name: trained(name, data, args.runs / name, args.epochs) for name in NETWORKS}
    dataset = load_dataset(data)
    images = dataset.select("val")
    pictures = list(read_pictures(images))
    rows = []
    with ExitStack() as stack:
        detectors = {name: stack.enter_context(Detector(model)) for name, model in models.items()}
        contestants = {name: timed(partial(one.detect_many, pictures[:1])) for name, one in detectors.items()}
        times = take_turns(contestants, rounds=20, calls=25)
        for name, detector in detectors.items():
            network = load_checkpoint(models[name].parent).network
            scores = run_detector(detector, pictures).scores(images, dataset.classes)
            sizes = f"{count_parameters(network):,}", count_gflops(network, *detector.input_size)
            megabytes, ms = models[name].stat().st_size / 1e6, np.median(times[name]["total"])
            rows.append((name, scores.map50, scores.map50_95, *sizes, megabytes, ms))
        title = f"{len(images)} val pictures, {detector.backend} {detector.precision}"
    print_table(title, ("", "mAP50", "mAP50-95", "parameters", "GFLOPs", "MB", "median ms"), rows)


if __name__ == "__main__":
    main()
