"""The linear program of eq. 3 and eq. 5, stated apart from its solvers.

With `fitted = X @ steps + intercept` on the scale of survival time, minimise

    sum(chi |steps|) + gamma sum(max(0, (y_i - y_j) - (fitted_i - fitted_j)))
      + mu sum(2q max(0, y - fitted) + 2(1 - q) event max(0, fitted - y))

where j is i's nearest earlier event (eq. 2) and q = 0.5 is the paper.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from survscore.intervals.matrix import IntervalMatrix
from survscore.survival.follow_up import FollowUp
from survscore.survival.pairs import nearest_earlier_event


class Setting(NamedTuple):
    """One point of the tuning grid."""

    quantile: float
    gamma: float
    mu: float
    a: float
    epsilon: float
    reweightings: int


class Solution(NamedTuple):
    steps: np.ndarray
    intercept: float
    objective: float


@dataclass(frozen=True, eq=False)
class Program:
    """`outcome` is follow-up `on_scale`.

    `sign` is +1 for a step that may not lower `fitted`, and -1 for one that may not raise it.
    """

    x: IntervalMatrix
    outcome: FollowUp
    sign: np.ndarray

    @property
    def y(self) -> np.ndarray:
        return self.outcome.time

    @property
    def event(self) -> np.ndarray:
        return self.outcome.event

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        return nearest_earlier_event(self.outcome)

    def solution(
        self, steps: np.ndarray, intercept: float, setting: Setting, chi: np.ndarray
    ) -> Solution:
        """The objective at these steps. Solvers' specks of 1e-9 become exact zeros."""
        residual = self.y - intercept - self.x.times(steps)
        under = np.maximum(residual, 0)
        loss = setting.quantile * under.sum()
        loss += (1 - setting.quantile) * (under - residual)[self.event].sum()
        objective = chi @ np.abs(steps) + 2 * setting.mu * loss
        if setting.gamma:
            later, earlier = self.neighbours
            objective += setting.gamma * np.maximum(residual[later] - residual[earlier], 0).sum()
        steps = np.where(np.abs(steps) > 1e-7 * self.y.std(), steps, 0.0)
        return Solution(steps, float(intercept), float(objective))

    def entry_gain(self, quantile: float) -> np.ndarray:
        """How fast each step lowers the regression loss from a flat fit, per unit of mu.

        At gamma = 0, the first step enters near `mu = 1 / max(gain)`.
        """
        order = np.argsort(self.y, kind="stable")
        pull = np.full(len(self.y), 2 * quantile)
        drop = (2 * quantile + 2 * (1 - quantile) * self.event)[order]
        passed = np.clip((pull.sum() - np.cumsum(drop) + drop) / drop, 0, 1)
        # Patients tied with the flat fit share the balance, as no order among them is special.
        tie = np.unique(self.y[order], return_inverse=True)[1]
        passed = (np.bincount(tie, passed * drop) / np.bincount(tie, drop))[tie]
        pull[order] -= passed * drop
        gain = self.x.transposed_times(pull)
        return np.where(self.sign == 0, np.abs(gain), self.sign * gain)


class Solver(Protocol):
    program: Program

    def solve(self, setting: Setting, chi: np.ndarray) -> Solution: ...


def on_scale(follow_up: FollowUp, scale: str) -> FollowUp:
    """With the program's `y` for its time: "raw" time, or standardised "log" time."""
    if scale == "raw":
        return follow_up
    y = log_time(follow_up.time)
    # Rounding removes the last bits, in which days and years differ.
    return replace(follow_up, time=np.round((y - y.mean()) / (y.std() if np.ptp(y) else 1.0), 7))


def log_time(time: np.ndarray) -> np.ndarray:
    """Log time, with 0 lifted to half the smallest positive time."""
    positive = time[time > 0]
    return np.log(np.maximum(time, positive.min() / 2 if len(positive) else 1.0))
