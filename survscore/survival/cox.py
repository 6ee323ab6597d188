"""A small Cox regression (Efron's ties) for the many one- to five-column fits inside measures.

The Cox model that users compare with is lifelines'. This one exists because calibration slopes
and risk tables are refitted in every bootstrap sample, where that would dominate the cost.
"""

from dataclasses import dataclass

import numpy as np

from survscore.survival.life_table import step_at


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
    """Efron's partial likelihood. Rows are held latest first, so that risk sets are prefixes."""

    def __init__(self, x: np.ndarray, time: np.ndarray, event: np.ndarray) -> None:
        order = np.argsort(-time, kind="stable")
        self.x, backwards = x[order], -time[order]
        self.events = np.flatnonzero(event[order])
        knots, self.starts, self.tie, self.tied = np.unique(
            backwards[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.knots = -knots
        self.last = np.searchsorted(backwards, knots, "right") - 1
        self.first_knot = np.searchsorted(knots, backwards, "left")
        self.share = (np.arange(len(self.events)) - self.starts[self.tie]) / self.tied[self.tie]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """For each event, the sum of `values` (n, d) over its risk set, less its share of ties."""
        at_risk = np.cumsum(values, axis=0)[self.last]
        tied = np.add.reduceat(values[self.events], self.starts)
        return at_risk[self.tie] - self.share[:, None] * tied[self.tie]

    def evaluate(self, coef: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Log likelihood, score and information."""
        index = self.x @ coef
        index = np.maximum(index - index.max(), -300)
        weight = np.exp(index)
        total = self._sums(weight[:, None])[:, 0]
        mean = self._sums(weight[:, None] * self.x) / total[:, None]
        jumps = np.add.reduceat(1 / total, self.starts)
        exposure = np.append(np.cumsum(jumps[::-1])[::-1], 0.0)[self.first_knot]
        exposure[self.events] -= np.add.reduceat(self.share / total, self.starts)[self.tie]
        information = self.x.T @ (self.x * (weight * exposure)[:, None]) - mean.T @ mean
        loglik = index[self.events].sum() - np.log(total).sum()
        return float(loglik), self.x[self.events].sum(axis=0) - mean.sum(axis=0), information

    def baseline(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cumulative hazard, its variance at fixed `coef`, and minus its gradient; in time order.

        Tied events take Efron's increments, as in R's `survfit.coxph`.
        """
        weight = np.exp(np.clip(self.x @ coef, -150, 150))
        total = self._sums(weight[:, None])
        mean = self._sums(weight[:, None] * self.x) / total
        terms = np.add.reduceat(np.hstack([1 / total, total**-2.0, mean / total]), self.starts)
        running = np.cumsum(terms[::-1], axis=0)
        return running[:, 0], running[:, 1], running[:, 2:]


def fit_cox(x: np.ndarray, time: np.ndarray, event: np.ndarray, ridge: float = 0.0) -> Cox | None:
    """Fit on `x` (n, d), d >= 0. None when a coefficient is infinite or undetermined.

    `ridge` is the precision of a normal prior on each standardised coefficient.
    """
    centre, scale = x.mean(axis=0), x.std(axis=0)
    if not event.any() or (np.ptp(x, axis=0) == 0).any():
        return None
    likelihood = _Likelihood((x - centre) / scale, time, event)
    prior = ridge * np.eye(x.shape[1])
    coef = np.zeros(x.shape[1])
    loglik, score, information = likelihood.evaluate(coef)
    for _ in range(40):
        if (np.linalg.eigvalsh(information + prior) < 1e-7).any():
            return None
        step = np.linalg.solve(information + prior, score - ridge * coef)
        if np.abs(step).max(initial=0) < 1e-8:
            break
        current = loglik - ridge * coef @ coef / 2
        for _ in range(30):
            trial = coef + step
            loglik, score, information = likelihood.evaluate(trial)
            if loglik - ridge * trial @ trial / 2 >= current - 1e-10 * (1 + abs(current)):
                break
            step /= 2
        coef = trial
    else:
        return None
    covariance = np.linalg.inv(information + prior) / np.outer(scale, scale)
    hazard, variance, gradient = likelihood.baseline(coef)
    time = likelihood.knots[::-1].copy()
    return Cox(coef / scale, covariance, centre, loglik, time, hazard, variance, gradient * scale)


def restricted_cubic_spline(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Harrell's basis for three knots, (n, 2); the linear column alone if knots coincide."""
    a, b, c = knots
    if not a < b < c:
        return x[:, None]
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    bend = cubes @ np.array([1, -(c - a) / (c - b), (b - a) / (c - b)]) / (c - a) ** 2
    return np.column_stack([x, bend])
