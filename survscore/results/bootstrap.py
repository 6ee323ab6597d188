"""A bootstrap of the whole procedure."""

from dataclasses import dataclass

import pandas as pd

from survscore.errors import counted
from survscore.model.record import Developed
from survscore.report.blocks import Block, Heading, Paragraph, cautions
from survscore.report.tables import validation as tables
from survscore.results.printable import Axes, Printable
from survscore.score.points_rule import PointsRule
from survscore.studies.bootstrap import Resampled


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Printable):
    """What `bootstrap()` returns."""

    _fit: Developed
    _found: Resampled

    @property
    def metrics(self) -> pd.DataFrame:
        """Each measure's `apparent` value, its `optimism`, and the corrected `estimate`."""
        return self._found.metrics.copy()

    @property
    def variables(self) -> pd.DataFrame:
        """The `share` of the refits that chose each variable."""
        return self._found.variables.copy()

    @property
    def thresholds(self) -> pd.DataFrame:
        """The `share` of the refits that chose each threshold."""
        return self._found.thresholds.copy()

    @property
    def patients(self) -> pd.DataFrame:
        """How far risk and group move, by row of the table; for at most 5,000 patients."""
        return self._found.patients.copy()

    @property
    def groups(self) -> pd.DataFrame:
        """For each group, the shares that move `down`, stay the `same` and move `up`."""
        return self._found.groups.copy()

    @property
    def failures(self) -> dict[str, int]:
        """The number of failed refits, by reason."""
        return dict(self._found.failures)

    @property
    def n_failed(self) -> int:
        return sum(self._found.failures.values())

    def plot_variables(self, *, ax: "Axes | None" = None) -> Axes:
        """How often each variable is chosen."""
        from survscore.report.plots.stability import plot_variables

        return plot_variables(self._found.variables, self._fit.labels, ax)

    def plot_thresholds(self, *, ax: "Axes | None" = None) -> Axes:
        """How often each threshold is chosen: the score's own, and others in a tenth or more."""
        from survscore.report.plots.stability import plot_thresholds

        table = self._found.thresholds
        common = table[table["in_score"] | (table["share"] >= 0.1)]
        return plot_thresholds(common, self._fit.labels, ax)

    def plot_risk(self, *, ax: "Axes | None" = None) -> Axes:
        """How far each patient's risk moves."""
        from survscore.report.plots.stability import plot_risk

        return plot_risk(self._found.patients, self._fit.labels.at(self._found.time), ax)

    def plot_groups(self, *, ax: "Axes | None" = None) -> Axes:
        """How many patients change group."""
        from survscore.report.plots.stability import plot_groups

        return plot_groups(self._found.groups, ax)

    @property
    def _selects(self) -> bool:
        return isinstance(self._fit.model.rule, PointsRule) and self._fit.record.origin == "fitted"

    def _blocks(self) -> list[Block]:
        fit, found = self._fit, self._found
        what = "the whole procedure" if fit.record.origin == "fitted" else "the groups and curves"
        notes = [
            f"{counted(n, 'refit')} failed: {why}" for why, n in list(found.failures.items())[:5]
        ]
        if self._selects and isinstance(fit.record.options.grouping, tuple):
            notes.append(
                "Each refit was cut at the same totals, although its points may have another scale."
            )
        refits = counted(found.n, "refit")
        selection = tables.selection(fit.labels, found.variables, found.thresholds)
        return [
            Heading("Bootstrap"),
            Paragraph(f"{refits} of {what} (seed {found.seed}); {self.n_failed} failed."),
            tables.optimism(fit.labels, found.metrics),
            *([selection] if self._selects else []),
            tables.movement(fit, found.time, found.patients, found.groups),
            *cautions(notes),
        ]
