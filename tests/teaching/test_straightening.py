"""Long parts that lie anyhow: pegs with a head at one end."""

import cv2
import numpy as np
import onnx
import pytest

from edgeinspect import Detector
from edgeinspect.app.teaching import teach_from_folders
from edgeinspect.building.build import build_engine
from edgeinspect.building.guard import PatternGuard
from edgeinspect.building.tensorrt import build_plan
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.datasets import load_folders
from edgeinspect.teaching.inputs import Reader, defect_cells
from edgeinspect.teaching.loose_parts import Probes
from edgeinspect.teaching.straightening import Straightener
from tests.building.test_tensorrt import graph_at
from tests.teaching.parts import plate

SIZE = 400, 300
NICK = 30, 0


def lie(seed, angle=None):
    """Returns the matrix from the peg's own pixels to the picture's."""
    random = np.random.default_rng(seed)
    matrix = cv2.getRotationMatrix2D((0, 0), seed * 137.5 if angle is None else angle, 1)
    matrix[:, 2] = random.uniform((130, 130), (270, 170))
    return matrix


def peg(seed, fault=None, angle=None):
    own = np.zeros((100, 240), np.uint8)
    cv2.rectangle(own, (30, 36), (130 if fault == "short" else 210, 63), 110, -1)
    cv2.rectangle(own, (30, 15), (55, 84), 140, -1)
    if fault == "nick":
        cv2.circle(own, (120 + NICK[0], 50 + NICK[1]), 6, 20, -1)
    matrix = lie(seed, angle)
    matrix[:, 2] -= matrix[:, :2] @ (120, 50)
    part = cv2.warpAffine(own * (fault != "missing"), matrix, SIZE)
    return np.clip(np.random.default_rng(seed).normal(200, 3, part.shape) - part, 0, 255).astype(np.uint8)


def loose_part(pictures):
    probes = Probes()
    for pixels in pictures:
        probes.add(Picture(pixels, PIXEL_FORMATS["Mono8" if pixels.ndim == 2 else "BGR8"]))
    return probes.loose_part()


@pytest.fixture(scope="module")
def taught(tmp_path_factory, backbones):
    folder = tmp_path_factory.mktemp("pegs")
    for seed in range(16):
        cv2.imwrite(str(folder / f"{seed}.png"), peg(seed))
    return teach_from_folders(folder, folder.parent / "pegs.onnx", fast=True)


def test_a_peg_looks_the_same_at_every_angle():
    loose = loose_part(map(peg, range(8)))
    straighten = Straightener(loose.straightening((320, 160), 1e6), 1, (320, 160))
    assert 190 < loose.size[0] < 230 and 80 < loose.size[1] < 110
    pictures = [
        np.pad(peg(angle, angle=angle), ((2, 2), (0, 0)), constant_values=114)[None] for angle in range(0, 360, 15)
    ]
    views = np.array([straighten(picture, picture) for picture in pictures], float)
    assert np.abs(views - np.median(views, axis=0)).mean(axis=(1, 2, 3)).max() < 4


def disc(seed):
    return cv2.circle(peg(seed, "missing"), lie(seed)[:, 2].astype(int).tolist(), 60, 60, -1)


NOT_LOOSE = {
    "always the same way round": lambda seed: peg(seed, angle=seed * 5),
    "along one line, either way": lambda seed: peg(seed, angle=seed * 180),
    "square to the picture": lambda seed: peg(seed, angle=seed * 90),
    "round": disc,
    "two at a time": lambda seed: np.minimum(peg(seed), peg(seed * 7 + 100)),
    "of several sizes": lambda seed: peg(seed)[: 280 + seed],
    "filling the picture": lambda seed: np.rot90(plate(seed)[0], seed).copy(),
    "a texture": lambda seed: cv2.GaussianBlur(peg(seed, "missing"), (0, 0), 2) * 20,
}


@pytest.mark.parametrize("kind", NOT_LOOSE)
def test_other_parts_are_left_as_they_lie(kind):
    assert loose_part(map(NOT_LOOSE[kind], range(12))) is None


def test_new_pegs_pass_and_a_nick_is_outlined_where_it_lies(taught):
    assert taught.to_json()["straightens"] and taught.problem is None
    with Detector(taught.model) as detector:
        assert sum(bool(len(detector.detect(peg(seed)))) for seed in range(100, 112)) <= 1
        for seed in range(200, 206):
            found = detector.detect(peg(seed, "nick"))
            assert cv2.pointPolygonTest(found.outlines[0], (lie(seed) @ (*NICK, 1)).tolist(), measureDist=True) > -4
            assert np.ptp(found.outlines[0], axis=0).max() < 90


@pytest.mark.parametrize(
    "picture",
    [peg(1, "missing"), peg(2, "short"), np.minimum(peg(3), peg(104)), np.roll(peg(4, angle=0), 200, axis=1)],
    ids=["none", "short", "two", "half out of view"],
)
def test_anything_but_one_whole_peg_is_a_defect(taught, picture):
    with Detector(taught.model) as detector:
        assert len(detector.detect(picture))


def test_a_mask_turns_with_its_part(taught, tmp_path):
    for seed in range(4):
        for name, pixels in (("good", peg(seed)), ("bad", peg(seed, "nick"))):
            (tmp_path / name).mkdir(exist_ok=True)
            cv2.imwrite(str(tmp_path / name / f"{name}{seed}.png"), pixels)
        (tmp_path / "masks").mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / f"masks/bad{seed}.png"), np.uint8(peg(seed, "nick") > peg(seed)) * 255)
    bad = [image for image in load_folders(*(tmp_path / name for name in ("good", "bad", "masks"))).images if image.bad]
    cells = np.array([defect_cells(image, Reader(), taught.plan) for image in bad])
    assert cells.all(axis=0).any() and cells.any(axis=0).sum() <= 12


def test_an_int8_engine_gives_the_same_scores(taught, tmp_path):
    engine = build_engine(
        taught.model, tmp_path, backend="onnxruntime", precision="int8", data=next(iter(taught.good)).parent, threads=1
    ).engine
    with Detector(taught.model) as exact, Detector(engine) as quantised:
        for picture in (peg(300), peg(301, "nick")):
            assert quantised.detect(picture).score == pytest.approx(exact.detect(picture).score, abs=0.05)


def test_build_notices_wrongly_compiled_attention_without_pictures(tmp_path, backbones):
    for seed in range(6):
        cv2.imwrite(str(tmp_path / f"{seed}.png"), peg(seed))
    report = teach_from_folders(tmp_path, tmp_path / "sound.onnx")
    assert report.plan.straightening
    model = onnx.load(report.model)
    next(node for node in model.graph.node if node.op_type == "Softmax").attribute[0].i = -2
    onnx.save(model, tmp_path / "broken.onnx")
    with Detector(report.model, backend="onnxruntime") as sound, Detector(tmp_path / "broken.onnx") as broken:
        assert "deviate" in PatternGuard(sound).judge(broken).failure
    assert build_engine(report.model, tmp_path / "sound.engine", precision="fp32", threads=2).engine


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_tensorrt_builds_it(taught, precision):
    rtx = pytest.importorskip("tensorrt_rtx_bindings", reason="needs the extra cuda-check")
    assert len(build_plan(*graph_at(taught.model, precision), tensorrt=rtx)) > 10_000
