"""Compares the eight pruning methods on one checkpoint, each cut to half its parameters and fine-tuned alike.

    python -m benchmarks.pruning_methods CHECKPOINT --data DIR -o runs/pruning [--epochs 40] [--time 60]

On a GPU the methods train side by side, beside a control that is fine-tuned as long and not pruned. A method whose
checkpoint is in the folder is not trained again, so a folder made with --no-table on a GPU machine can be timed and
scored on another.
"""

import argparse
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import torch

from edgeinspect.building.timing import time_ms
from edgeinspect.evaluation.datasets import Dataset, load_dataset
from edgeinspect.training.checkpoints import load_checkpoint, save_checkpoint
from edgeinspect.training.compression.engines import EngineBench, engine_kind
from edgeinspect.training.compression.methods import METHODS
from edgeinspect.training.compression.stages import Parameters, pruned_in_stages
from edgeinspect.training.compression.tuning import Tuner
from edgeinspect.training.networks.network import count_gflops, count_parameters
from edgeinspect.training.settings import Settings

CONTROL = "not-pruned"


def train_one(name: str, source: Path, tuner: Tuner) -> None:
    path, original = tuner.settings.output / f"{name}.pt", load_checkpoint(source)
    if path.exists():
        return
    if name == CONTROL:
        result = tuner.tune(original, 1)
    else:
        half = count_parameters(original.network) / 2
        ((result, _),) = pruned_in_stages(original, METHODS[name], Parameters(), [half], tuner)
    save_checkpoint(result, path)
    print(name, json.dumps(result.figures), flush=True)


def print_table(paths: dict[str, Path], dataset: Dataset) -> None:
    checkpoints = [load_checkpoint(path) for path in paths.values()]
    in_float, in_int8 = (EngineBench(checkpoints[0], dataset, engine_kind(None, bits)) for bits in ("fp32", "int8"))
    with ExitStack() as stack:
        engines = [stack.enter_context(in_int8.engine(checkpoint, 1)) for checkpoint in checkpoints]
        times_ms = time_ms([engine.time_network_ms for engine in engines], seconds_each=1)
    print(f"| Method | Parameters | GFLOPs | ms, {in_int8.kind} | mAP50 | mAP50-95 |\n|---|---|---|---|---|---|")
    for name, checkpoint, ms in zip(paths, checkpoints, times_ms, strict=True):
        network, scores = checkpoint.network, in_float.scores(checkpoint)
        gflops = count_gflops(network, checkpoint.input.width, checkpoint.input.height)
        sizes = f"{count_parameters(network):,} | {gflops:.2f} | {ms:.2f}"
        print(f"| {name} | {sizes} | {scores.map50:.3f} | {scores.map50_95:.3f} |", flush=True)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", "-o", type=Path, default=Path("runs/pruning"))
    parser.add_argument("--epochs", type=int, default=40, help="for each method, its penalty phase included")
    parser.add_argument("--time", type=float, help="seconds for each method, if they run out before the epochs")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--set", action="append", default=[], help="change one of the checkpoint's hyperparameters")
    parser.add_argument("--no-table", action="store_true")
    options = parser.parse_args(words)
    logging.getLogger("edgeinspect").setLevel(logging.WARNING)

    settings = Settings(
        data=options.data,
        output=options.output,
        epochs=options.epochs,
        time_s=options.time,
        batch=options.batch,
        validations=1,  # So the last epoch is kept, and the pictures that score it chose nothing.
        teacher=options.checkpoint,
        hyperparameters=load_checkpoint(options.checkpoint).hyperparameters.with_options(options.set),
    )
    tuner, names = Tuner(settings, load_dataset(options.data)), [CONTROL, *METHODS]
    with ThreadPoolExecutor(len(names) if torch.cuda.is_available() else 1) as threads:
        list(threads.map(lambda name: train_one(name, options.checkpoint, tuner), names))
    if not options.no_table:
        paths = {"original": options.checkpoint, **{name: options.output / f"{name}.pt" for name in names}}
        print_table(paths, tuner.dataset)


if __name__ == "__main__":
    main()
