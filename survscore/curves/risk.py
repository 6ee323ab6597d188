"""Risk for every value of an index, without groups.

The model is Cox's, with the index as its one predictor. Its log hazard is a straight line, or a
broken line with two knots; and it holds throughout, or is fitted apart in three periods of
follow-up. Each refinement is used only where it is clearly better. No slope is ever negative, so
risk never falls with the index or with time, and neighbouring totals inform one another.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from survscore.survival.cox import Cox
from survscore.survival.estimate import Z95
from survscore.survival.follow_up import FollowUp

_EVENTS_PER_PART = 50
_GAIN_PER_SLOPE = 1.5  # in log likelihood: the 5% point of the test for two more slopes, halved
_RIDGE = 0.01  # keeps a slope finite where the index orders the events perfectly


@dataclass(frozen=True, eq=False)
class Period:
    """The hazard in one stretch of follow-up. `knots` cut the scale of risk into pieces.

    The log hazard has a slope in each piece in `rising`, and is flat in the others.
    """

    cox: Cox
    knots: tuple[float, ...]
    rising: tuple[int, ...]

    @property
    def merit(self) -> float:
        return self.cox.loglik - _GAIN_PER_SLOPE * (len(self.knots) + bool(self.rising))

    def basis(self, risk: np.ndarray) -> np.ndarray:
        return _pieces(risk, self.knots)[:, list(self.rising)]

    def hazard(self, risk: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.cox.cumulative_hazard(self.basis(risk), times)

    def hazard_variance(self, risk: np.ndarray, at: float) -> np.ndarray:
        if at < self.cox.time[0]:
            return np.zeros(len(risk))
        variance, centre = self.cox.log_hazard_terms(at)
        offset = self.basis(risk) - centre
        relative = variance + ((offset @ self.cox.covariance) * offset).sum(axis=1)
        return relative * self.hazard(risk, np.array([at]))[:, 0] ** 2


@dataclass(frozen=True, eq=False)
class RiskModel:
    """`sign` turns the index into risk."""

    periods: tuple[Period, ...]
    sign: int
    last_time: float
    well_followed: float

    @property
    def flat(self) -> bool:
        """Whether risk does not rise with the index at all, so that everyone gets the same."""
        return not any(period.rising for period in self.periods)

    def _hazard(self, index: np.ndarray, times: np.ndarray) -> np.ndarray:
        hazard = np.sum(
            [period.hazard(self.sign * index, times) for period in self.periods], axis=0
        )
        return np.where(np.isnan(index)[:, None] | (times > self.last_time), np.nan, hazard)

    def survival(self, index: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(patients, times); NaN for a missing index and past the follow-up."""
        position, distinct = pd.factorize(index, use_na_sentinel=False)
        return np.exp(-self._hazard(distinct, times)).take(position, axis=0)

    def interval(self, index: np.ndarray, at: float) -> tuple[np.ndarray, np.ndarray]:
        """95% limits of survival on the log(-log) scale, with the index taken as fixed."""
        hazard = self._hazard(index, np.array([at]))[:, 0]
        variance = sum(period.hazard_variance(self.sign * index, at) for period in self.periods)
        spread = np.exp(
            np.minimum(Z95 * np.sqrt(variance) / np.where(hazard > 0, hazard, np.nan), 200)
        )
        return np.exp(-hazard * spread), np.exp(-hazard / spread)


def fit_risk(index: np.ndarray, sign: int, follow_up: FollowUp) -> RiskModel:
    risk = sign * index
    whole = _period(risk, follow_up, -np.inf, np.inf)
    choices = [[whole]]
    if follow_up.n_events >= 3 * _EVENTS_PER_PART and whole.rising:
        inner = [end for end in _thirds(follow_up.event_times) if end < follow_up.event_times.max()]
        ends = itertools.pairwise([-np.inf, *inner, np.inf])
        choices.append([_period(risk, follow_up, start, stop) for start, stop in ends])
    best = max(choices, key=lambda periods: sum(period.merit for period in periods))
    return RiskModel(tuple(best), sign, follow_up.last_time, follow_up.well_followed)


def _period(risk: np.ndarray, follow_up: FollowUp, start: float, stop: float) -> Period:
    """The best shape for the events with `start < time <= stop`."""
    regress = partial(follow_up.cox, ridge=_RIDGE, start=start, stop=stop)
    followed = risk[follow_up.time > start]
    of_events = risk[follow_up.event & (follow_up.time > start) & (follow_up.time <= stop)]
    shapes: list[tuple[float, ...]] = [()]
    if len(of_events) >= 2 * _EVENTS_PER_PART:
        shapes.append(tuple(k for k in _thirds(of_events) if followed.min() < k < followed.max()))
    found = [period for knots in shapes if (period := _rising(risk, regress, knots))]
    if found:
        return max(found, key=lambda period: period.merit)
    flat = regress(np.empty((len(risk), 0)))
    assert flat is not None
    return Period(flat, (), ())


def _rising(
    risk: np.ndarray, regress: Callable[[np.ndarray], Cox | None], knots: tuple[float, ...]
) -> Period | None:
    """The broken line in which each piece that would fall is held flat; None if all are."""
    pieces, rising = _pieces(risk, knots), list(range(len(knots) + 1))
    while rising and (cox := regress(pieces[:, rising])):
        if (cox.coef > 0).all():
            return Period(cox, knots, tuple(rising))
        del rising[int((cox.coef / cox.se).argmin())]
    return None


def _thirds(values: np.ndarray) -> list[float]:
    return np.unique(np.quantile(values, [1 / 3, 2 / 3], method="nearest")).tolist()


def _pieces(risk: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
    return np.clip(risk[:, None], [-np.inf, *knots], [*knots, np.inf])
