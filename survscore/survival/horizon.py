"""One cohort at one horizon t, with the weights that undo its censoring.

G is the censoring curve of this very cohort. A case had the event by t and weighs 1 / G(T-). A
control outlived t and weighs 1 / G(t), or had a competing event by t and weighs 1 / G(T-). Anyone
censored earlier weighs nothing. These weights come on top of the patients' own.
"""

from functools import cached_property

import numpy as np

from survscore.survival.cox import Regression, fit_cox
from survscore.survival.estimate import Estimate
from survscore.survival.exits import Exits
from survscore.survival.life_table import LifeTable


class Horizon:
    def __init__(self, exits: Exits, at: float) -> None:
        self.exits, self.at = exits.within(None), at
        self.case = exits.event & (exits.time <= at)
        # Where follow-up ends exactly at t, G(t) is 0. Those censored at t are then the controls,
        # and weigh 1 / G(t-).
        self._closing = at == exits.last_time
        if self._closing:
            self._outlived = (exits.time == at) & ~self.case
        else:
            self._outlived = exits.time > at
        self.control = self._outlived | exits.competing

    @cached_property
    def _censoring(self) -> LifeTable:
        return LifeTable.of_censoring(self.exits)

    @cached_property
    def weight(self) -> np.ndarray:
        at, censoring = np.array([self.at]), self._censoring
        (uncensored,) = censoring.just_before(at) if self._closing else censoring.carried(at)
        weight = ~self.exits.censored / censoring.just_before(self.exits.time)
        weight[self._outlived] = 1 / uncensored if uncensored else 0
        return weight

    @cached_property
    def observed(self) -> Estimate:
        """The risk of the event by the horizon."""
        return LifeTable.fit(self.exits, brief=True).risk(self.at)

    def life_table(self, rows: np.ndarray) -> LifeTable:
        return LifeTable.fit(self.exits.take(rows))

    def where_known(self, risk: np.ndarray) -> tuple["Horizon", np.ndarray]:
        """The patients who were given a risk, and their rows; everyone, if nobody was."""
        rows = ~np.isnan(risk)
        if rows.all() or not rows.any():
            return self, np.ones(len(risk), dtype=bool)
        return Horizon(self.exits.take(rows), self.at), rows

    def cox(self, x: np.ndarray) -> Regression | None:
        """The regression of the events up to the horizon."""
        return fit_cox(x, self.exits, stop=self.at)

    def obstacle(self, risk: np.ndarray, *, both: bool = True) -> str:
        """Why nothing can be estimated here, or "". With `both`, cases and controls are needed."""
        if self.at > self.exits.last_time:
            return f"follow-up ends at {self.exits.last_time:.4g}, before the horizon"
        if np.isnan(risk).any():
            return "the model gives some patients no risk at this horizon"
        if both and not self.case.any():
            return "nobody had the event by the horizon"
        if both and not self.control.any():
            return "nobody outlived the horizon"
        return ""

    @property
    def small_sample_factor(self) -> float:
        """A standard error of a mean divides by n - 1, where Greenwood's divides by n."""
        return float(np.sqrt(self.exits.n / max(self.exits.n - 1, 1)))

    def influence(self, terms: np.ndarray) -> np.ndarray:
        """Each patient's influence on the mean of `terms`, which include `weight`.

        G was estimated from the same patients, so patient i contributes

            terms[i] + sum over censoring times s of L(s) / Y(s) * (dN_i(s) - Y_i(s) dN(s) / Y(s))

        where Y counts those at risk, dN counts censorings, and L(s) sums the terms of those who
        leave after s, whose weights a censoring at s raises. All sums are weighted.
        """
        mass, (order, first_later, per_patient, hazard, reached) = self.exits.mass, self._layout
        from_row_on = np.append(np.cumsum((mass * terms)[order][::-1])[::-1], 0.0)
        effect = from_row_on[first_later] * per_patient
        own_censoring = self.exits.censored * np.append(0.0, effect)[reached]
        expected = np.append(0.0, np.cumsum(effect * hazard))[reached]
        total = terms + own_censoring - expected
        return mass / mass.sum() * (total - self.exits.mean(total)) * self.small_sample_factor

    @cached_property
    def _layout(self) -> tuple[np.ndarray, ...]:
        """What `influence` needs of the follow-up alone.

        That is the rows in time order; for each censoring time s the first later row, 1 / Y(s) and
        dN(s) / Y(s); and the last s that each patient reached, counted from 1.
        """
        censoring, order = self._censoring, np.argsort(self.exits.time, kind="stable")
        time, mass = self.exits.time[order], self.exits.mass[order]
        at_risk = np.cumsum(mass[::-1])[::-1][np.searchsorted(time, censoring.time, "left")]
        in_weights = censoring.time < self.at if self._closing else censoring.time <= self.at
        return (
            order,
            np.searchsorted(time, censoring.time, "right"),
            in_weights / at_risk,
            censoring.events / at_risk,
            np.searchsorted(censoring.time, self.exits.time, "right"),
        )
