"""One cohort at one horizon, with the weights that undo its censoring."""

from functools import cached_property

import numpy as np

from survscore.survival.estimate import Estimate
from survscore.survival.life_table import LifeTable


class Horizon:
    """Cases had the event by `at` and weigh 1/G(T-); controls outlived it and weigh 1/G(at).

    G is the censoring curve of this very cohort. Where follow-up ends exactly at the horizon, G is
    0 there, so the patients censored at it are the controls and weigh 1/G(at-).
    """

    def __init__(self, time: np.ndarray, event: np.ndarray, at: float) -> None:
        self.time, self.event, self.at = time, event, at
        self.case = event & (time <= at)
        self._closing = at == time.max()
        self.control = (time >= at) & ~self.case if self._closing else time > at
        self._censoring = LifeTable.of_censoring(time, event)

    @cached_property
    def weight(self) -> np.ndarray:
        at = np.array([self.at])
        kept = self._censoring.just_before(at) if self._closing else self._censoring.carried(at)
        weight = self.case / self._censoring.just_before(self.time)
        weight[self.control] = 1 / kept[0] if kept[0] else 0
        return weight

    @cached_property
    def observed(self) -> Estimate:
        return observed_risk(LifeTable.fit(self.time, self.event), self.at)

    def obstacle(self, risk: np.ndarray, *, both: bool = True) -> str:
        """Why nothing can be estimated here, or "". With `both`, cases and controls are needed."""
        if self.at > self.time.max():
            return f"follow-up ends at {self.time.max():.4g}, before the horizon"
        if np.isnan(risk).any():
            return "the model gives some patients no risk at this horizon"
        if both and not self.case.any():
            return "nobody had the event by the horizon"
        return "nobody outlived the horizon" if both and not self.control.any() else ""

    def influence(self, terms: np.ndarray) -> np.ndarray:
        """Each patient's influence on the mean of weighted `terms`, G's own error included.

        Scaled so that the squares sum to the variance.
        """
        n, table = len(terms), self._censoring
        order = np.argsort(self.time, kind="stable")
        later = np.append(np.cumsum(terms[order][::-1])[::-1], 0.0)
        relevant = (table.time < self.at) | ((table.time == self.at) & ~self._closing)
        at_risk = n - np.searchsorted(self.time[order], table.time, "left")
        share = relevant * later[np.searchsorted(self.time[order], table.time, "right")] / at_risk
        passed = np.searchsorted(table.time, self.time, "right")
        expected = np.append(0.0, np.cumsum(share * table.events / at_risk))[passed]
        total = terms + ~self.event * np.append(0.0, share)[passed] - expected
        return (total - total.mean()) / np.sqrt(n * max(n - 1, 1))


def observed_risk(table: LifeTable, at: float) -> Estimate:
    """1 - Kaplan-Meier, with Greenwood's standard error and log(-log) limits."""
    times = np.array([at])
    survival, (lower, upper) = table.survival(times)[0], table.interval(times)
    se = survival * np.sqrt(table.log_variance(times)[0])
    return Estimate(float(1 - survival), float(se), float(1 - upper[0]), float(1 - lower[0]))


def from_influence(
    estimate: float, influence: np.ndarray, low: float = -np.inf, high: float = np.inf
) -> Estimate:
    return Estimate.normal(estimate, float(np.sqrt(influence @ influence)), low, high)
