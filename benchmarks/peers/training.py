"""Runs the peer's half of `training_speed` in the peer's environment, and prints its images a second."""

import json
import sys
import time
from typing import Any

import torch
from ultralytics import YOLO


class Timed(Exception):
    """Ends training before the peer's final validation, which is not being measured."""


def main(options: dict[str, Any]) -> None:
    model = YOLO("yolo11n.yaml")
    epochs, epoch_ends = options.pop("epochs"), []

    def on_epoch_end(trainer: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        epoch_ends.append(time.perf_counter())
        if len(epoch_ends) == epochs:
            # The first epoch holds start-up, for both sides.
            print(len(trainer.train_loader.dataset) * (epochs - 1) / (epoch_ends[-1] - epoch_ends[0]), flush=True)
            raise Timed

    model.add_callback("on_train_epoch_end", on_epoch_end)
    try:
        model.train(epochs=100, cache="ram", val=False, plots=False, save=False, pretrained=False, **options)
    except Timed:
        return


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
