"""Sums over all comparable pairs of patients, in n log n time.

A pair is comparable when its earlier time is an event. An event precedes a censoring at the same
time, and two events at one time are not compared. A higher `risk` predicts an earlier event.
"""

from typing import NamedTuple

import numpy as np

from survscore.survival.exits import Exits


class Concordance(NamedTuple):
    """C, and each patient's influence on it: the squares sum to its variance."""

    estimate: float
    influence: np.ndarray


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

    def __init__(self, exits: Exits) -> None:
        time, event = exits.time, exits.event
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
        self._backwards = self.size - self.before, np.where(event, self.size - self.slot, 0)

    def surplus(self, risk: np.ndarray) -> float:
        """Concordant minus discordant pairs."""
        from survscore.survival.compiled import midrank_sums

        risk, ones = np.array(risk, dtype=float), np.ones(len(risk))
        wrong = midrank_sums(np.argsort(risk), risk, self.slot, self.before, ones, self.size)
        return float(self.count - 2 * wrong.sum())

    def concordance(self, risk: np.ndarray, weight: np.ndarray | None = None) -> Concordance:
        """C with its infinitesimal jackknife. A pair weighs its earlier patient's `weight`.

        Tied risks count one half. Without any pair the estimate is NaN.
        """
        from survscore.survival.compiled import midrank_sums

        risk, ones = np.array(risk, dtype=float), np.ones(len(risk))
        weight, order = ones if weight is None else weight, np.argsort(risk)
        pairs = np.append(0.0, np.cumsum(weight[self.events]))[self.before]
        total = pairs.sum()
        if total == 0:
            return Concordance(np.nan, np.full(len(risk), np.nan))
        right = pairs - midrank_sums(order, risk, self.slot, self.before, weight, self.size)
        estimate = float(np.clip(right.sum() / total, 0, 1))
        # Now add each patient's pairs as the earlier one.
        right += weight * midrank_sums(order, risk, *self._backwards, ones, self.size)
        later = len(risk) - np.cumsum(np.bincount(self.before, minlength=self.size + 1))
        pairs[self.events] += weight[self.events] * later[:-1]
        return Concordance(estimate, (right - estimate * pairs) / total)

    def by_level(self, level: np.ndarray, size: int) -> np.ndarray:
        """(size, size) counts of pairs by the earlier patient's level and the later one's."""
        from survscore.survival.compiled import level_pairs

        order = np.argsort(self.before)
        return level_pairs(level[order], level[self.events], self.before[order], size).T

    def hinge(self, risk: np.ndarray) -> Hinge:
        """Half the sum over pairs of `max(0, 1 - (risk[earlier] - risk[later]))²`."""
        from survscore.survival.compiled import dominance_moments as moments

        order, raised = np.argsort(risk), risk + 1
        n_earlier, earlier = moments(order, risk, raised, self.slot, self.before, risk, self.size)
        down = order[::-1].copy()
        n_later, later = moments(down, -raised, -risk, *self._backwards, raised, self.size)
        as_later = n_earlier * raised - earlier
        gradient = as_later - (later - n_later * risk)
        loss = (as_later.sum() + risk @ gradient) / 2
        return Hinge(float(loss), gradient, n_earlier + n_later, order)

    def hinge_curvature(self, risk: np.ndarray, hinge: Hinge, change: np.ndarray) -> np.ndarray:
        """The hinge's Hessian in `risk`, times the vector `change`."""
        from survscore.survival.compiled import dominance_moments as moments

        up, down, raised = hinge.order, hinge.order[::-1].copy(), risk + 1
        earlier = moments(up, risk, raised, self.slot, self.before, change, self.size)[1]
        later = moments(down, -raised, -risk, *self._backwards, change, self.size)[1]
        return hinge.degree * change - earlier - later

    def hinge_hessian(self, risk: np.ndarray, hinge: Hinge, x: np.ndarray) -> np.ndarray:
        """The hinge's exact (d, d) Hessian in `w`, where `risk = x @ w`."""
        from survscore.survival.compiled import dominance_sums

        if np.ptp(risk) < 1:  # every pair is active, as at the start
            earlier = np.vstack([np.zeros(x.shape[1]), x[self.events]]).cumsum(axis=0)[self.before]
        else:
            earlier = dominance_sums(
                hinge.order, risk, risk + 1, self.slot, self.before, x, self.size
            )
        earlier -= x * (hinge.degree / 2)[:, None]
        half = -(x.T @ earlier)
        return half + half.T


def nearest_earlier_event(exits: Exits) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 2: the patients who have a strictly earlier event, and the latest such event.

    Among tied events the last row is taken; samples are sorted by content, so this choice does
    not depend on the order of the user's table.
    """
    time, events = exits.time, np.flatnonzero(exits.event)
    events = events[np.argsort(time[events], kind="stable")]
    earlier = np.searchsorted(time[events], time, "left")
    later = np.flatnonzero(earlier > 0)
    return later, events[earlier[later] - 1]
