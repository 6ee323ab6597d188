"""Predicted curves beside Kaplan-Meier steps, ready to draw."""

from dataclasses import dataclass

import numpy as np

from survscore.curves.family import Curves
from survscore.survival.life_table import LifeTable, by_group


@dataclass(frozen=True, eq=False)
class Overlay:
    """`predicted` is (times, groups). Without the patients' `follow_up`, nobody can be counted."""

    time: np.ndarray
    predicted: np.ndarray
    tables: tuple[LifeTable, ...]
    follow_up: tuple[np.ndarray, ...] | None

    @classmethod
    def of_cohort(
        cls,
        times: np.ndarray,
        predicted: np.ndarray,
        time: np.ndarray,
        event: np.ndarray,
        group: np.ndarray,
    ) -> "Overlay":
        n_groups = predicted.shape[1]
        follow_up = tuple(np.sort(time[group == g]) for g in range(n_groups))
        return cls(times, predicted, by_group(time, event, group, n_groups), follow_up)

    @classmethod
    def of_curves(
        cls, curves: Curves, patients: tuple[np.ndarray, np.ndarray, np.ndarray] | None
    ) -> "Overlay":
        """Over the time, event and group of `patients`, or else the curves' own life tables."""
        times, predicted = curves.smooth.time, curves.smooth.survival
        if patients is None:
            return cls(times, predicted, curves.tables, None)
        return cls.of_cohort(times, predicted, *patients)

    def steps(self, group: int) -> tuple[np.ndarray, ...]:
        """Times, survival and 95% limits of one group, from 0 to its last follow-up."""
        table = self.tables[group]
        times = np.concatenate(
            [[0.0], table.time[:: len(table.time) // 1500 + 1], [table.last_time]]
        )
        return times, np.append(1.0, table.survival(times[1:])), *table.interval(times)

    def at_risk(self, times: np.ndarray) -> list[np.ndarray]:
        """For each group, the patients with time >= each of `times`."""
        return [len(own) - np.searchsorted(own, times, "left") for own in self.follow_up or ()]
