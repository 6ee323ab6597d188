"""Kaplan-Meier estimates, with R's conventions for intervals and medians."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from survscore.survival.estimate import Z95, Estimate
from survscore.survival.exits import Exits


def step_at(knots: np.ndarray, values: np.ndarray, times: np.ndarray, start: float) -> np.ndarray:
    """A right-continuous step function that equals `start` before the first knot."""
    return np.append(start, values)[np.searchsorted(knots, times, "right")]


def _extent(exits: Exits) -> tuple[int, float, float]:
    return len(exits), exits.last_time, exits.well_followed


@dataclass(frozen=True, eq=False)
class LifeTable:
    """A life table: at each distinct event time, the numbers at risk and of events."""

    time: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    n: int
    last_time: float
    well_followed: float

    name = "Kaplan-Meier"

    @classmethod
    def fit(cls, exits: Exits) -> "LifeTable":
        knots, events = np.unique(exits.event_times, return_counts=True)
        return cls(knots, exits.at_risk(knots), events, *_extent(exits))

    @classmethod
    def of_censoring(cls, exits: Exits) -> "LifeTable":
        """The reverse estimate G. Events leave the risk set before tied censorings."""
        knots, censorings = np.unique(exits.time[exits.censored], return_counts=True)
        later = len(exits) - np.searchsorted(np.sort(exits.time), knots, "right")
        return cls(knots, later + censorings, censorings, *_extent(exits))

    @cached_property
    def values(self) -> np.ndarray:
        return np.cumprod(1 - self.events / self.at_risk)

    @property
    def end(self) -> float:
        """The curve is known up to here: the last follow-up, or for ever once it is 0."""
        return np.inf if len(self.time) and self.values[-1] == 0 else self.last_time

    def carried(self, times: np.ndarray) -> np.ndarray:
        """The estimate with its last value carried on: for internal sums, never for display."""
        return step_at(self.time, self.values, times, 1.0)

    def just_before(self, times: np.ndarray) -> np.ndarray:
        return np.append(1.0, self.values)[np.searchsorted(self.time, times, "left")]

    def survival(self, times: np.ndarray) -> np.ndarray:
        return np.where(times <= self.end, self.carried(times), np.nan)

    def bound(self, times: np.ndarray) -> np.ndarray:
        """Past the end of follow-up, survival is at most its last value. NaN before."""
        return np.where((times > self.end) & (self.n > 0), self.carried(times), np.nan)

    def thin(self, times: np.ndarray) -> np.ndarray:
        """Where the estimate rests on almost nobody still at risk. One of 0 needs nobody."""
        return (times > self.well_followed) & (self.survival(times) > 0)

    def cumulative_hazard(self, times: np.ndarray) -> np.ndarray:
        """The Nelson-Aalen estimate."""
        return step_at(self.time, np.cumsum(self.events / self.at_risk), times, 0.0)

    def risk(self, at: float) -> Estimate:
        """1 - survival, with Greenwood's standard error and log(-log) limits."""
        times = np.array([at])
        survival, (lower, upper) = self.survival(times)[0], self.interval(times)
        se = survival * np.sqrt(self.log_variance(times)[0])
        return Estimate(float(1 - survival), float(se), float(1 - upper[0]), float(1 - lower[0]))

    def log_variance(self, times: np.ndarray) -> np.ndarray:
        """Greenwood's variance of log survival; NaN once the curve is 0."""
        left = np.where(self.at_risk > self.events, self.at_risk - self.events, np.nan)
        return step_at(self.time, np.cumsum(self.events / (self.at_risk * left)), times, 0.0)

    def interval(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """95% limits on the log(-log) scale; NaN where the estimate is 0 or 1."""
        survival = self.survival(times)
        inside = np.where((survival > 0) & (survival < 1), survival, np.nan)
        spread = np.exp(Z95 * np.sqrt(self.log_variance(times)) / -np.log(inside))
        return inside**spread, inside ** (1 / spread)

    def median(self) -> tuple[float, float, float]:
        """The median and its 95% limits; NaN when not reached."""
        lower, upper = self.interval(self.time)
        return self._halfway(self.values), self._halfway(lower), self._halfway(upper)

    def _halfway(self, curve: np.ndarray) -> float:
        """Where `curve` falls to 1/2. A stretch at exactly 1/2 gives its midpoint."""
        reached = np.flatnonzero(curve <= 0.5 + 1e-10)
        if not len(reached):
            return np.nan
        first = reached[0]
        if curve[first] < 0.5 - 1e-10:
            return float(self.time[first])
        return float(self.time[first] + np.append(self.time, self.last_time)[first + 1]) / 2
