"""What is remembered about the development cohort: summaries, never a patient's row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survscore.inputs.options import Options
from survscore.inputs.outcome import Outcome
from survscore.inputs.sample import Intake, Sample
from survscore.model.labels import Labels
from survscore.model.model import Model, sample_for
from survscore.rule import Rule
from survscore.score.points_rule import PointsRule
from survscore.survival.estimate import Estimate


@dataclass(frozen=True)
class Trait:
    """One variable in one cohort: quartiles of a number, or the count at each level or code."""

    variable: str
    quartiles: tuple[float, ...]
    counts: tuple[int, ...]
    missing: int


@dataclass(frozen=True)
class Cohort:
    n: int
    n_events: int
    n_dropped: int
    median_follow_up: float
    traits: tuple[Trait, ...]


@dataclass(frozen=True, eq=False)
class Tally:
    """Patients and events at each of `values`."""

    values: np.ndarray
    n: np.ndarray
    events: np.ndarray


@dataclass(frozen=True, eq=False)
class Record:
    """`origin` is "fitted", "given" (an index or a typed-in card) or "recalibrated".

    `cells` has a tally per item of a card. `totals` tallies a card's totals, or the patients from
    each of some round values of an index up to the next. For each of those, `totals_followed` is
    the last time with enough patients at risk both at or below it and at or above it.
    """

    origin: str
    options: Options
    intake: Intake
    cohort: Cohort
    cells: tuple[Tally, ...]
    totals: Tally
    concordance: Estimate
    group_concordance: Estimate
    hazard_ratios: tuple[Estimate, ...]
    cautions: tuple[str, ...]
    fingerprint: str
    versions: dict[str, str]
    totals_followed: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Developed:
    """All that a result shows and saves."""

    model: Model
    record: Record
    labels: Labels

    @property
    def rule(self) -> Rule:
        return self.model.rule

    def thin(self, index: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(index, times): where risk per total rests on almost nobody, so is an extrapolation."""
        values, followed = self.record.totals.values, self.record.totals_followed
        if followed is None:  # an older file knows only about its groups
            return self.model.curves.thin(times).T[self.model.groups.assign(index)]
        padded = np.concatenate([[-np.inf], followed, [-np.inf]])
        below = padded[np.searchsorted(values, index, "right")]
        above = padded[np.searchsorted(values, index, "left") + 1]
        return (times > np.minimum(below, above)[:, None]) & (times <= self.model.risk.last_time)

    def read(self, table: pd.DataFrame, outcome: str | None = None) -> Sample:
        """A new cohort's rows that have an outcome and an index."""
        given = self.record.intake.outcome if outcome is None else Outcome.parse(outcome)
        missing = "raise" if self.record.options.missing == "raise" else "drop"
        return sample_for(self.rule, given, table, missing)

    @property
    def learned_card(self) -> bool:
        """Whether variables and thresholds were chosen from the data."""
        return self.rule.discrete and self.record.origin == "fitted"


@dataclass(frozen=True)
class LabelledRule:
    """A published score, with no cohort behind it."""

    rule: PointsRule
    labels: Labels
