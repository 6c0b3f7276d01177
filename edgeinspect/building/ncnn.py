"""Converts an ONNX model to ncnn's two files, with the pnnx program."""

import subprocess
import sys
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import ModelProto, TensorProto

from edgeinspect.building.engine_builder import Candidate, EngineBuilder
from edgeinspect.building.graphs import Graph, pixel_tensors
from edgeinspect.core.errors import ModelError
from edgeinspect.inference.backends.ncnn import GRAPH_FILE, WEIGHTS_FILE

TIME_LIMIT_S = 600


def engine_files(builder: EngineBuilder, candidate: Candidate) -> dict[str, bytes]:
    return convert(builder.graph)


def convert(model: ModelProto) -> dict[str, bytes]:
    """Returns ncnn's files for a simplified model, by name."""
    # The package itself is never imported. Its wheel asks for torch, which the program does not need.
    package = find_spec("pnnx")
    if package is None or package.origin is None:
        raise ModelError("ncnn's converter is missing. Run: pip install --no-deps pnnx")
    with TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(_with_float_input(_with_global_pooling(model)), folder / "model.onnx")
        _run("pnnx could not convert it", [Path(package.origin).with_name("pnnx"), "model.onnx", "fp16=0"], folder)
        return {file: (folder / file).read_bytes() for file in (GRAPH_FILE, WEIGHTS_FILE)}


def try_in_subprocess(engine: Path) -> None:
    """Runs an engine once in a subprocess, because ncnn crashes on a wrongly converted network."""
    script = """if True:
        import sys, edgeinspect
        try: edgeinspect.Detector(sys.argv[1], threads=1)
        except edgeinspect.EdgeInspectError as error: sys.exit(str(error.__cause__ or error))"""
    _run("ncnn could not run it", [sys.executable, "-c", script, engine], None)


def _run(failure: str, command: list[str | Path], folder: Path | None) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=TIME_LIMIT_S)
    if done.returncode:
        last_line = done.stderr.strip().splitlines()[-1:] if done.returncode > 0 else []
        raise ModelError(f"{failure}: {''.join(last_line) or 'it crashed'}")


def _with_global_pooling(model: ModelProto) -> ModelProto:
    """Returns a copy in which a maximum over both axes, as in CBAM, is global pooling. pnnx knows no other form."""
    model = deepcopy(model)
    graph = Graph(model)
    for node in graph.nodes:
        if node.op_type == "ReduceMax" and graph.shape(node.output[0]) == (*graph.shape(node.input[0])[:2], 1, 1):
            node.CopyFrom(onnx.helper.make_node("GlobalMaxPool", node.input[:1], node.output))
    return model


def _with_float_input(model: ModelProto) -> ModelProto:
    """Changes `model` to take floats from 0 to 1, because ncnn has no 8-bit tensors."""
    graph = Graph(model)
    if graph.element_type(graph.input.name) != TensorProto.UINT8:
        return model
    whites = pixel_tensors(graph)
    nodes = []
    for node in graph.nodes:
        name = node.output[0]
        if name not in whites:
            nodes.append(node)
        elif np.isclose(whites[name], 1):
            for reader in graph.consumers[name]:
                reader.input[:] = [graph.input.name if given == name else given for given in reader.input]
        else:
            white = graph.add_constant(f"{name}/white", np.array(whites[name], np.float32))
            nodes.append(onnx.helper.make_node("Mul", [graph.input.name, white], [name]))
    graph.input.type.tensor_type.elem_type = TensorProto.FLOAT
    graph.rewrite(nodes)
    return model
