"""Sums over who is at risk at each event, for Cox's model and for Fine and Gray's.

A patient is at risk at t if their time is at least t, and in the same stratum. One who had a
competing event at T < t stays at risk with the weight G(t-) / G(T-). With d events tied at t,
Efron's k-th sum, k = 0, ..., d - 1, leaves out k / d of each of them.
"""

import numpy as np

from survscore.survival.exits import Exits
from survscore.survival.life_table import LifeTable


class RiskSets:
    """Rows are held in `order`: by stratum and latest first, so a risk set is a run of rows.

    Only the events with `start < time <= stop` count. Values per event follow `events`.
    """

    def __init__(self, exits: Exits, start: float = -np.inf, stop: float = np.inf) -> None:
        rows = np.flatnonzero((exits.time > start) | exits.competing)
        stratum = exits.stratum_number
        self.order = rows[np.lexsort((-exits.time[rows], stratum[rows]))]
        own = exits.take(self.order)
        self.time, self.stratum, self.share = own.time, stratum[self.order], own.share
        self.weight = exits.evidence[self.order]
        self.events = np.flatnonzero(own.event & (own.time <= stop))
        new_stratum = np.diff(self.stratum, prepend=-1) != 0
        self._edges = np.append(np.flatnonzero(new_stratum), len(own))

        # A run is the rows of one stratum with one time, and a tie is the events of one run.
        new_run = new_stratum | (np.diff(self.time, prepend=np.inf) != 0)
        run = new_run.cumsum() - 1
        new_tie = np.diff(run[self.events], prepend=-1) != 0
        self.starts, self.tie = np.flatnonzero(new_tie), new_tie.cumsum() - 1
        tie_run = run[self.events[self.starts]]
        self._last_at_risk = np.append(np.flatnonzero(new_run)[1:], len(own))[tie_run] - 1
        self._last_of_event = self._last_at_risk[self.tie]

        # The rows of an imputed patient are parts of one event, and share its k.
        share = self.share[self.events]
        d, earlier = self.per_tie(share)[self.tie], share.cumsum() - share
        self.k_over_d = np.floor(earlier - earlier[self.starts][self.tie] + 1e-6) / d
        #: As in R, each of a tie's terms has the mean weight of its events.
        self.term_weight = share * self.per_tie(self.weight[self.events])[self.tie] / d

        self.uncensored, self.lingering = None, np.zeros(len(own))
        if own.competing.any():
            self.uncensored = LifeTable.of_censoring(exits).just_before(self.time)
            self.lingering = own.competing / self.uncensored

    def per_tie(self, per_event: np.ndarray) -> np.ndarray:
        untied = len(self.starts) == len(self.events)
        return per_event if untied else np.add.reduceat(per_event, self.starts)

    def sums(self, r: np.ndarray, z: np.ndarray) -> np.ndarray:
        """For each event, Efron's weighted sums of `r` and of `r` times each column of `z`."""
        from survscore.survival.compiled import efron_sums

        weight, last = self.weight * r, self._last_of_event
        sums = efron_sums(z, weight, self._edges, self.events, last, self.k_over_d)
        if self.uncensored is not None:
            lingering = (self.lingering * weight)[:, None] * np.column_stack([np.ones(len(z)), z])
            sums += self.uncensored[last, None] * (self._running(lingering, -1) - lingering)[last]
        return sums

    def exposure(self, per_event: np.ndarray, *, lingering: bool = True) -> np.ndarray:
        """For each row, the sum of `per_event` (events, d) over the risk sets that it is in.

        It is the transpose of `sums`, without the rows' own weights.
        """
        jumps = np.zeros((len(self.time), per_event.shape[1]))
        jumps[self._last_at_risk] = self.per_tie(per_event)
        exposure = self._running(jumps, -1)
        if len(self.starts) < len(self.events):
            exposure[self.events] -= self.per_tie(self.k_over_d[:, None] * per_event)[self.tie]
        if self.uncensored is not None and lingering:
            jumps *= self.uncensored[:, None]
            exposure += self.lingering[:, None] * (self._running(jumps, 1) - jumps)
        return exposure

    def expected_events(self) -> np.ndarray:
        """Each row's Nelson-Aalen hazard, in the rows' first order. Ties get no correction."""
        self.k_over_d = np.zeros(len(self.events))
        at_risk = self.sums(np.ones(len(self.time)), np.empty((len(self.time), 0)))
        expected = np.empty(len(self.time))
        expected[self.order] = self.exposure(self.term_weight[:, None] / at_risk)[:, 0]
        return expected

    def _running(self, values: np.ndarray, way: int) -> np.ndarray:
        """Running sums within each stratum: from its latest row (+1) or its earliest (-1)."""
        from survscore.survival.compiled import running_sums

        return running_sums(np.ascontiguousarray(values), self._edges, way)
