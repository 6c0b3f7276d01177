from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from edgeinspect.building.engine_builder import EngineBuilder
from edgeinspect.building.graphs import Graph, cpu_session
from edgeinspect.building.int8 import STYLES
from edgeinspect.core.manifest import ModelInput
from edgeinspect.inference.model_file import open_model
from edgeinspect.training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from edgeinspect.training.compression.quantisation import input_ranges, simulated, tuned_for_int8
from edgeinspect.training.export import export
from edgeinspect.training.networks.network import Network
from tests.tiny_models import RED, part

INPUTS = [part((8 + n, 8, 30, 30 + n, RED), size=(64, 64), seed=n).transpose(2, 0, 1)[None].copy() for n in range(4)]


@pytest.mark.parametrize("architecture", ["gldd-n", "bamboo-n", "lfpd-n"])
def test_the_simulation_keeps_a_networks_function_and_its_checkpoint_plain(architecture, tmp_path):
    torch.manual_seed(0)
    network, pictures = Network(architecture, ["a"]), torch.from_numpy(np.concatenate(INPUTS)) / 255
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.uniform_(norm.running_mean, -0.1, 0.1)
            nn.init.uniform_(norm.weight, 1.5, 2)
    checkpoint = Checkpoint(network.eval(), ModelInput(width=64, height=64, channels=3))
    rounding = simulated(network, input_ranges(checkpoint, INPUTS), STYLES["openvino"])
    save_checkpoint(replace(checkpoint, network=rounding), tmp_path / "qat.pt")
    plain, reloaded = network(pictures)[0], load_checkpoint(tmp_path / "qat.pt").network(pictures)[0]
    spread = plain.std((0, 2, 3)).mean()
    assert (reloaded - plain).abs().mean() < 0.01 * spread
    assert 1e-3 * spread < (rounding.train()(pictures)[0] - plain).abs().mean() < 0.3 * spread


@pytest.mark.parametrize("backend", ["onnxruntime", "tensorrt"])
def test_the_engine_gets_the_grids_that_were_trained_on_whatever_it_is_calibrated_with(
    backend, trained, tuner, tmp_path
):
    original = load_checkpoint(trained)
    tuned = tuned_for_int8(original, INPUTS, STYLES[backend], tuner, 0.25)
    assert tuned.figures["map50"] > 0.9
    assert not torch.allclose(*(c.network.get_parameter("layers.1.norm.bias") for c in (original, tuned)))
    save_checkpoint(tuned, tmp_path / "qat.pt")
    export(load_checkpoint(tmp_path / "qat.pt"), tmp_path / "qat.onnx")
    builder = EngineBuilder(open_model(tmp_path / "qat.onnx"), [np.zeros_like(INPUTS[0])])
    engine = builder.quantised(backend, ())

    graph, rounding = Graph(engine), simulated(tuned.network, tuned.int8_ranges, STYLES[backend])
    engine_steps = {float(graph.array(graph.producer[n.input[0]].input[1])) for n in graph.nodes if n.op_type == "Conv"}
    trained_steps = {np.float32(conv.step) for conv in rounding.modules() if hasattr(conv, "step")}
    assert sorted(engine_steps) == pytest.approx(sorted(trained_steps), rel=1e-5)

    first = next(node for node in Graph(builder.graph).nodes if node.op_type == "Conv")
    kernel = Graph(builder.graph).array(first.input[1])
    in_steps = kernel / graph.array(f"{first.output[0]}/weights/scale")[:, None, None, None]
    assert np.abs(in_steps - in_steps.round()).max() < 0.2

    (found, *_), wanted = cpu_session(engine).run(None, {"images": INPUTS[0]}), rounding(torch.tensor(INPUTS[0]) / 255)
    assert np.abs(found - wanted[0].detach().numpy()).mean() < 0.05 * found.std()
