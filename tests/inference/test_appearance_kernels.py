"""Models store summaries, so the kernels must give what these plain definitions do."""

import numpy as np
import pytest

from edgeinspect.inference.appearance import _Clusters
from edgeinspect.inference.appearance_kernels import COLUMNS
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.patches import SUMMARY_LENGTH, patch_features, summarise

PLACEMENT = placements((96, 64), (96, 64))[0]
# The NumPy code that wrote the first stored appearances gave this for `planes()`.
SUMMARY = """
7.4874 2.7227 0.6944 -0.1521 -2.5493 -0.9611 -0.5604 -0.5636 -1.5171 -1.1541 -1.8981 -1.1246 -0.9406 9.4165 3.2133
2.6104 2.0922 -1.5509 -0.7067 0.2954 -0.0028 -1.0394 -0.4198 -0.4953 -0.4316 -0.4343 9.6919 3.7471 3.9858 3.8074
-0.1686 -0.3713 1.2333 0.7752 -0.1968 0.1064 0.0059 -0.1086 0.0710 9.7987 4.4999 4.2527 4.0868 0.5928 0.0114 1.8302
1.2909 0.3531 0.4201 0.8569 0.3668 0.4131 10.0634 4.8192 4.4570 4.3497 1.1966 0.4902 2.3538 1.6810 0.6247 0.7148
1.6846 0.9079 0.8838 0.5216 1.8092 2.1133
"""


def planes():
    channel, y, x = np.indices((3, 64, 96))
    return (x * x * (channel + 3) // 17 + y * x // 5 + y**3 // 90 * (x > 40)).astype(np.uint8)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float16])
def test_a_summary_keeps_the_meaning_that_models_have_stored(dtype):
    given = planes() if dtype is np.uint8 else (planes() / 255).astype(dtype)
    np.testing.assert_allclose(summarise(patch_features(given, PLACEMENT)), np.float32(SUMMARY.split()), atol=1e-3)


@pytest.mark.parametrize("count", [1, 7, 5000])
def test_any_number_of_equal_patches_sums_up_to_that_patch(count):
    patch = np.linspace(-3, 9, 13, dtype=np.float32)
    np.testing.assert_allclose(summarise(np.tile(patch, (count, 1))), [*np.tile(patch, 5), 0, 0, 0], atol=1e-3)


@pytest.mark.parametrize("shape", [np.triu, np.asarray])
def test_a_distance_is_exact_unless_it_is_too_far_to_matter(shape):
    random, stopped = np.random.default_rng(0), 0
    whitening = shape(random.normal(0, 0.3, (12, SUMMARY_LENGTH, SUMMARY_LENGTH))).astype(np.float32)
    means = random.normal(0, np.linspace(0.1, 2, 12)[random.permutation(12), None], (12, SUMMARY_LENGTH))
    guards = random.normal(0, 0.5, (6, SUMMARY_LENGTH, COLUMNS)).astype(np.float32)
    for limit in (5, 200, np.inf) * 10:
        summary = means[random.integers(12)] + random.normal(0, 0.2, SUMMARY_LENGTH)
        exact = np.square((summary - means)[:, None] @ whitening).sum(axis=(1, 2))
        *found, part, crossed = _Clusters(means.astype(np.float32), whitening, guards, limit, 3).nearest(summary)
        for distance, least in zip(found, (exact[:6].min(), exact[6:].min()), strict=True):
            if early := not np.isclose(distance, least, rtol=1e-4):
                assert min(limit, exact[:6].min()) + 2.99 <= distance < least
            stopped += early
        if found[0] <= limit:
            assert part == exact[:6].argmin()
            assert crossed == np.count_nonzero((summary - means[int(part)]) @ guards[int(part)] > 1)
    assert stopped


@pytest.mark.parametrize("count", [2, 3, 33, 192, 225, 767, 768, 769])
def test_the_quantile_ranges_are_those_of_a_plain_sort(count):
    features = np.random.default_rng(count).normal(0, 3, (count, 13))
    # With a hundred copies of each, every range starts and ends at a whole row.
    ranges = np.split(np.sort(features, axis=0).repeat(100, axis=0), count * np.array([3, 12, 35, 65, 88, 97]))[1:-1]
    np.testing.assert_allclose(summarise(features)[:65], np.ravel([each.mean(axis=0) for each in ranges]), atol=1e-4)
