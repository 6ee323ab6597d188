"""The figures of a fitted result."""

from typing import Any

from survscore.curves.overlay import Overlay
from survscore.errors import SurvscoreError, warn
from survscore.fits.answers import Answers
from survscore.report.blocks import View
from survscore.report.scale import Scale
from survscore.results.printable import Axes
from survscore.studies.validation import group_calibration, overlay_of


class Figures(Answers):
    def plot_survival(
        self,
        new: Any = None,
        *,
        until: float | None = None,
        bands: bool | None = None,
        ax: "Axes | None" = None,
    ) -> Axes:
        """Fig. 8: the smooth curves over Kaplan-Meier steps, dotted where few remain at risk.

        Parameters
        ----------
        new : table, optional
            By default, the training data.
        until : float, optional
            Where the plot ends. By default, where a twentieth of the patients remain.
        bands : bool, optional
            Whether the steps have 95% bands. By default they do, or with over four groups bars.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return self._plot(new, View.checked(False, until, bands), ax)

    def plot_incidence(
        self,
        new: Any = None,
        *,
        until: float | None = None,
        bands: bool | None = None,
        ax: "Axes | None" = None,
    ) -> Axes:
        """The smooth curves of cumulative incidence over the observed steps.

        Parameters
        ----------
        new, until, bands
            As for `plot_survival`.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return self._plot(new, View.checked(True, until, bands), ax)

    def plot_calibration(self, new: Any = None, *, ax: "Axes | None" = None) -> Axes:
        """Fig. 9: predicted against observed risk of the groups at each horizon.

        Parameters
        ----------
        new : table, optional
            By default, the training data.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from survscore.report.plots.calibration import plot_group_calibration

        overlay, basis = self._overlay(new)
        scale = Scale.of(self._fit.labels, overlay.tables[0])
        return plot_group_calibration(group_calibration(self._fit.model, overlay), scale, basis, ax)

    def plot_groups(self, *, ax: "Axes | None" = None) -> Axes:
        """Fig. 7: the group that each total, or value of the index, belongs to.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from survscore.report.plots.score import plot_groups

        return plot_groups(self._fit, ax)

    def plot_tuning(self, *, ax: "Axes | None" = None) -> Axes:
        """Cross-validated C against the number of steps or groups, or an SVM's alpha.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from survscore.report.plots.score import plot_tuning

        if self._fit.model.tuning is None:
            raise SurvscoreError("Nothing was tuned in this fit, so there is no path to plot.")
        return plot_tuning(self._fit.model.tuning, ax)

    def _overlay(self, new: Any) -> tuple[Overlay, str]:
        """With its basis. A figure has no room for cautions, so they are warned of."""
        if new is None:
            return overlay_of(
                self._fit.model, self._rows.sample if self._rows else None
            ), "apparent"
        patients, basis = self._read(new, self._fit.options_for_new())
        for caution in patients.sample.intake.cautions:
            if caution.grave:
                warn(caution.text)
        return overlay_of(self._fit.model, patients.sample), basis

    def _plot(self, new: Any, view: View, ax: "Axes | None") -> Axes:
        from survscore.report.plots.survival import plot_groups_survival

        cohort = self._fit.labels.cohort if new is None else ""
        return plot_groups_survival(self._fit, *self._overlay(new), cohort, view, ax)
