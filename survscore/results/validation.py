"""A validation on new data."""

from dataclasses import dataclass

import pandas as pd

from survscore.caution import Caution
from survscore.curves.overlay import Overlay
from survscore.inputs import checks
from survscore.inputs.study import Study
from survscore.measures.by_group import BOUNDS
from survscore.model.labels import Labels
from survscore.model.record import Cohort, Developed
from survscore.report import wording
from survscore.report.blocks import Block, Heading, Paragraph, View, cautions
from survscore.report.scale import Scale
from survscore.report.tables import comparison, score
from survscore.report.tables import validation as tables
from survscore.results.printable import Axes, Printable
from survscore.rule import Rule


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Printable):
    """What `validate()` returns.

    Tables: "cohorts", "metrics", "calibration", "hazard_ratios", "subgroups".

    Attributes
    ----------
    metrics : DataFrame
        `metric, time, estimate, lower, upper, se, note`, for the ungrouped totals or index.
    group_metrics : DataFrame
        `metric, time, estimate, lower, upper, se, note`, for the groups and their smooth curves.
    groups : DataFrame
        `group, n, events, median, median_lower, median_upper, hazard_ratio, hazard_ratio_lower,
        hazard_ratio_upper`, in the new cohort.
    net_benefit : DataFrame
        `time, model, threshold, estimate, lower, upper`, for the "index", the "groups" and
        treating "all".
    tests : DataFrame
        `test, time, statistic, df, p, note`: "log_rank", "gray" or "wald" for equal groups, and
        "gnd", the Greenwood-Nam-D'Agostino test of calibration.
        Empty on the development patients.
    subgroups : DataFrame or None
        `variable, level, n, events, metric, time, estimate, lower, upper, se, note`.
    cautions : tuple of str
    """

    metrics: pd.DataFrame
    group_metrics: pd.DataFrame
    groups: pd.DataFrame
    net_benefit: pd.DataFrame
    tests: pd.DataFrame
    subgroups: pd.DataFrame | None
    cautions: tuple[str, ...]
    _cautions: tuple[Caution, ...]
    _fit: Developed
    _basis: str
    _cohort: Cohort
    _study: Study
    _quantiles: pd.DataFrame
    _curve: pd.DataFrame
    _overlay: Overlay
    _calibration: pd.DataFrame

    @property
    def calibration(self) -> pd.DataFrame:
        """`time, group, n, events, at_risk, predicted, observed, se, lower, upper`, as risks."""
        return self._calibration.drop(columns=BOUNDS)

    def plot_survival(self, *, ax: "Axes | None" = None) -> Axes:
        """The model's curves over the new cohort's Kaplan-Meier steps.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return self._plot(View(rising=False), ax)

    def plot_incidence(self, *, ax: "Axes | None" = None) -> Axes:
        """The model's curves of cumulative incidence over the new cohort's observed steps.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return self._plot(View(rising=True), ax)

    def _plot(self, view: View, ax: "Axes | None") -> Axes:
        from survscore.report.plots.survival import plot_groups_survival

        return plot_groups_survival(self._fit, self._overlay, self._basis, view, ax)

    @property
    def _scale(self) -> Scale:
        return Scale.of(self._fit.labels, self._overlay.tables[0])

    def plot_calibration(
        self, kind: str = "smooth", *, time: float | None = None, ax: "Axes | None" = None
    ) -> Axes:
        """Observed against predicted risk.

        Parameters
        ----------
        kind : {"smooth", "grouped"}
            The curve of the totals, or a point for each risk group.
        time : float, optional
            One of the horizons. By default the last, or for "grouped" all.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from survscore.report.plots import calibration

        labels, table = self._fit.labels, self.calibration
        at = checks.one_time(time, table["time"].unique())
        if checks.one_of("kind", kind, ["smooth", "grouped"]) == "grouped":
            table = table if time is None else table[table["time"] == at]
            return calibration.plot_group_calibration(table, self._scale, self._basis, ax)
        points, curve = (part[part["time"] == at] for part in (self._quantiles, self._curve))
        title = f"Calibration at {labels.at(at)} ({self._basis})"
        return calibration.plot_calibration(
            {"Quantiles of risk": points}, self._scale, title, ax, curve
        )

    def plot_decision(self, *, time: float | None = None, ax: "Axes | None" = None) -> Axes:
        """Net benefit against the threshold of risk.

        Parameters
        ----------
        time : float, optional
            One of the horizons, by default the last.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from survscore.report.plots.calibration import plot_decision

        table = self.net_benefit
        time = checks.one_time(time, table["time"].unique())
        title = f"Decision curve at {self._fit.labels.at(time)} ({self._basis})"
        return plot_decision(table[table["time"] == time], self._fit.rule.name, title, ax)

    def _blocks(self) -> list[Block]:
        fit, basis, labels = self._fit, self._basis, self._fit.labels
        cohorts = {"Development": fit.record.cohort, "Validation": self._cohort}
        measures = {fit.rule.name: self.metrics, "Risk groups": self.group_metrics}
        tests, of_calibration = self.tests, self.tests["test"] == "gnd"
        gnd, apart = (
            tables.test_notes(labels, tests[k]) for k in (of_calibration, ~of_calibration)
        )
        notes = wording.study_notes(self._study, self._cohort, labels)
        blocks: list[Block] = [
            Heading(f"Validation ({basis})"),
            *([Paragraph(" ".join(notes))] if notes else []),
            tables.cohorts(labels, fit.rule.variables, cohorts),
            tables.measures(labels, measures, basis),
            comparison.grouped_calibration(fit, self._scale, self._calibration, basis, gnd),
            score.group_effects(self._scale, self.groups, basis, apart),
        ]
        if self.subgroups is not None:
            blocks.append(tables.subgroups(labels, self.subgroups, basis))
        return [*blocks, *cautions(self._cautions)]


@dataclass(frozen=True, eq=False, repr=False)
class CardValidation(Printable):
    """What `Scorecard.validate()` returns.

    Tables: "cohorts", "metrics".

    Attributes
    ----------
    metrics : DataFrame
        `metric, time, estimate, lower, upper, se, note`: the measures of discrimination.
    cautions : tuple of str
    """

    metrics: pd.DataFrame
    cautions: tuple[str, ...]
    _cautions: tuple[Caution, ...]
    _rule: Rule
    _labels: Labels
    _cohort: Cohort

    def _blocks(self) -> list[Block]:
        return [
            Heading("Validation (external)"),
            tables.cohorts(self._labels, self._rule.variables, {"Validation": self._cohort}),
            tables.measures(self._labels, {"Score": self.metrics}, "external"),
            *cautions(self._cautions),
        ]
