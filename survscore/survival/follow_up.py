"""The one type for follow-up. Every fit, curve and measure asks it for its estimates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survscore.survival.cox import Regression, fit_cox
from survscore.survival.exits import Exits
from survscore.survival.horizon import Horizon
from survscore.survival.life_table import LifeTable
from survscore.survival.pairs import Pairs
from survscore.survival.risk_sets import RiskSets


@dataclass(frozen=True, eq=False)
class FollowUp(Exits):
    @cached_property
    def pairs(self) -> Pairs:
        """The comparable pairs."""
        return Pairs(self)

    @property
    def regression_name(self) -> str:
        return "Fine-Gray" if self.competes else "Cox"

    def incidence(self) -> LifeTable:
        """The observed course of the event over time."""
        return LifeTable.fit(self)

    def incidence_by(
        self, group: np.ndarray, n_groups: int, *, brief: bool = False
    ) -> tuple[LifeTable, ...]:
        """`incidence` in each of the groups 0, 1, ..., `n_groups` - 1; see `LifeTable.fit`."""
        return tuple(LifeTable.fit(self.take(group == g), brief=brief) for g in range(n_groups))

    def censoring(self) -> LifeTable:
        """G, the chance of being still uncensored."""
        return LifeTable.of_censoring(self)

    def at(self, horizon: float) -> Horizon:
        return Horizon(self, float(horizon))

    def cox(
        self, x: np.ndarray, *, ridge: float = 0.0, start: float = -np.inf, stop: float = np.inf
    ) -> Regression | None:
        """The regression of the events with `start < time <= stop` on `x`; see `fit_cox`."""
        return fit_cox(x, self, ridge=ridge, start=start, stop=stop)

    def median_follow_up(self) -> float:
        """By reverse Kaplan-Meier, as R gives it; NaN when not reached."""
        turned = replace(self, status=self.censored.astype(np.int8), competes=False)
        return turned.once().incidence().median()[0]

    def inverse_censoring_weights(self) -> np.ndarray:
        """Each patient's term in eq. 6, `event / G(time-)`. Their mean up to t is the risk by t."""
        return self.event / self.censoring().just_before(self.time)

    def expected_events(self) -> np.ndarray:
        """The Nelson-Aalen hazard, within their stratum, that each patient was exposed to."""
        return RiskSets(self).expected_events()

    def event_free_to_the_end(self) -> "FollowUp":
        """For methods that model time itself: a competing event means none by the last time."""
        if not self.competing.any():
            return self
        return replace(self, time=np.where(self.competing, self.last_time, self.time))
