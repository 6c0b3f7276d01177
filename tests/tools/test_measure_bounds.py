"""The measures' kernels read raw memory, so here each frame lies against a page that cannot be touched."""

import multiprocessing

import numpy as np

from edgeinspect.core.findings import Pose
from edgeinspect.core.frames import Picture
from edgeinspect.core.verdicts import View
from edgeinspect.evaluation.bench_frames import as_sent
from tests.gauged_parts import disc, photograph, recipe_with
from tests.inference.test_letterbox_bounds import fenced


def measure_at_the_borders():
    random = np.random.default_rng(0)
    for name in ("Mono8", "Mono12", "BayerRG8", "BayerGB16", "BGR8", "RGBa8") * 12:
        width, height = (2 * random.integers(4, 40, 2)).tolist()
        grey = photograph(disc(complex(width, height) / 2, min(width, height) - 1), (width, height))
        sent = as_sent(np.dstack([grey] * 3), name)
        pixels = fenced(sent.pixels, at_end=random.random() < 0.5)[:: random.choice([1, -1])]
        view = View("made", None, size=(width, height), picture=Picture(pixels, sent.pixel_format))
        measures = [{"name": kind, "kind": kind, "zone": "all"} for kind in ("diameter", "width")]
        for tool in recipe_with(zones={"all": [0, 0, width, height]}, measures=measures).tools:
            tool.inspect([view])
            tool.inspect([View("made", None, size=view.size, picture=view.picture, pose=Pose(0.9, -0.9))])


def test_no_measure_reads_outside_its_frame():
    child = multiprocessing.get_context("spawn").Process(target=measure_at_the_borders)
    child.start()
    child.join()
    assert child.exitcode == 0
