"""The one type for follow-up. Every fit, curve and measure asks it for its estimates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survscore.survival.cox import Cox, fit_cox
from survscore.survival.exits import Exits
from survscore.survival.horizon import Horizon
from survscore.survival.life_table import LifeTable
from survscore.survival.pairs import Pairs


@dataclass(frozen=True, eq=False)
class FollowUp(Exits):
    @cached_property
    def pairs(self) -> Pairs:
        """The comparable pairs."""
        return Pairs(self)

    def incidence(self) -> LifeTable:
        """The observed course of the event over time."""
        return LifeTable.fit(self)

    def incidence_by(self, group: np.ndarray, n_groups: int) -> tuple[LifeTable, ...]:
        """`incidence` in each of the groups 0, 1, ..., `n_groups` - 1."""
        return tuple(self.take(group == g).incidence() for g in range(n_groups))

    def censoring(self) -> LifeTable:
        """G, the chance of being still uncensored."""
        return LifeTable.of_censoring(self)

    def at(self, horizon: float) -> Horizon:
        return Horizon(self, float(horizon))

    def cox(
        self, x: np.ndarray, *, ridge: float = 0.0, start: float = -np.inf, stop: float = np.inf
    ) -> Cox | None:
        """The regression of the events with `start < time <= stop` on `x`; see `fit_cox`."""
        return fit_cox(x, self, ridge=ridge, start=start, stop=stop)

    def median_follow_up(self) -> float:
        """By reverse Kaplan-Meier, as R gives it; NaN when not reached."""
        return replace(self, status=self.censored.astype(np.int8)).incidence().median()[0]

    def inverse_censoring_weights(self) -> np.ndarray:
        """Each patient's term in eq. 6, `event / G(time-)`. Their mean up to t is the risk by t."""
        return self.event / self.censoring().just_before(self.time)

    def expected_events(self) -> np.ndarray:
        """The Nelson-Aalen hazard up to each patient's own time."""
        return self.incidence().cumulative_hazard(self.time)
