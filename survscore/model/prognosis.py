"""A rule that gives each patient an index, with the groups and survival that belong to it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survscore.curves.family import Curves, fit_curves
from survscore.curves.risk import RiskModel, fit_risk
from survscore.errors import SurvscoreError, listed
from survscore.groups.grouping import Groups, find_groups
from survscore.inputs import checks
from survscore.inputs.options import Options
from survscore.inputs.outcome import Outcome
from survscore.inputs.sample import Sample, replay_sample
from survscore.inputs.variables import Values, Variable
from survscore.numerics.kaplan_meier import KaplanMeier
from survscore.numerics.pairs import Pairs
from survscore.score.card import Card
from survscore.svm.index import SvmIndex
from survscore.tuning import Search, Tuning


@dataclass(frozen=True)
class GivenIndex:
    """A prognostic index that is already in the table."""

    variable: Variable
    sign: int

    @classmethod
    def of(cls, sample: Sample, direction: str | None) -> "GivenIndex":
        """The sample's one variable. Unless told its direction, the one that fits the data."""
        variable, names = sample.variables[0], [v.name for v in sample.variables]
        if len(names) > 1 or not variable.is_number:
            raise SurvscoreError(
                f"Groups are made from one index of numbers, not from {listed(names)}. Use fit_ics "
                f"for several predictors, and ordered_survival for groups that exist."
            )
        if variable.cuts:
            raise SurvscoreError("Give the groups' limits as grouping=[...], not through cuts().")
        sign = variable.trend
        if direction is not None:
            sign = (
                1 if checks.one_of("direction", direction, ["risk", "survival"]) == "risk" else -1
            )
        if sign * variable.trend < 0:
            raise SurvscoreError(f"direction='{direction}' conflicts with the formula's marker.")
        surplus = Pairs(sample.time, sample.event).surplus(sample.values[variable.name])
        return cls(variable, sign or (-1 if surplus < 0 else 1))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.variable,)

    @property
    def needed(self) -> list[str]:
        return [self.variable.name]

    def evaluate(self, values: Values, n: int) -> np.ndarray:
        return values[self.variable.name]


#: Each has `variables`, the `needed` ones among them, `evaluate`, and a `sign` that is +1 for risk.
Rule = Card | SvmIndex | GivenIndex


def index_of(rule: Rule, sample: Sample) -> np.ndarray:
    return rule.evaluate(sample.values, len(sample))


def sample_for(rule: Rule, outcome: Outcome, table: pd.DataFrame, missing: str = "drop") -> Sample:
    """The rows of a new table that have an outcome and an index."""
    return replay_sample(outcome, rule.variables, table, rule.needed, missing)


@dataclass(frozen=True, eq=False)
class Origin:
    """A cohort that a model learned from, as the life tables of the groups that it then had."""

    groups: Groups
    tables: tuple[KaplanMeier, ...]


@dataclass(frozen=True, eq=False)
class Model:
    """`search` is step 1's and `grouping` step 2's. A fitted card keeps its `unrounded` steps.

    A recalibrated model remembers its `earlier` cohorts, on which no validation is external.
    """

    rule: Rule
    groups: Groups
    curves: Curves
    risk: RiskModel
    unrounded: Card | None
    search: Search
    grouping: Search
    earlier: tuple[Origin, ...] = ()

    @classmethod
    def around(
        cls,
        rule: Rule,
        sample: Sample,
        options: Options,
        search: Search | None = None,
        unrounded: Card | None = None,
    ) -> "Model":
        """Steps 2 to 4 of Algorithm 1, which are the same for every rule."""
        index = index_of(rule, sample)
        groups, grouping = find_groups(index, rule.sign, sample, options)
        curves = fit_curves(
            sample.time, sample.event, groups.assign(index), sample.patient, options
        )
        risk = fit_risk(index, rule.sign, sample.time, sample.event)
        return cls(rule, groups, curves, risk, unrounded, search or Search(), grouping)

    @property
    def horizons(self) -> np.ndarray:
        return np.array(self.curves.horizons)

    @property
    def origins(self) -> tuple[Origin, ...]:
        return (*self.earlier, Origin(self.groups, self.curves.tables))

    @property
    def first_search(self) -> Search:
        """That of step 1, or of step 2 where the rule was given."""
        return self.search if self.search.settings else self.grouping

    @property
    def tuning(self) -> Tuning | None:
        return self.first_search.tuning

    @property
    def index_name(self) -> str:
        return "points" if isinstance(self.rule, Card) else "index"

    def group_survival(self, group: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(patients, times) from the smooth curves; NaN for a missing group."""
        table = np.column_stack([self.curves.survival(times), np.full(len(times), np.nan)])
        return table.take(group, axis=1).T

    def group_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """A card's lowest and highest total in each group; otherwise `lower <= index < upper`."""
        lower, upper = self.groups.limits()
        if not isinstance(self.rule, Card):
            return lower, upper
        totals = self.rule.possible_totals()
        return totals[np.searchsorted(totals, lower)], totals[np.searchsorted(totals, upper) - 1]
