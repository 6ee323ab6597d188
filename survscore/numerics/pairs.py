"""Sums over all comparable pairs of patients, in n log n time.

A pair is comparable when its earlier time is an event. An event precedes a censoring at the same
time, and two events at one time are not compared. A higher `risk` predicts an earlier event.
"""

from typing import NamedTuple

import numpy as np


class Concordance(NamedTuple):
    """C, and each patient's influence on it: the squares sum to its variance."""

    estimate: float
    influence: np.ndarray

    @property
    def se(self) -> float:
        return float(np.sqrt(self.influence @ self.influence))


class Hinge(NamedTuple):
    """Half the summed squared hinge, its gradient in `risk`, and each patient's active pairs."""

    loss: float
    gradient: np.ndarray
    degree: np.ndarray
    order: np.ndarray


class Pairs:
    """The comparable pairs of one cohort, never listed.

    Events are numbered in time order (`slot`), and patient i is the later one in a pair with
    exactly the first `before[i]` of them.
    """

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        by_time = np.argsort(time)
        self.events = by_time[event[by_time]]
        self.size = len(self.events)
        self.slot = np.full(len(time), -1, dtype=np.int64)
        self.slot[self.events] = np.arange(self.size)
        sorted_time, event_time = time[by_time], time[self.events]
        self.before = np.empty(len(time), dtype=np.int64)
        self.before[by_time] = np.where(
            event[by_time],
            np.searchsorted(event_time, sorted_time, "left"),
            np.searchsorted(event_time, sorted_time, "right"),
        )
        self.count = int(self.before.sum())
        # The same relation read backwards in time, to sum over a patient's later partners.
        self._slot_back = self.size - self.before
        self._bound_back = np.where(event, self.size - self.slot, 0)

    def _over_earlier(
        self, order: np.ndarray, key: np.ndarray, limit: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Count and sum of `values` over each patient's earlier partners with key < limit."""
        from survscore.numerics.compiled import dominance_moments

        return dominance_moments(order, key, limit, self.slot, self.before, values, self.size)

    def _over_later(
        self, order: np.ndarray, key: np.ndarray, limit: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Count and sum of `values` over each event's later partners with key < limit."""
        from survscore.numerics.compiled import dominance_moments

        slot, bound = self._slot_back, self._bound_back
        return dominance_moments(order, key, limit, slot, bound, values, self.size)

    def surplus(self, risk: np.ndarray) -> float:
        """Concordant minus discordant pairs."""
        risk = np.array(risk, dtype=float)
        up = np.argsort(risk)
        discordant = self._over_earlier(up, risk, risk, risk)[0].sum()
        return float(self._over_earlier(up[::-1].copy(), -risk, -risk, risk)[0].sum() - discordant)

    def concordance(self, risk: np.ndarray, weight: np.ndarray | None = None) -> Concordance:
        """C with its infinitesimal jackknife. A pair weighs its earlier patient's `weight`.

        Tied risks count one half. Without any pair the estimate is NaN.
        """
        risk = np.array(risk, dtype=float)
        weight = np.ones(len(risk)) if weight is None else weight
        up = np.argsort(risk)
        down, minus = up[::-1].copy(), -risk
        as_later = (
            self._over_earlier(down, minus, minus, weight)[1]
            - self._over_earlier(up, risk, risk, weight)[1]
        )
        as_earlier = weight * (
            self._over_later(up, risk, risk, weight)[0]
            - self._over_later(down, minus, minus, weight)[0]
        )
        pairs = np.append(0.0, np.cumsum(weight[self.events]))[self.before]
        total = pairs.sum()
        if total == 0:
            return Concordance(np.nan, np.full(len(risk), np.nan))
        later = len(risk) - np.cumsum(np.bincount(self.before, minlength=self.size + 1))
        pairs[self.events] += weight[self.events] * later[:-1]
        somers = as_later.sum() / total
        influence = (as_later + as_earlier - somers * pairs) / (2 * total)
        return Concordance(float(somers + 1) / 2, influence)

    def by_level(self, level: np.ndarray, size: int) -> np.ndarray:
        """(size, size) counts of pairs by the earlier patient's level and the later one's."""
        from survscore.numerics.compiled import level_pairs

        order = np.argsort(self.before)
        return level_pairs(level[order], level[self.events], self.before[order], size).T

    def hinge(self, risk: np.ndarray) -> Hinge:
        """Half the sum over pairs of `max(0, 1 - (risk[earlier] - risk[later]))²`."""
        order = np.argsort(risk)
        raised = risk + 1
        n_earlier, earlier = self._over_earlier(order, risk, raised, risk)
        n_later, later = self._over_later(order[::-1].copy(), -raised, -risk, raised)
        as_later = n_earlier * raised - earlier
        gradient = as_later - (later - n_later * risk)
        loss = (as_later.sum() + risk @ gradient) / 2
        return Hinge(float(loss), gradient, n_earlier + n_later, order)

    def hinge_hessian(self, risk: np.ndarray, hinge: Hinge, x: np.ndarray) -> np.ndarray:
        """The hinge's exact (d, d) Hessian in `w`, where `risk = x @ w`."""
        from survscore.numerics.compiled import dominance_sums

        earlier = dominance_sums(hinge.order, risk, risk + 1, self.slot, self.before, x, self.size)
        half = x.T @ (x * (hinge.degree / 2)[:, None] - earlier)
        return half + half.T


def nearest_earlier_event(time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 2: the patients who have a strictly earlier event, and the latest such event.

    Among tied events the last row is taken; samples are sorted by content, so this choice does
    not depend on the order of the user's table.
    """
    events = np.flatnonzero(event)
    events = events[np.argsort(time[events], kind="stable")]
    earlier = np.searchsorted(time[events], time, "left")
    later = np.flatnonzero(earlier > 0)
    return later, events[earlier[later] - 1]
