"""A fitted proportional hazards model as it is kept and saved."""

from dataclasses import dataclass

import numpy as np

from survscore.survival.life_table import step_at


@dataclass(frozen=True, eq=False)
class Hazard:
    """Coefficients, and the baseline hazard at `centre` with the terms that give its variance."""

    coef: np.ndarray
    covariance: np.ndarray
    centre: np.ndarray
    loglik: float
    time: np.ndarray
    hazard: np.ndarray
    hazard_variance: np.ndarray
    hazard_gradient: np.ndarray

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
