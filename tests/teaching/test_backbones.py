"""The graphs that we write give the features that timm 1.0's own networks give for the same pixels."""

import numpy as np
import pytest

from edgeinspect.building.graphs import cpu_session
from edgeinspect.teaching.backbones import weights
from edgeinspect.teaching.dinov2 import add_dinov2
from edgeinspect.teaching.focus import Focus
from edgeinspect.teaching.graph import GraphWriter
from edgeinspect.teaching.mobilenet import add_mobilenet

pytestmark = pytest.mark.usefixtures("backbones")


def for_noise(graph, tensor):
    pixels = np.random.RandomState(0).randint(0, 256, (1, 3, graph.height, graph.width)).astype(np.uint8)
    return cpu_session(graph.model({"out": tensor})).run(None, {"images": pixels})[0]


def test_dinov2_sees_each_tile_as_a_picture_of_its_own():
    graph = GraphWriter(3, (2 * 518, 518))
    every_cell = graph.add("Identity", Focus((37, 74), (1, 2)).tile_cells[:, ::-1].tolist())
    (features,) = add_dinov2(graph, weights("dinov2_small"), 14, (1, 2), every_cell, [2])
    cells = for_noise(graph, features).reshape(2, 37, 37, -1)[:, ::-1, ::-1]
    expected = [-1.134, -0.741, 0.481, -0.840, 1.806, -0.331, -1.562, -0.055]
    assert cells[1, 5, 9, :8] == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("tiles", [(1, 1), (2, 3)])
def test_teaching_and_the_model_choose_the_same_least_familiar_cells(tiles):
    focus, graph = Focus((8, 12), tiles), GraphWriter(3, (1, 1))
    distances = np.random.default_rng(0).random((1, 96), np.float32)
    distances[0, 40] = 9
    in_graph = graph.add("Cast", focus.add_to(graph, graph.add("Identity", distances[..., None])), to=1)
    (chosen,) = focus.chosen(distances)
    assert np.array_equal(for_noise(graph, in_graph), chosen)
    assert {28, 39, 40, 41, 52} <= set(chosen.ravel()) and chosen.size == pytest.approx(64, abs=2)


def test_mobilenet_with_grey_around_the_picture():
    graph = GraphWriter(3, (128, 96))
    planes = for_noise(graph, add_mobilenet(graph, weights("mobilenet_v3"))["4.1"])
    expected = [-2.159, 3.079, 3.943, -0.872, 3.730, 2.526, -2.703, 4.304]
    assert planes[0, :8, 0, 3] == pytest.approx(expected, abs=0.003)
