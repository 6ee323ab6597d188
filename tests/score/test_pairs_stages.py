"""Each stage of `method="pairs"` beside a slow twin."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import survscore as ss
from survscore.inputs.formula import parse_formula
from survscore.inputs.reading import learn_sample
from survscore.score.coding import Coding
from survscore.score.rounding import Rounding
from survscore.score.selection import Candidates
from survscore.score.smooth_index import smooth_index
from tests.oracles import comparable

seeds = st.integers(0, 10**6)


def coded(seed, terms, n=60, parts=4):
    data = ss.datasets.simulate(n, seed=seed)
    data["time"] = data["time"].round()
    sample = learn_sample(parse_formula(f"Surv(time, event) ~ {terms}", data), data, "drop")
    return sample, Coding.learn(sample, parts, [])


def step_columns(sample, coding):
    """`x >= threshold` for each candidate, by variable."""
    return [1.0 * (sample.values[b.variable.name][:, None] >= b.thresholds) for b in coding.bins]


def roughness(values, steps, heights):
    """The penalty of docs/method.md for one variable."""
    m = steps.shape[1]
    if m < 3:
        return 24 * cp.sum_squares(heights)
    cells = [np.sort(values[steps.sum(axis=1) == k]) for k in range(m + 1)]
    share = np.array([len(cell) + 0.5 for cell in cells]) / (len(values) + (m + 1) / 2)
    normal_scores = norm.ppf(share.cumsum() - share / 2)
    span = np.sqrt(np.diff(normal_scores) * np.diff([cell[len(cell) // 2] for cell in cells]))
    span /= span.mean()
    size = cp.sum_squares(heights / np.sqrt(span))
    return 6 * m * size + 0.4 * m**3 * cp.sum_squares(cp.diff(heights / span))


@pytest.mark.parametrize("seed", range(4))
def test_the_smooth_index_minimises_its_objective_over_listed_pairs(seed):
    sample, coding = coded(seed, "age + marker + I(nodes >= 4)", parts=6)
    follow_up, columns = sample.follow_up, step_columns(sample, coding)
    heights = [cp.Variable(steps.shape[1]) for steps in columns]
    index = sum(steps @ b for steps, b in zip(columns, heights, strict=True))
    earlier, later = np.nonzero(comparable(follow_up.time, follow_up.event))
    objective = cp.sum_squares(cp.pos(1 - index[earlier] + index[later]))
    objective *= follow_up.event.sum() / len(earlier)
    for bins, steps, b in zip(coding.bins, columns, heights, strict=True):
        objective += roughness(sample.values[bins.variable.name], steps, b)
    cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    found = smooth_index(coding, follow_up)[coding.cells].sum(axis=1)
    assert index.value.std() > 0.05
    np.testing.assert_allclose(found - found.mean(), index.value - index.value.mean(), atol=1e-3)


def towards_a_random_index(seed, terms="age + marker + noise1", max_variables=None):
    sample, coding = coded(seed, terms)
    cell_values = np.random.default_rng(seed).normal(size=coding.matrix().first_cell[-1])
    index = cell_values[coding.cells].sum(axis=1)
    x = np.hstack(step_columns(sample, coding))
    return Candidates(coding, cell_values, max_variables), x - x.mean(axis=0), index - index.mean()


def explained(x, index, steps):
    chosen = x[:, list(steps)]
    return (chosen @ np.linalg.lstsq(chosen, index)[0]).var()


@given(seeds, st.sampled_from([None, 1, 2]))
def test_no_single_swap_improves_a_selection(seed, cap):
    candidates, x, index = towards_a_random_index(seed, max_variables=cap)
    variable = candidates.x.variable
    for size, choice in enumerate(candidates.path(4)[1:], start=1):
        assert len(choice.steps) <= size and len(set(variable[choice.steps])) <= (cap or 3)
        assert choice.explained == pytest.approx(explained(x, index, choice.steps))
        for steps in itertools.combinations(range(x.shape[1]), size):
            near = len(set(steps) - set(choice.steps)) <= 1
            if near and len(set(variable[list(steps)])) <= (cap or 3):
                assert explained(x, index, steps) <= choice.explained + 1e-6


def test_selection_nearly_always_finds_the_best_subset():
    shares = []
    for seed in range(40):
        candidates, x, index = towards_a_random_index(seed)
        best = max(explained(x, index, s) for s in itertools.combinations(range(x.shape[1]), 4))
        shares.append(candidates.path(4)[-1].explained / best)
    assert max(shares) <= 1 + 1e-9 and np.mean(np.isclose(shares, 1)) >= 0.8
    assert np.mean(shares) > 0.99


@given(seeds, st.integers(1, 5))
def test_rounding_comes_as_close_as_any_integers(seed, cap):
    candidates, x, _ = towards_a_random_index(seed)
    choice = candidates.path(4)[-1]
    x = x[:, choice.steps]
    rounding, exact = Rounding(candidates, choice), x @ choice.heights
    total, unrounded = (
        cells[candidates.coding.cells].sum(axis=1)
        for cells in (rounding.points(cap), rounding.unrounded())
    )
    np.testing.assert_allclose(unrounded - unrounded.mean(), exact, atol=1e-9)
    sizes = np.array(list(itertools.product(range(cap + 1), repeat=x.shape[1]))[1:])
    totals = x @ (sizes * np.sign(choice.heights)).T
    best = (exact @ totals / np.linalg.norm(totals, axis=0) / np.linalg.norm(exact)).max()
    assert (total == total.round()).all()
    assert best - 0.01 <= np.corrcoef(total, exact)[0, 1] <= best + 1e-9
