import numpy as np
import pytest

from edgeinspect.teaching.threshold import auroc, choose_threshold, expectation

NONE = np.empty(0)


@pytest.mark.parametrize("count", [5, 20, 50, 200])
@pytest.mark.parametrize("shape", ["normal", "gumbel"])
def test_under_one_new_good_part_in_twenty_is_rejected(count, shape):
    draw = getattr(np.random.default_rng(0), shape)
    new = draw(size=5000)
    rates = [(new >= choose_threshold(draw(size=count), NONE, least_spread=1)).mean() for _ in range(200)]
    assert 0 < np.mean(rates) < 0.05


def test_stray_bad_parts_do_not_lift_the_threshold_over_the_defects():
    good = np.append(np.random.default_rng(0).normal(size=47), [60, 70, 80])
    assert choose_threshold(good, NONE) < 7


def test_each_part_is_judged_by_a_threshold_chosen_without_it():
    good = np.append(np.linspace(-1, 1, 19), 3.0)
    assert choose_threshold(good, NONE) >= 3
    expected = expectation(good, np.array([0.0, 9.0]))
    assert (expected.false_rejects.wrong, expected.escapes.wrong) == (1, 1)


def test_auroc_counts_a_tie_as_half():
    assert auroc(np.array([0, 1]), np.array([1, 2])) == 0.875


def test_a_few_plain_bad_parts_leave_room_for_fainter_ones():
    good, bad = np.append(np.linspace(-3, 0, 48), [1.6, 1.7]), np.linspace(2.3, 3.7, 10)
    assert 0 < choose_threshold(good, bad, escape_cost=2) < 1 < choose_threshold(good, bad)
    assert choose_threshold(good, np.linspace(2.3, 3.7, 500), escape_cost=2) > 1.6
