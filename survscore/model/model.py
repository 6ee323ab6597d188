"""A rule that gives each patient an index, with the groups and survival that belong to it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survscore.curves.family import Curves, fit_curves
from survscore.curves.risk import RiskModel, fit_risk
from survscore.groups.find import find_groups
from survscore.groups.limits import Groups
from survscore.inputs.options import Options
from survscore.inputs.outcome import Outcome
from survscore.inputs.sample import Sample, replay_sample
from survscore.model.given import GivenRule
from survscore.score.points_rule import PointsRule
from survscore.survival.life_table import LifeTable
from survscore.svm.rule import SvmRule
from survscore.tuning.search import Search, Tuning

#: Each has `variables`, the `needed` ones among them, `evaluate`, and a `sign` that is +1 for risk.
Rule = PointsRule | SvmRule | GivenRule


def index_of(rule: Rule, sample: Sample) -> np.ndarray:
    return rule.evaluate(sample.values, len(sample))


def sample_for(rule: Rule, outcome: Outcome, table: pd.DataFrame, missing: str = "drop") -> Sample:
    """The rows of a new table that have an outcome and an index."""
    return replay_sample(outcome, rule.variables, table, rule.needed, missing)


@dataclass(frozen=True, eq=False)
class Origin:
    """A cohort that a model learned from, as the life tables of the groups that it then had."""

    groups: Groups
    tables: tuple[LifeTable, ...]


@dataclass(frozen=True, eq=False)
class Model:
    """`search` is step 1's and `grouping` step 2's. A fitted card keeps its `unrounded` steps.

    A recalibrated model remembers its `earlier` cohorts, on which no validation is external.
    """

    rule: Rule
    groups: Groups
    curves: Curves
    risk: RiskModel
    unrounded: PointsRule | None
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
        unrounded: PointsRule | None = None,
    ) -> "Model":
        """Steps 2 to 4 of Algorithm 1, which are the same for every rule."""
        index = index_of(rule, sample)
        groups, grouping = find_groups(index, rule.sign, sample, options)
        curves = fit_curves(sample.follow_up, groups.assign(index), options)
        risk = fit_risk(index, rule.sign, sample.follow_up)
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
        return "points" if isinstance(self.rule, PointsRule) else "index"

    def group_survival(self, group: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(patients, times) from the smooth curves; NaN for a missing group."""
        table = np.column_stack([self.curves.survival(times), np.full(len(times), np.nan)])
        return table.take(group, axis=1).T

    def group_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """A card's lowest and highest total in each group; otherwise `lower <= index < upper`."""
        lower, upper = self.groups.limits()
        if not isinstance(self.rule, PointsRule):
            return lower, upper
        totals = self.rule.possible_totals()
        return totals[np.searchsorted(totals, lower)], totals[np.searchsorted(totals, upper) - 1]
