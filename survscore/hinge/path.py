"""Solving the hinge program over a grid of settings, in the order that restarts best."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from survscore.hinge.chain import ChainSolver
from survscore.hinge.dual import DualSolver
from survscore.hinge.primal import CvxpySolver
from survscore.hinge.program import Program, Setting, Solution, Solver

SOLVERS: dict[str, Any] = {"highs": DualSolver, "cvxpy": CvxpySolver, "chain": ChainSolver}


def default_quantiles(y: np.ndarray, event: np.ndarray) -> tuple[float, ...]:
    """The median, and a quantile low enough to be reached under heavy censoring.

    On a coarse time scale, very different patients share one median, so higher ones are tried too.
    """
    low = max(round(float(event.mean()) / 2, 3), 0.001)
    largest_tie = np.unique(y[event], return_counts=True)[1].max(initial=0)
    coarse = largest_tie >= max(0.1 * event.sum(), 10)
    return (*[low] * (low < 0.45), 0.5, *[0.65, 0.8] * int(coarse))


def paths_of(
    icsc: Any, program: Program, ratio: float, length: int, growth: float
) -> Iterator[list[Setting]]:
    """One path of rising mu for each combination of the other settings in `icsc`.

    Unless mu is given, it takes `length` values, rising by `ratio` from just before the first
    step enters. `growth` is as in `solve_path`.
    """
    gammas = [None] if icsc.gamma == "mu" else icsc.gamma
    for quantile in icsc.quantile or default_quantiles(program.y, program.event):
        start = 0.9 / growth / max(float(program.entry_gain(quantile).max(initial=0)), 1.0)
        mus = icsc.mu or [float(f"{start * ratio**power:.3g}") for power in range(length)]
        for gamma, *weights in itertools.product(gammas, icsc.a, icsc.epsilon, icsc.reweightings):
            yield [Setting(quantile, mu if gamma is None else gamma, mu, *weights) for mu in mus]


def solve_path(
    solver: Solver, settings: Sequence[Setting], penalised: np.ndarray, growth: float = 1.0
) -> list[Solution]:
    """Solve with chi = 1, then with chi = 1 / (epsilon + a |step|) until the steps settle.

    `penalised` is 0 for a step that goes free. `growth` scales gamma and mu, so that a part of
    the sample feels the same penalty per patient as the whole. The unweighted programs go first,
    because they resemble each other more than their own reweightings.
    """
    settings = [s._replace(gamma=s.gamma * growth, mu=s.mu * growth) for s in settings]
    solutions = [solver.solve(setting, penalised) for setting in settings]
    for k, setting in reversed(list(enumerate(settings))):
        for _ in range(setting.reweightings):
            before = solutions[k].steps
            chi = penalised / (setting.epsilon + setting.a * np.abs(before))
            solutions[k] = solver.solve(setting, chi)
            if np.array_equal(solutions[k].steps != 0, before != 0):
                break
    return solutions
