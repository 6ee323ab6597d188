"""Algorithm 1 of the paper, as a value that can be run on any sample."""

from dataclasses import dataclass, replace

import pandas as pd

from survscore.curves.family import fit_curves
from survscore.curves.risk import fit_risk
from survscore.groups.find import find_groups
from survscore.inputs.formula import parse_formula
from survscore.inputs.options import Options, Run, ScoreOptions, SvmOptions
from survscore.inputs.sample import Sample, learn_sample
from survscore.model.development import record_of
from survscore.model.labels import Labels
from survscore.model.model import Model
from survscore.model.record import Developed
from survscore.rule import Rule
from survscore.score.fit import fit_card
from survscore.score.points_rule import PointsRule
from survscore.svm.rule import fit_index
from survscore.tuning.search import Search

QUIETLY = Run()


@dataclass(frozen=True, eq=False)
class Procedure:
    """Step 1 learns a rule by `options.method`, unless the rule is `given`."""

    options: Options
    given: Rule | None = None

    @classmethod
    def behind(cls, fit: Developed) -> "Procedure":
        """The procedure that made `fit`, held to its horizons."""
        options = replace(fit.record.options, horizons=fit.model.curves.horizons)
        return cls(options, None if options.method else fit.model.rule)

    def read(self, formula: str, table: pd.DataFrame) -> Sample:
        """A development sample. Only predictors that a method may choose among are screened."""
        method = self.options.method
        screened = method is not None and method.screens
        parsed = parse_formula(formula, table)
        return learn_sample(parsed, table, self.options.missing, unused=None if screened else {})

    def run(self, sample: Sample, run: Run = QUIETLY) -> Model:
        """Step 1 finds a rule. Steps 2 to 4 add groups and curves, alike for every rule."""
        rule, unrounded, search = self._rule(sample, run)
        index, follow_up = rule.index(sample), sample.follow_up
        found = find_groups(index, rule.risk_sign, sample, self.options)
        curves = fit_curves(follow_up, found.groups.assign(index), self.options)
        risk = fit_risk(index, rule.risk_sign, follow_up)
        return Model(rule, found.groups, curves, risk, unrounded, search, found.search)

    def develop(self, sample: Sample, labels: Labels, run: Run = QUIETLY) -> Developed:
        """The model with the record of its cohort."""
        model = self.run(sample, run)
        origin = "fitted" if self.given is None else "given"
        return Developed(model, record_of(model, sample, self.options, origin), labels)

    def _rule(self, sample: Sample, run: Run) -> tuple[Rule, PointsRule | None, Search]:
        method = self.options.method
        if isinstance(method, ScoreOptions):
            return fit_card(sample, method, self.options, run)
        if isinstance(method, SvmOptions):
            rule, search = fit_index(sample, method, self.options, run)
            return rule, None, search
        assert self.given is not None
        return self.given, None, Search()


def recalibrated(fit: Developed, sample: Sample, horizons: tuple[float, ...]) -> Developed:
    """The same rule and group limits, with survival estimated on `sample`."""
    cuts = fit.model.groups.cuts
    options = replace(fit.record.options, method=None, grouping=cuts, horizons=horizons)
    model = replace(Procedure(options, fit.model.rule).run(sample), earlier=fit.model.origins)
    return Developed(model, record_of(model, sample, options, "recalibrated"), fit.labels)
