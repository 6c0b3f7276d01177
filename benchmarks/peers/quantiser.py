"""Quantises an ONNX model with NNCF, for `benchmarks.quantisers`."""

import os

import numpy as np
import onnx

from benchmarks.peers.worker import serve

os.environ["NNCF_CI"] = "1"  # This turns NNCF's telemetry off.
import nncf


def quantise(model: str, inputs: str, output: str, preset: str) -> None:
    graph = onnx.load(model)
    samples = nncf.Dataset([{graph.graph.input[0].name: tensor} for tensor in np.load(inputs)])
    onnx.save(nncf.quantize(graph, samples, preset=nncf.QuantizationPreset(preset)), output)


serve(quantise)
