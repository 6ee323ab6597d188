"""When and how each patient left a study. `FollowUp` adds what can be estimated from it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

CENSORED, EVENT = 0, 1
#: A figure rests on almost nobody once fewer patients than this are still at risk.
FEW = 10


@dataclass(frozen=True, eq=False)
class Exits:
    """A row per patient. Copies of one, as in a bootstrap sample, share their `patient` number."""

    time: np.ndarray
    status: np.ndarray
    patient: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, status: np.ndarray) -> Self:
        return cls(time, status.astype(np.int8), np.arange(len(time)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Parts of one cohort, one after another."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: np.ndarray) -> Self:
        """The rows of a mask, or at these positions."""
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    def renumbered(self) -> Self:
        """With the patients numbered in the order of the rows."""
        return replace(self, patient=np.arange(len(self)))

    @cached_property
    def event(self) -> np.ndarray:
        return self.status == EVENT

    @cached_property
    def censored(self) -> np.ndarray:
        return self.status == CENSORED

    @property
    def n_events(self) -> int:
        return int(self.event.sum())

    @property
    def event_times(self) -> np.ndarray:
        return self.time[self.event]

    @property
    def last_time(self) -> float:
        return float(self.time.max(initial=-np.inf))

    @property
    def well_followed(self) -> float:
        """The last time at which `FEW` patients are at risk."""
        return float(np.partition(self.time, -FEW)[-FEW]) if len(self) >= FEW else -np.inf

    def at_risk(self, times: np.ndarray) -> np.ndarray:
        """The number of patients with time >= each of `times`."""
        return len(self) - np.searchsorted(np.sort(self.time), times, "left")
