"""anomalib's PatchCore with its defaults, exported to ONNX and run on OpenVINO at the precision that it chooses."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.peers.worker import serve

_loaded = {}


def teach(good: str) -> None:
    from anomalib.data import Folder
    from anomalib.engine import Engine
    from anomalib.models import Patchcore

    # With no bad part there is nothing to validate on, and so no threshold.
    data = Folder("job", good, test_split_mode="none", val_split_mode="same_as_test", num_workers=0)
    _loaded["folder"] = folder = tempfile.TemporaryDirectory()
    _loaded["model"] = Patchcore(post_processor=False, evaluator=False, visualizer=False)
    _loaded["engine"] = Engine(default_root_dir=folder.name, limit_val_batches=0, enable_progress_bar=False)
    data.setup = lambda stage=None: None
    data._setup()
    _loaded["engine"].fit(_loaded["model"], train_dataloaders=data.train_dataloader())


def export() -> None:
    import openvino

    path = _loaded["model"].to_onnx(Path(_loaded["folder"].name), input_size=(256, 256))
    graph = openvino.Core().read_model(path)
    graph.reshape([1, 3, 256, 256])
    _loaded["network"] = openvino.compile_model(graph, "CPU", {"PERFORMANCE_HINT": "LATENCY"})


def load(picture: str) -> None:
    _loaded["picture"] = cv2.imread(picture)


def inspect() -> dict[str, float]:
    shrunk = cv2.resize(_loaded["picture"], (256, 256), interpolation=cv2.INTER_AREA)
    planes = shrunk[None, ..., ::-1].transpose(0, 3, 1, 2) / np.float32(255)
    return {"score": _loaded["network"](planes)["pred_score"].item()}


serve(teach, export, load, inspect)
