"""Measures training speed in images a second, beside Ultralytics' YOLO11n on the same pictures, size and batch.

    python -m benchmarks.training_speed [ARCHITECTURE...] [--data DIR] [--size 224] [--batch 16]

Both sides have their pictures cached, mosaic on, and validation and the first epoch left out. The peer has a loader
process for each core on a GPU, and mixed precision there alone, since on a CPU it is slower.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import torch

from benchmarks.harness import ROOT, arguments, peer_command
from edgeinspect.evaluation.datasets import YoloWriter, load_dataset
from edgeinspect.evaluation.rendered_dataset import write_rendered_dataset
from edgeinspect.inference.backends import usable_cores
from edgeinspect.training.history import Epoch
from edgeinspect.training.networks.network import Network, count_gflops, count_parameters
from edgeinspect.training.settings import Settings
from edgeinspect.training.trainer import Hooks, train


class Timed(Exception):
    """Ends a long schedule before its first validation."""


def our_rate(settings: Settings, epochs: int) -> float:
    ends: list[Epoch] = []

    def on_epoch(epoch: Epoch) -> None:
        ends.append(epoch)
        if len(ends) == epochs:
            raise Timed

    try:
        train(settings, hooks=Hooks(on_epoch=on_epoch))
    except Timed:
        return (ends[-1].images - ends[0].images) / (ends[-1].seconds - ends[0].seconds)
    raise AssertionError("The schedule ended before the timing did.")


def peer_rate(python: Path, folder: Path, size: int, batch: int, epochs: int) -> float:
    on_gpu = torch.cuda.is_available()
    options = {"data": str(folder / "data" / "data.yaml"), "imgsz": size, "batch": batch, "epochs": epochs}
    options |= {"device": 0 if on_gpu else "cpu", "amp": on_gpu, "workers": usable_cores(), "project": str(folder)}
    command = peer_command(python, "-m", "benchmarks.peers.training", json.dumps(options))
    environment = {**os.environ, "OMP_NUM_THREADS": str(usable_cores())}
    finished = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return float(finished.stdout.split()[-1])


def write_data(source: Path | None, count: int, size: int, folder: Path) -> None:
    """Writes the pictures in the YOLO layout, which both sides read."""
    if source is None:
        list(write_rendered_dataset("cylinder", folder, count, size=(size, size)))
        return
    dataset = load_dataset(source)
    writer = YoloWriter(folder, dataset.classes)
    for split, most in (("train", count), ("val", 16)):
        for image in dataset.splits[split][:most]:
            writer.add(image.path.stem, image.path, image.xyxy, image.class_ids, split)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("architectures", nargs="*", default=["ghost", "fast-m", "fast"])
    parser.add_argument("--data", type=Path, help="default: rendered cylinders")
    parser.add_argument("--count", type=int, default=1440 if torch.cuda.is_available() else 80)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=3)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(asked.data, asked.count, asked.size, folder / "data")
        peer = peer_rate(asked.peer_python, folder, asked.size, asked.batch, asked.epochs)
        print(f"{'YOLO11n, Ultralytics':<44}{peer:9.1f} images/s", flush=True)
        common = {"data": folder / "data", "size": (asked.size, asked.size), "batch": asked.batch, "grey": False}
        for architecture in asked.architectures:
            network = Network(architecture, ["defect"])
            label = f"{architecture} ({count_parameters(network) / 1e6:.1f} M, {count_gflops(network):.1f} GFLOPs)"
            settings = Settings(output=folder / architecture, architecture=architecture, epochs=1000, **common)
            rate = our_rate(settings, asked.epochs)
            print(f"{label:<44}{rate:9.1f} images/s  {rate / peer:.2f} times the peer", flush=True)


if __name__ == "__main__":
    main()
