"""Writes the backbones, the scorer and the threshold as one ONNX model."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from edgeinspect.core.manifest import MANIFEST_KEY, Level, Manifest, ModelInput
from edgeinspect.teaching.features import LARGE, SMALL, STRIDE, InputPlan
from edgeinspect.teaching.graph import GraphWriter
from edgeinspect.teaching.scorer import Scorer
from edgeinspect.teaching.straightening import MAP_STRIDE

THRESHOLD = 0.5
"""Every taught model's scores are scaled so that this is its threshold."""
SPREADS_A_LOGIT = 4.0
_OUTPUT = "defects"


def taught_model(
    scorer: Scorer, plan: InputPlan, threshold: float, classes: Sequence[str], data: str
) -> tuple[onnx.ModelProto, Manifest]:
    """`threshold` is in the scorer's spreads, and `data` describes the pictures."""
    graph = GraphWriter(plan.channels, plan.size)
    backbones = (SMALL, LARGE)[: len(scorer.memories)]
    if straightening := plan.straightening:
        lie = straightening.add_lie(graph)
        graph.look_at(straightening.add_view(graph, lie, graph.pixels, plan.view_size), plan.view_size)
        cells = straightening.add_turned_back(graph, lie, scorer.add_to(graph, plan))
    else:
        cells = scorer.add_to(graph, plan)
    logits = graph.add("Mul", graph.add("Sub", cells, threshold), 1 / SPREADS_A_LOGIT)
    return graph.model({_OUTPUT: logits, **graph.witnesses}), Manifest(
        architecture="taught on " + " and ".join(backbones),
        classes=tuple(classes),
        input=ModelInput(width=plan.size[0], height=plan.size[1], channels=plan.channels),
        head="map",
        levels=(Level(output=_OUTPUT, stride=MAP_STRIDE if straightening else STRIDE),),
        min_scores=dict.fromkeys(classes, THRESHOLD),
        outline_depth=max(threshold / 2, 0) / SPREADS_A_LOGIT,
        trained_on=data,
        int8_convolutions=False,
    )


def save_model(model: onnx.ModelProto, manifest: Manifest, path: Path) -> None:
    onnx.helper.set_model_props(model, {MANIFEST_KEY: manifest.model_dump_json()})
    path.write_bytes(model.SerializeToString())
