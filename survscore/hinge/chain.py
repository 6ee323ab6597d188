"""Eq. 5 at gamma = 0, without strata, solved exactly by sorting.

With one variable and rising steps, the levels fitted above any height c are those from some k
upwards, and the best k depends only on how many patients of each level lie below c. So each level's
fit is the height at which the best k moves past it, which bisection over the observed times finds.
"""

import numpy as np

from survscore.hinge.program import Program, Setting, Solution


class ChainSolver:
    def __init__(self, program: Program) -> None:
        self.program = program
        level = program.x.cells[:, 0]
        self._heights, height = np.unique(program.y, return_inverse=True)
        self._size = program.x.n_steps + 1
        self._cell = height * self._size + level
        self._quantile = np.nan
        self._slopes = np.empty(0)

    def _tabulate(self, quantile: float) -> None:
        """`slopes[c, k]`: the loss's slope, over 2 mu, when levels >= k rise past height c."""
        shape = (len(self._heights), self._size)
        mass = self.program.outcome.mass
        passing = mass * (quantile + (1 - quantile) * self.program.event)
        slopes = np.bincount(self._cell, passing, shape[0] * shape[1]).reshape(shape).cumsum(axis=0)
        slopes -= quantile * np.bincount(self.program.x.cells[:, 0], mass, self._size)
        self._slopes = np.zeros((shape[0], self._size + 1))
        self._slopes[:, :-1] = slopes[:, ::-1].cumsum(axis=1)[:, ::-1]
        self._quantile = quantile

    def solve(self, setting: Setting, chi: np.ndarray) -> Solution:
        from survscore.hinge.compiled import chain_heights

        if setting.quantile != self._quantile:
            self._tabulate(setting.quantile)
        penalty = np.concatenate([[0.0], chi / (2 * setting.mu), [0.0]])
        fitted = self._heights[chain_heights(self._slopes, penalty)]
        return self.program.solution(np.diff(fitted), fitted[:1], setting, chi)
