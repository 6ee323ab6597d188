"""A small Cox regression (Efron's ties) for the many one- to five-column fits inside measures.

Calibration slopes, hazard ratios and risk tables are refitted in every bootstrap sample, where
lifelines would dominate the cost.
"""

from dataclasses import dataclass

import numpy as np

from survscore.survival.exits import Exits
from survscore.survival.life_table import step_at

SPLINE_KNOTS = (0.1, 0.5, 0.9)  # Harrell's quantiles for three knots
_NEWTON_STEPS, _HALVINGS = 40, 30
_CONVERGED = 1e-8  # the largest change in a standardised coefficient
_SINGULAR = 1e-7  # information below this means a coefficient that runs off to infinity


@dataclass(frozen=True, eq=False)
class Cox:
    """Coefficients, and the baseline hazard at `centre` with the sums that give its variance."""

    coef: np.ndarray
    covariance: np.ndarray
    centre: np.ndarray
    loglik: float
    time: np.ndarray
    hazard: np.ndarray
    hazard_variance: np.ndarray
    hazard_gradient: np.ndarray

    @property
    def se(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    def cumulative_hazard(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(rows of x, times)."""
        relative = np.exp(np.clip((x - self.centre) @ self.coef, -500, 500))
        return np.outer(relative, step_at(self.time, self.hazard, times, 0.0))

    def log_hazard_terms(self, at: float) -> tuple[float, np.ndarray]:
        """`(v, m)` with var log H(at | x) = v + (x - m)' covariance (x - m); needs an event."""
        last = np.searchsorted(self.time, at, "right") - 1
        gradient = self.hazard_gradient.reshape(len(self.time), len(self.coef))[last]
        hazard = self.hazard[last]
        return self.hazard_variance[last] / hazard**2, self.centre + gradient / hazard


class _Likelihood:
    """Efron's partial likelihood. With r = exp(x'b) and d events tied at one time, it is

        sum over events of x'b - log(S0),    S0 = sum of r at risk - (k / d) sum of r in the tie

    where k = 0, ..., d - 1 numbers the events of the tie. S1 is the same sum of r x, and S1 / S0
    the mean x at risk. Rows are held latest first, so that a risk set is a run from the first row.
    """

    def __init__(self, x: np.ndarray, exits: Exits, stop: float) -> None:
        order = np.argsort(-exits.time, kind="stable")
        backwards = -exits.time[order]
        self.x = x[order]
        self.events = np.flatnonzero(exits.event[order] & (-backwards <= stop))
        # A tie is one distinct event time. `tie` gives each event's, and `starts` its first event.
        ties, self.starts, self.tie, sizes = np.unique(
            backwards[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.times = -ties[::-1]
        self.last_at_risk = np.searchsorted(backwards, ties, "right") - 1
        self.latest_tie_reached = np.searchsorted(ties, backwards, "left")
        position_in_tie = np.arange(len(self.events)) - self.starts[self.tie]
        self.k_over_d = position_in_tie / sizes[self.tie]

    def _risk_set_sums(self, values: np.ndarray) -> np.ndarray:
        """For each event, Efron's sum of `values` (n, d)."""
        at_risk = np.cumsum(values, axis=0)[self.last_at_risk]
        tied = self._per_tie(values[self.events])
        return at_risk[self.tie] - self.k_over_d[:, None] * tied[self.tie]

    def _per_tie(self, per_event: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_event, self.starts)

    def _exposure(self, s0: np.ndarray) -> np.ndarray:
        """The baseline hazard that each row met. A tied event meets only a part of its own tie."""
        up_to_tie = np.cumsum(self._per_tie(1 / s0)[::-1])[::-1]
        exposure = np.append(up_to_tie, 0.0)[self.latest_tie_reached]
        exposure[self.events] -= self._per_tie(self.k_over_d / s0)[self.tie]
        return exposure

    def evaluate(self, coef: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log likelihood, its gradient, and the information.

        The information is the sum over events of the covariance of x at risk. Its second moments
        are added up by row, as r x x' times the row's exposure, which costs n and not n².
        """
        index = self.x @ coef
        index = np.maximum(index - index.max(), -300)  # so that exp neither overflows nor gives 0
        r = np.exp(index)
        s0 = self._risk_set_sums(r[:, None])[:, 0]
        mean = self._risk_set_sums(r[:, None] * self.x) / s0[:, None]
        loglik = index[self.events].sum() - np.log(s0).sum()
        gradient = self.x[self.events].sum(axis=0) - mean.sum(axis=0)
        second_moments = self.x.T @ (self.x * (r * self._exposure(s0))[:, None])
        return float(loglik), gradient, second_moments - mean.T @ mean

    def baseline(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Running sums, in time order, of 1 / S0, 1 / S0² and S1 / S0².

        They are the cumulative hazard as in R's `survfit.coxph`, its variance at fixed `coef`,
        and minus its gradient in `coef`.
        """
        r = np.exp(np.clip(self.x @ coef, -150, 150))
        s0 = self._risk_set_sums(r[:, None])
        mean = self._risk_set_sums(r[:, None] * self.x) / s0
        running = np.cumsum(self._per_tie(np.hstack([1 / s0, s0**-2.0, mean / s0]))[::-1], axis=0)
        return running[:, 0], running[:, 1], running[:, 2:]


def fit_cox(
    x: np.ndarray, exits: Exits, *, ridge: float = 0.0, start: float = -np.inf, stop: float = np.inf
) -> Cox | None:
    """Regress the events with `start < time <= stop` on `x` (n, d), d >= 0.

    None when a coefficient is infinite or undetermined. `ridge` is the precision of a normal prior
    on each standardised coefficient.
    """
    if start > -np.inf:
        x, exits = x[exits.time > start], exits.take(exits.time > start)
    if not (exits.event_times <= stop).any() or (np.ptp(x, axis=0) == 0).any():
        return None
    centre, scale = x.mean(axis=0), x.std(axis=0)
    likelihood = _Likelihood((x - centre) / scale, exits, stop)
    found = _maximised(likelihood, ridge)
    if found is None:
        return None
    coef, loglik, information = found
    covariance = np.linalg.inv(information) / np.outer(scale, scale)
    hazard, variance, gradient = likelihood.baseline(coef)
    time = likelihood.times
    return Cox(coef / scale, covariance, centre, loglik, time, hazard, variance, gradient * scale)


def _maximised(
    likelihood: _Likelihood, ridge: float
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """The coefficients, log likelihood and information, by Newton steps halved until they gain."""
    coef = np.zeros(likelihood.x.shape[1])
    prior = ridge * np.eye(len(coef))
    loglik, gradient, information = likelihood.evaluate(coef)
    for _ in range(_NEWTON_STEPS):
        if (np.linalg.eigvalsh(information + prior) < _SINGULAR).any():
            return None
        step = np.linalg.solve(information + prior, gradient - ridge * coef)
        if np.abs(step).max(initial=0) < _CONVERGED:
            return coef, loglik, information + prior
        current = loglik - ridge * coef @ coef / 2
        for _ in range(_HALVINGS):
            trial = coef + step
            loglik, gradient, information = likelihood.evaluate(trial)
            if loglik - ridge * trial @ trial / 2 >= current - 1e-10 * (1 + abs(current)):
                break
            step /= 2
        coef = trial
    return None


def restricted_cubic_spline(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Harrell's basis for three knots, (n, 2); the linear column alone if knots coincide."""
    a, b, c = knots
    if not a < b < c:
        return x[:, None]
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    bend = cubes @ np.array([1, -(c - a) / (c - b), (b - a) / (c - b)]) / (c - a) ** 2
    return np.column_stack([x, bend])
