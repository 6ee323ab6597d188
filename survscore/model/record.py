"""What is remembered about the development cohort: summaries, never a patient's row."""

from dataclasses import dataclass

import numpy as np

from survscore.inputs.options import Options
from survscore.inputs.sample import Intake
from survscore.model.labels import Labels
from survscore.model.prognosis import Model
from survscore.numerics.kaplan_meier import Z95
from survscore.score.card import Card


@dataclass(frozen=True)
class Estimate:
    """A measure with its standard error and 95% interval.

    One that is undefined is NaN throughout, and `note` says why.

    Examples
    --------
    >>> print(Estimate.normal(0.7, 0.01))
    0.700 (95% CI 0.680 to 0.720)
    """

    estimate: float
    se: float
    lower: float
    upper: float
    note: str = ""

    @classmethod
    def normal(
        cls, estimate: float, se: float, low: float = -np.inf, high: float = np.inf
    ) -> "Estimate":
        lower, upper = np.clip([estimate - Z95 * se, estimate + Z95 * se], low, high).tolist()
        return cls(float(estimate), float(se), lower, upper)

    @classmethod
    def undefined(cls, note: str) -> "Estimate":
        return cls(np.nan, np.nan, np.nan, np.nan, note)

    def __str__(self) -> str:
        if np.isnan(self.estimate):
            return f"undefined: {self.note}"
        return f"{self.estimate:.3f} (95% CI {self.lower:.3f} to {self.upper:.3f})"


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
    each of some round values of an index up to the next.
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


@dataclass(frozen=True, eq=False)
class Developed:
    """All that a result shows and saves."""

    model: Model
    record: Record
    labels: Labels


@dataclass(frozen=True)
class TypedCard:
    """A published score, with no cohort behind it."""

    card: Card
    labels: Labels
