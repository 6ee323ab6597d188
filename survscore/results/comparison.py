"""The comparison with Cox's model."""

from dataclasses import dataclass

import pandas as pd

from survscore.errors import SurvscoreError
from survscore.inputs import checks
from survscore.model.record import Developed
from survscore.report import wording
from survscore.report.blocks import Block, Heading, cautions
from survscore.report.tables import comparison as tables
from survscore.results.printable import Axes, Printable
from survscore.studies.comparison import SideBySide


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """What `compare_cox()` returns. In its tables `model` is "score" or "cox", also for an SVM.

    Attributes
    ----------
    simplifying : DataFrame or None
        C and Brier score from spline Cox down to the groups, with paired differences.
    cautions : tuple of str
    """

    _fit: Developed
    _found: SideBySide
    simplifying: pd.DataFrame | None
    cautions: tuple[str, ...]

    @property
    def concordance(self) -> pd.DataFrame:
        """Table 3: Harrell's C of each model, with and without groups, on each cohort."""
        return self._found.concordance.copy()

    @property
    def differences(self) -> pd.DataFrame:
        """The score's C less Cox's, with its paired interval."""
        return self._found.differences.copy()

    @property
    def hazard_ratios(self) -> pd.DataFrame | None:
        """Cox's coefficients; None if there is no Cox model, and then `cautions` says why."""
        return None if self._found.hazard_ratios is None else self._found.hazard_ratios.copy()

    @property
    def calibration(self) -> pd.DataFrame:
        """Predicted and observed risk in each model's groups."""
        return self._found.calibration.copy()

    @property
    def tests(self) -> pd.DataFrame:
        """The Hosmer-Lemeshow statistic, and on new data the Greenwood-Nam-D'Agostino p-value."""
        return self._found.tests.copy()

    def plot_survival(
        self, model: str = "cox", *, data: str | None = None, ax: "Axes | None" = None
    ) -> Axes:
        """Fig. 8 for "cox" or "score", on "training" or "new" data (new, if there is any)."""
        from survscore.report.plots.survival import plot_survival

        data, found = self._cohort(data), self._found
        if (checks.one_of("model", model, ["score", "cox"]), data) not in found.overlays:
            raise SurvscoreError(found.cautions[0])
        overlay, name = found.overlays[model, data], wording.model_names(self._fit)[model]
        names = wording.group_ranges(self._fit) if model == "score" else [""] * len(overlay.tables)
        title = f"{name} groups, {data} data ({found.bases[data]})"
        return plot_survival(overlay, names, self._fit.labels, title, ax)

    def plot_calibration(
        self, *, time: float | None = None, data: str | None = None, ax: "Axes | None" = None
    ) -> Axes:
        """Fig. 9 for both models at one horizon, by default the last."""
        from survscore.report.plots.calibration import plot_calibration

        data, table = self._cohort(data), self._found.calibration
        names = wording.model_names(self._fit)
        time = checks.one_time(time, table["time"].unique())
        rows = table[(table["data"] == data) & (table["time"] == time)]
        series = {f"{names[m]} groups": part for m, part in rows.groupby("model", sort=False)}
        title = f"Calibration at {self._fit.labels.at(time)} ({self._found.bases[data]})"
        return plot_calibration(series, title, ax)

    def _cohort(self, data: str | None) -> str:
        known = list(self._found.bases)
        return checks.one_of("data", data or known[-1], known)

    def _blocks(self) -> list[Block]:
        fit, found, data = self._fit, self._found, self._cohort(None)
        calibration = found.calibration[found.calibration["data"] == data]
        return [
            Heading("Comparison with Cox"),
            tables.concordance(fit, found.concordance, found.differences),
            *([] if self.simplifying is None else [tables.simplifying(fit, self.simplifying)]),
            *(
                []
                if found.hazard_ratios is None
                else [tables.hazard_ratios(fit, found.hazard_ratios)]
            ),
            tables.grouped_calibration(fit, calibration, found.bases[data], []),
            tables.calibration_tests(fit, found.tests),
            *cautions(self.cautions),
        ]
