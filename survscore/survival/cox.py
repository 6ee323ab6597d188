"""Cox regression with Efron's ties, which with competing events is Fine and Gray's.

With r = exp(x'b), S0 and S1 the sums of r and r x over an event's risk set (`risk_sets.py`), and
S1 / S0 the mean x at risk, the log likelihood is the weighted sum over events of x'b - log(S0).

Variances come from the information, or with sampling weights or competing events from each
patient's influence, as in R's robust ones. Imputation adds to either by Rubin's rules.
"""

from functools import cached_property, partial

import numpy as np

from survscore.survival.exits import Exits, between_tables
from survscore.survival.hazard import Hazard
from survscore.survival.life_table import step_at
from survscore.survival.risk_sets import RiskSets

SPLINE_KNOTS = (0.1, 0.5, 0.9)  # Harrell's quantiles for three knots
_NEWTON_STEPS, _HALVINGS = 40, 30
_CONVERGED = 1e-8  # the largest change in a standardised coefficient
_ENOUGH_WITH_RIDGE = 1e-5  # which itself moves a coefficient by more
_SINGULAR = 1e-7  # information below this means a coefficient that runs off to infinity


class _State:
    """The likelihood at one `coef`, for `z` in the order of the risk sets."""

    def __init__(
        self, z: np.ndarray, sets: RiskSets, observed: np.ndarray, coef: np.ndarray
    ) -> None:
        """`observed` is the weighted sum of `z` over the events."""
        index = z.dot(coef)
        self.coef, self.shift = coef, index.max()
        index = np.maximum(index - self.shift, -300)  # so that exp neither overflows nor gives 0
        self.r = np.exp(index)
        sums = sets.sums(self.r, z)
        self.s0, self.mean = sums[:, 0], sums[:, 1:] / sums[:, :1]
        terms = sets.term_weight
        self.jump = terms / self.s0
        self.loglik = float(observed @ coef - terms @ (self.shift + np.log(self.s0)))
        self.gradient = observed - terms @ self.mean
        # The information sums the covariance of x at risk over the events. Its second moments are
        # added up by row, as r x x' times the hazard that the row met, which costs n and not n².
        self.expected = sets.weight * self.r * sets.exposure(self.jump[:, None])[:, 0]
        self.information = z.T @ (z * self.expected[:, None])
        self.information -= self.mean.T @ (self.mean * terms[:, None])


class Regression:
    """A maximum of the likelihood. Variances and baselines are worked out when asked for."""

    def __init__(
        self, x: np.ndarray, exits: Exits, ridge: float, start: float, stop: float
    ) -> None:
        self._given = x, exits, ridge, start, stop
        self._sets = sets = RiskSets(exits, start, stop)
        self._robust = exits.weight is not None or bool(exits.competing.any())
        x = np.ascontiguousarray(x, dtype=float).take(sets.order, axis=0)
        self.found = len(sets.events) > 0 and all(np.ptp(column) for column in x.T)
        if self.found:
            self.centre = sets.share @ x / sets.share.sum()
            self._scale = np.sqrt(sets.share @ (x - self.centre) ** 2 / sets.share.sum())
            self._z, self._prior = (x - self.centre) / self._scale, ridge * np.eye(x.shape[1])
            self.found = self._maximise(ridge)

    def _maximise(self, ridge: float) -> bool:
        """By Newton steps, halved until they gain."""
        events = self._sets.events
        at = partial(_State, self._z, self._sets, self._sets.weight[events] @ self._z[events])
        state = at(np.zeros(len(self._scale)))
        for _ in range(_NEWTON_STEPS):
            information, coef = state.information + self._prior, state.coef
            if (np.linalg.eigvalsh(information) < _SINGULAR).any():
                return False
            step = np.linalg.solve(information, state.gradient - ridge * coef)
            if np.abs(step).max(initial=0) < (_ENOUGH_WITH_RIDGE if ridge else _CONVERGED):
                self._state, self.coef, self.loglik = state, coef / self._scale, state.loglik
                return True
            current = state.loglik - ridge * coef @ coef / 2
            for _ in range(_HALVINGS):
                state = at(coef + step)
                reached = state.loglik - ridge * state.coef @ state.coef / 2
                if reached >= current - 1e-10 * (1 + abs(current)):
                    break
                step /= 2
        return False

    @cached_property
    def _inverse_information(self) -> np.ndarray:
        inverse = np.linalg.inv(self._state.information + self._prior)
        return inverse / np.outer(self._scale, self._scale)

    @cached_property
    def _influence(self) -> np.ndarray:
        """Each row's influence on `coef`: its score residual over the information."""
        sets, state, z = self._sets, self._state, self._z
        expected_mean = sets.exposure(state.jump[:, None] * state.mean)
        residual = (sets.weight * state.r)[:, None] * expected_mean - state.expected[:, None] * z
        own_mean = self._tie_mean(state.mean)
        residual[sets.events] += sets.weight[sets.events, None] * (z[sets.events] - own_mean)
        return residual * self._scale @ self._inverse_information

    def _tie_mean(self, per_event: np.ndarray) -> np.ndarray:
        sets, terms = self._sets, self._sets.term_weight[:, None]
        return (sets.per_tie(terms * per_event) / sets.per_tie(terms))[sets.tie]

    @cached_property
    def _by_table(self) -> list["Regression"]:
        """The same model on each completed table, if there are several."""
        x, exits, *settings = self._given
        parts = exits.tables() if exits.table is not None else ()
        fits = [Regression(x[rows], part, *settings) for part, rows in parts]
        found = [fit for fit in fits if fit.found]
        return found if len(found) > 1 else []

    @cached_property
    def covariance(self) -> np.ndarray:
        covariance = self._inverse_information
        if self._robust:
            covariance = self._influence.T @ (self._influence / self._sets.share[:, None])
        if self._by_table:
            spread = self._spread(np.array([fit.coef for fit in self._by_table]))
            covariance = covariance + spread.T @ spread
        return covariance

    @staticmethod
    def _spread(by_table: np.ndarray) -> np.ndarray:
        """Deviations whose sums of products are Rubin's term for the variation between tables."""
        m = len(by_table)
        return (by_table - by_table.mean(axis=0)) * np.sqrt((1 + 1 / m) / (m - 1))

    @property
    def se(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    def _running(self, per_event: np.ndarray, stratum: int) -> np.ndarray:
        """Sums up to each event time of one stratum."""
        sets = self._sets
        own = sets.stratum[sets.events[sets.starts]] == stratum
        return np.cumsum(sets.per_tie(per_event)[own][::-1], axis=0)

    def _baseline(self, stratum: int) -> tuple[np.ndarray, np.ndarray]:
        """The event times, and the cumulative hazard at `centre`, as in R's `survfit.coxph`."""
        sets = self._sets
        time = np.unique(sets.time[sets.events][sets.stratum[sets.events] == stratum])
        return time, self._running(self._state.jump, stratum) * np.exp(-self._state.shift)

    def hazard(self, stratum: int = 0) -> Hazard:
        """The model with one stratum's baseline H.

        H errs by `e - g'(error in coef)`, where e is its error at a fixed `coef` and g sums the
        mean x at risk over its jumps. The part of e that goes with `coef` is moved into g, so that
        what is left is independent of it.
        """
        state, unit = self._state, np.exp(-self._state.shift)
        time, hazard = self._baseline(stratum)
        gradient = self._running(state.jump[:, None] * state.mean, stratum) * unit * self._scale
        variance = self._running(state.jump / state.s0, stratum) * unit**2
        with_coef = np.zeros(gradient.shape)
        if self._robust:
            variance, with_coef = self._robust_terms(time, stratum)
            variance, with_coef = variance * unit**2, with_coef * unit
        if self._by_table:
            coefs = np.array([fit.coef for fit in self._by_table])
            errors = np.array([fit._at(self.centre, time, stratum) for fit in self._by_table])
            errors += coefs @ gradient.T
            variance += between_tables(errors)
            with_coef += self._spread(errors).T @ self._spread(coefs)
        moved = with_coef @ np.linalg.pinv(self.covariance)
        variance = np.maximum(variance - (moved * with_coef).sum(axis=1), 0)
        terms = time, hazard, variance, gradient - moved
        return Hazard(self.coef, self.covariance, self.centre, self.loglik, *terms)

    def _at(self, x: np.ndarray, times: np.ndarray, stratum: int) -> np.ndarray:
        return step_at(*self._baseline(stratum), times, 0.0) * np.exp((x - self.centre) @ self.coef)

    def _robust_terms(self, time: np.ndarray, stratum: int) -> tuple[np.ndarray, np.ndarray]:
        """The variance of e at each time, and its covariance with `coef`.

        A row's influence on e is `w (own event / S0 - r * its exposure to jump / S0)`. While it is
        followed that is `-w r A(t)`, with A the running sum of jump / S0. Afterwards it is a
        constant, less `w r B(t) / G(T-)` after a competing event, where B also weighs by G.
        """
        sets, state = self._sets, self._state
        rows, slope = sets.stratum == stratum, (state.jump / state.s0)[:, None]
        uncensored = 1.0 if sets.uncensored is None else sets.uncensored[sets.events, None]
        a, b = (self._running(values, stratum)[:, 0] for values in (slope, uncensored * slope))
        followed = sets.weight * state.r
        lingering = followed * sets.lingering
        constant = lingering * step_at(time, b, sets.time, 0.0)
        constant -= followed * sets.exposure(slope, lingering=False)[:, 0]
        constant[sets.events] += (
            sets.weight[sets.events] * self._tie_mean(1 / state.s0[:, None])[:, 0]
        )
        # A row has left at the event times from this position on.
        left = np.searchsorted(time, sets.time[rows], "left")

        def products(other: np.ndarray) -> tuple[np.ndarray, ...]:
            """Sums of `other` times each part: of those still followed, and twice of the rest."""
            gone = [
                np.bincount(left, (part * other / sets.share)[rows], len(time) + 1).cumsum()
                for part in (followed, constant, lingering)
            ]
            return gone[0][-1] - gone[0][:-1], gone[1][:-1], gone[2][:-1]

        _, constants, mixed = products(constant)
        variance = a**2 * products(followed)[0] + constants - 2 * b * mixed
        variance += b**2 * products(lingering)[2]
        with_coef = np.zeros((len(time), len(self.coef)))
        for k, influence in enumerate(self._influence.T):
            still, fixed, growing = products(influence)
            with_coef[:, k] = fixed - a * still - b * growing
        return variance, with_coef


def fit_cox(
    x: np.ndarray, exits: Exits, *, ridge: float = 0.0, start: float = -np.inf, stop: float = np.inf
) -> Regression | None:
    """Regress the events with `start < time <= stop` on `x` (n, d), d >= 0.

    None when a coefficient is infinite or undetermined. `ridge` is the precision of a normal prior
    on each standardised coefficient.
    """
    regression = Regression(x, exits, ridge, start, stop)
    return regression if regression.found else None


def restricted_cubic_spline(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Harrell's basis for three knots, (n, 2); the linear column alone if knots coincide."""
    a, b, c = knots
    if not a < b < c:
        return x[:, None]
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    bend = cubes @ np.array([1, -(c - a) / (c - b), (b - a) / (c - b)]) / (c - a) ** 2
    return np.column_stack([x, bend])
