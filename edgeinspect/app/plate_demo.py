"""Makes the files of the demonstration that locates, counts, measures and reads."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgeinspect.core.manifest import MANIFEST_KEY, Level, Manifest, ModelInput
from edgeinspect.packaged import packaged_config
from edgeinspect.sources.rendered.plate import Flaw, render_plate
from edgeinspect.system.yaml_files import read_yaml

_FLAWS: dict[int, Flaw] = {1: "wide bore", 5: "missing rivet", 6: "wrong code"}
_INPUT = ModelInput(width=320, height=256, channels=3)
_STRIDE = 2


def plate_picture(number: int) -> np.ndarray:
    """Three of every nine plates are bad, each in its own way."""
    return render_plate(number + 1, _FLAWS.get(number % 9))


def plate_recipe(folder: Path) -> dict[str, Any]:
    """Writes the master picture and the model into `folder`, and returns the recipe's keys."""
    keys = read_yaml(packaged_config("plate"))
    keys["model"], keys["locate"]["picture"] = folder / keys["model"], folder / keys["locate"]["picture"]
    cv2.imwrite(str(keys["locate"]["picture"]), render_plate(None))
    _write_rivet_model(keys["model"])
    return keys


def _write_rivet_model(path: Path) -> None:
    """The model is one convolution, set by hand and not trained: a rivet is where red far exceeds blue."""
    from onnx import TensorProto, helper, numpy_helper  # The other demos start sooner without it.

    weights = np.zeros((1, 3, _STRIDE, _STRIDE), np.float32)
    weights[0, 0], weights[0, 2] = 0.025, -0.025
    nodes = [
        helper.make_node("Cast", ["images"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("Conv", ["pixels", "weights", "bias"], ["map"], strides=[_STRIDE] * 2),
    ]
    height, width = _INPUT.height, _INPUT.width
    graph = helper.make_graph(
        nodes,
        "rivets",
        [helper.make_tensor_value_info("images", TensorProto.UINT8, (1, 3, height, width))],
        [helper.make_tensor_value_info("map", TensorProto.FLOAT, (1, 1, height // _STRIDE, width // _STRIDE))],
        [numpy_helper.from_array(weights, "weights"), numpy_helper.from_array(np.array([-7], np.float32), "bias")],
    )
    manifest = Manifest(
        architecture="colour filter",
        classes=("rivet",),
        input=_INPUT,
        head="map",
        levels=(Level(output="map", stride=_STRIDE),),
        outlines=False,
        demonstration=True,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {MANIFEST_KEY: manifest.model_dump_json()})
    path.write_bytes(model.SerializeToString())
