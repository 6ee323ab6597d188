"""A validation on new data."""

from dataclasses import dataclass

import pandas as pd

from survscore.inputs import checks
from survscore.model.record import Developed
from survscore.report import wording
from survscore.report.blocks import Block, Heading, cautions
from survscore.report.tables import comparison, score
from survscore.report.tables import validation as tables
from survscore.results.printable import Axes, Printable
from survscore.studies.validation import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Printable):
    """What `validate()` returns."""

    _fit: Developed
    _found: Evidence

    @property
    def metrics(self) -> pd.DataFrame:
        """`metric, time, estimate, lower, upper, se, note` for the ungrouped totals or index."""
        return self._found.metrics.copy()

    @property
    def group_metrics(self) -> pd.DataFrame:
        """The same measures for the risk groups and their smooth curves."""
        return self._found.group_metrics.copy()

    @property
    def groups(self) -> pd.DataFrame:
        """Each group's size, median and hazard ratio in the new cohort."""
        return self._found.groups.copy()

    @property
    def calibration(self) -> pd.DataFrame:
        """Predicted and observed risk (1 - survival) per group and horizon."""
        return self._found.calibration.copy()

    @property
    def net_benefit(self) -> pd.DataFrame:
        """The decision curve, for the "index", the "groups" and treating "all"."""
        return self._found.net_benefit.copy()

    @property
    def tests(self) -> pd.DataFrame:
        """The log-rank and Greenwood-Nam-D'Agostino tests; empty on the development patients."""
        return self._found.tests.copy()

    @property
    def subgroups(self) -> pd.DataFrame | None:
        """The main measures within each level of the columns given as `subgroups`."""
        return None if self._found.subgroups is None else self._found.subgroups.copy()

    @property
    def cautions(self) -> tuple[str, ...]:
        return self._found.cautions

    def plot_survival(self, *, ax: "Axes | None" = None) -> Axes:
        """The model's curves over the new cohort's Kaplan-Meier steps."""
        from survscore.report.plots.survival import plot_groups_survival

        return plot_groups_survival(self._fit, self._found.overlay, self._found.basis, ax)

    def plot_calibration(
        self, kind: str = "smooth", *, time: float | None = None, ax: "Axes | None" = None
    ) -> Axes:
        """The "smooth" curve of the totals at one horizon, or the "grouped" points at each."""
        from survscore.report.plots import calibration

        found, labels = self._found, self._fit.labels
        at = checks.one_time(time, found.calibration["time"].unique())
        if checks.one_of("kind", kind, ["smooth", "grouped"]) == "grouped":
            table = found.calibration[(found.calibration["time"] == at) | (time is None)]
            return calibration.plot_group_calibration(table, labels, found.basis, ax)
        points, curve = (table[table["time"] == at] for table in (found.quantiles, found.curve))
        title = f"Calibration at {labels.at(at)} ({found.basis})"
        return calibration.plot_calibration({"Quantiles of risk": points}, title, ax, curve)

    def plot_decision(self, *, time: float | None = None, ax: "Axes | None" = None) -> Axes:
        """Net benefit against the threshold of risk, at one horizon, by default the last."""
        from survscore.report.plots.calibration import plot_decision

        table = self._found.net_benefit
        time = checks.one_time(time, table["time"].unique())
        title = f"Decision curve at {self._fit.labels.at(time)} ({self._found.basis})"
        return plot_decision(table[table["time"] == time], wording.model_name(self._fit), title, ax)

    def _blocks(self) -> list[Block]:
        fit, found, labels = self._fit, self._found, self._fit.labels
        cohorts = {"Development": fit.record.cohort, "Validation": found.cohort}
        measures = {wording.model_name(fit): found.metrics, "Risk groups": found.group_metrics}
        gnd, log_rank = (
            tables.test_notes(labels, found.tests, name) for name in ("gnd", "log_rank")
        )
        return [
            Heading(f"Validation ({found.basis})"),
            tables.cohorts(labels, fit.model.rule.variables, cohorts),
            tables.measures(labels, measures, found.basis),
            comparison.grouped_calibration(fit, found.calibration, found.basis, gnd),
            score.group_effects(labels, found.groups, found.basis, log_rank),
            *(
                []
                if found.subgroups is None
                else [tables.subgroups(labels, found.subgroups, found.basis)]
            ),
            *cautions(found.cautions),
        ]
