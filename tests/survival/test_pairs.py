import numpy as np
import pytest
from hypothesis import given

from survscore.survival.pairs import nearest_earlier_event
from tests.oracles import cohorts, comparable, follow_up, harrell


@given(cohorts())
def test_concordance_equals_brute_force(cohort):
    time, event, risk = cohort
    pairs, expected = follow_up(time, event).pairs, harrell(time, event, risk)
    assert pairs.count == comparable(time, event).sum()
    assert pairs.concordance(risk).estimate == pytest.approx(expected)
    assert pairs.surplus(risk) == pytest.approx((2 * expected - 1) * pairs.count)


@given(cohorts())
def test_hinge_and_its_derivatives_equal_brute_force(cohort):
    time, event, risk = cohort
    x = np.column_stack([risk, np.random.default_rng(0).normal(size=(len(time), 2))])
    i, j = np.nonzero(comparable(time, event))
    for w in (np.array([1.0, 0.3, -0.2]), np.zeros(3)):
        slack = np.maximum(0, 1 - (x[i] - x[j]) @ w)
        active = (x[i] - x[j])[slack > 0]
        pairs = follow_up(time, event).pairs
        hinge = pairs.hinge(x @ w)
        assert hinge.loss == pytest.approx(slack @ slack / 2, abs=1e-6)
        np.testing.assert_allclose(hinge.gradient @ x, -slack @ (x[i] - x[j]), atol=1e-6)
        np.testing.assert_allclose(
            pairs.hinge_hessian(x @ w, hinge, x), active.T @ active, atol=1e-6
        )


@given(cohorts())
def test_pairs_by_level_equal_brute_force(cohort):
    time, event, risk = cohort
    level = (2 * risk).astype(int) % 4
    one_hot = np.eye(4)[level]
    expected = one_hot.T @ comparable(time, event) @ one_hot
    np.testing.assert_array_equal(follow_up(time, event).pairs.by_level(level, 4), expected)


def test_neighbour_is_the_latest_strictly_earlier_event():
    time, event = np.array([3.0, 1, 2, 3, 5]), np.array([1, 1, 0, 0, 1], bool)
    later, earlier = nearest_earlier_event(follow_up(time, event))
    assert dict(zip(later, earlier, strict=True)) == {0: 1, 2: 1, 3: 1, 4: 0}
