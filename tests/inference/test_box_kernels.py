import multiprocessing
from unittest.mock import patch

import numpy as np
import pytest

from edgeinspect.core.errors import InferenceError
from edgeinspect.inference import decode as decoding
from edgeinspect.inference import nms
from edgeinspect.inference.decode import HeadSpec, Layout, Thresholds, decode
from edgeinspect.inference.simd import address
from tests.inference.test_letterbox_bounds import fenced

HEADS = [HeadSpec("fine", Layout.DISTANCES, 8), HeadSpec("coarse", Layout.DISTANCES, 16)]


def case(seed):
    random = np.random.default_rng(seed)
    classes, middle = int(random.integers(1, 5)), random.choice([-30, -6, 0, 8])
    outputs = {}
    for head in HEADS:
        shape = random.integers(1, random.choice([2, 4, 24]), 2)
        sides, logits = random.uniform(-1, 9, (4, *shape)), random.normal(middle, 3, (classes, *shape))
        outputs[head.output] = np.concatenate([sides, logits]).astype(np.float32)
    return outputs, Thresholds("abcd"[:classes], random.uniform(0.01, 0.9, classes))


def plain_decode(outputs, thresholds):
    rows, best = [], 0
    for head in HEADS:
        logits = outputs[head.output].astype(float)
        scores = 1 / (1 + np.exp(-logits[4:]))
        best = max(best, scores.max())
        for kind, y, x in np.argwhere(scores >= thresholds.scores[:, None, None]):
            corners = np.array([x, y, x, y]) + 0.5 + logits[:4, y, x] * [-1, -1, 1, 1]
            rows.append([*corners * head.stride, scores[kind, y, x], kind])
    return np.reshape(rows, (-1, 6)), best


@pytest.mark.parametrize("seed", range(40))
def test_distances_agree_with_a_plain_reference(seed):
    outputs, thresholds = case(seed)
    found, (rows, best) = decode(outputs, HEADS, thresholds), plain_decode(outputs, thresholds)
    np.testing.assert_allclose(found.xyxy, rows[:, :4], atol=1e-4)
    np.testing.assert_allclose(found.scores, rows[:, 4], rtol=4e-7)
    assert found.class_ids.tolist() == rows[:, 5].tolist()
    assert found.score == pytest.approx(best, rel=4e-7, abs=0)


@pytest.mark.parametrize(("logit", "score"), [(-3e38, 0), (0, 0.5), (17.4, 1), (3e38, 1)])
def test_a_score_at_its_threshold_passes_however_extreme(logit, score):
    outputs = {"fine": np.array([1, 1, 1, 1, logit], np.float32).reshape(5, 1, 1)}
    found = decode(outputs, HEADS[:1], Thresholds("a", [score or 0.1]))
    assert found.score == pytest.approx(score) and len(found) == (score > 0)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("shape", [(5, 1, 1), (6, 3, 3), (7, 1, 5)])
def test_any_one_logit_that_is_not_finite_is_an_error(value, shape):
    thresholds = Thresholds("abc"[: shape[0] - 4], [0.5] * (shape[0] - 4))
    for head in HEADS:
        for place in np.ndindex(shape):
            outputs = {each.output: np.full(shape, -9, np.float32) for each in HEADS}
            outputs["coarse"][-1, 0, 0] = 3
            outputs[head.output][place] = value
            with pytest.raises(InferenceError, match="not finite"):
                decode(outputs, HEADS, thresholds)


def test_an_output_with_too_few_classes_is_an_error():
    with pytest.raises(InferenceError, match="class"):
        decode({"fine": np.zeros((5, 2, 2), np.float32)}, HEADS[:1], Thresholds("ab", [0.5, 0.5]))


def run_cases():
    """The kernels write into copies, so this finds stray accesses and nothing else."""
    for seed in range(60):
        outputs, thresholds = case(seed)
        found = decode(outputs, HEADS, thresholds)
        for at_end in (False, True):
            copies = []

            def fenced_address(array, copies=copies, at_end=at_end):
                copies.append(fenced(array, at_end))
                return address(copies[-1])

            with patch.object(decoding, "address", fenced_address), patch.object(nms, "address", fenced_address):
                decode(outputs, HEADS, thresholds)
                nms.suppress(found, 0.45)


def test_the_kernels_stay_inside_their_buffers():
    child = multiprocessing.get_context("spawn").Process(target=run_cases)
    child.start()
    child.join()
    assert child.exitcode == 0
