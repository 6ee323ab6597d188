"""What every fitting function returns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from survscore.errors import SurvscoreError
from survscore.fits import document, requests
from survscore.inputs import checks
from survscore.inputs.columns import as_table
from survscore.inputs.options import Run
from survscore.inputs.sample import Sample
from survscore.model import development, frames
from survscore.model.record import Developed
from survscore.report import wording
from survscore.report.blocks import Block, Grid
from survscore.report.tables import score as tables
from survscore.results.bootstrap import Bootstrap
from survscore.results.comparison import Comparison
from survscore.results.printable import Axes, Printable, Table
from survscore.results.summary import Summary
from survscore.results.validation import Validation
from survscore.storage import saved
from survscore.storage.files import PathLike, write_atomically
from survscore.studies import bootstrap, validation


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Printable):
    """Risk groups and survival curves around a prognostic index. docs/reference.md lists it all.

    `new` is always a table with the formula's columns: pandas, polars, a dict or one patient.
    """

    _fit: Developed
    _rows: Sample | None
    _develop: requests.Develop

    @property
    def n(self) -> int:
        """Patients used."""
        return self._fit.record.cohort.n

    @property
    def n_events(self) -> int:
        return self._fit.record.cohort.n_events

    @property
    def n_dropped(self) -> int:
        """Rows dropped for missing values."""
        return self._fit.record.cohort.n_dropped

    @property
    def horizons(self) -> tuple[float, ...]:
        return self._fit.model.curves.horizons

    @property
    def cautions(self) -> tuple[str, ...]:
        """What a reader should know, as plain sentences."""
        return self._fit.record.cautions

    @property
    def groups(self) -> pd.DataFrame:
        """A row per group, lowest risk first: its range, size, survival and median."""
        return frames.groups_frame(self._fit.model)

    @property
    def tuning(self) -> pd.DataFrame:
        """The settings tried, with their cross-validated `c`; empty if nothing was tuned."""
        found = self._fit.model.tuning
        return pd.DataFrame(columns=["c", "se", "chosen"]) if found is None else found.frame()

    @property
    def objective(self) -> float | None:
        """The value of the last program solved: eq. 3 for ICSc, eq. 5 for `fit_groups`."""
        return self._fit.model.first_search.objective

    def predict(self, new: Any, times: Any = None, *, by: str = "group") -> pd.DataFrame:
        """Each row's `points` or `index`, `group`, and `survival_<time>`, under `new`'s index.

        Parameters
        ----------
        times : float or list, optional
            By default, the horizons.
        by : {"group", "points"}
            The smooth curve of the patient's group, or the survival of their own total or index.
        """
        by = checks.one_of("by", by, ["group", "points", "index"])
        return frames.predictions(self._fit.model, as_table(new), self._times(times), by)

    def survival(self, times: Any = None, kind: str = "smooth") -> pd.DataFrame:
        """Times by groups, from the "smooth" or ordered "step" curves, or plain "km"."""
        return frames.survival_frame(self._fit.model.curves, self._times(times), kind)

    def risk_table(self, times: Any = None) -> pd.DataFrame:
        """`risk_<time>` (1 - survival) with 95% limits for every total, or across the index."""
        times = requests.horizons(self._fit, times)
        frames.warn_of_unknown(times, times[:, None] > self._fit.model.risk.last_time)
        return frames.risk_frame(self._fit, times)

    def summary(self) -> Summary:
        """Adds C, the settings, and each group's Kaplan-Meier estimates and hazard ratio."""
        return Summary(self._fit)

    def table(self, name: str, *, times: Any = None) -> Table:
        """One table to print or export: "points", "groups", "risk" at `times`, and so on."""
        return Table(self._risk_grid(times)) if name == "risk" else super().table(name)

    def with_labels(
        self,
        variables: Any = None,
        *,
        units: Any = None,
        levels: Any = None,
        time: str | None = None,
    ) -> Self:
        """A copy whose tables, figures and pages use these words.

        Parameters
        ----------
        variables, units : dict
            Such as `{"age": "Age at surgery"}` and `{"age": "years"}`.
        levels : dict of dicts
            Such as `{"meno": {0: "pre", 1: "post"}}`.
        time : str
            The unit of time, such as "years".
        """
        known = self._fit.record.intake.variables
        labels = self._fit.labels.updated(known, variables, units, levels, time)
        return replace(self, _fit=replace(self._fit, labels=labels))

    def validate(
        self, new: Any, times: Any = None, *, subgroups: Any = None, outcome: str | None = None
    ) -> Validation:
        """Judge the frozen model on another cohort.

        Parameters
        ----------
        subgroups : str or list of str, optional
            Columns within whose levels the main measures are repeated.
        outcome : str, optional
            Such as `"Surv(days / 365.25, status)"`, if `new` names its outcome differently.
        """
        sample = requests.new_sample(self._fit, new, outcome)
        times = requests.horizons(self._fit, times)
        columns = requests.subgroup_columns(new, subgroups)
        return Validation(self._fit, validation.validate(self._fit.model, sample, times, columns))

    def compare_cox(
        self,
        new: Any = None,
        *,
        times: Any = None,
        cv: int = 5,
        n_jobs: int = 1,
        progress: bool | None = None,
    ) -> Comparison:
        """Table 3, calibration, and the cost of simplifying.

        Parameters
        ----------
        cv : int
            Without `new`, the cost of simplifying comes from this many folds of the whole
            procedure; 0 leaves it out.
        """
        training, run = self._training("compare_cox"), Run.checked(n_jobs, progress)
        folds = 0 if cv == 0 else checks.whole("cv", cv, 2, 1000)
        times = requests.horizons(self._fit, times)
        return requests.compare(self._fit, self._develop, training, new, times, folds, run)

    def bootstrap(
        self,
        n: int = 200,
        *,
        seed: int | None = None,
        n_jobs: int = 1,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Repeat the whole procedure on `n` resamples, by default with the fit's own seed."""
        sample, run = self._training("bootstrap"), Run.checked(n_jobs, progress)
        seed = self._fit.record.options.seed if seed is None else checks.whole("seed", seed, 0)
        n, refit = checks.whole("n", n, 1, 10_000), requests.refit(self._fit, self._develop)
        return Bootstrap(
            self._fit, bootstrap.bootstrap(self._fit.model, sample, refit, n, seed, run)
        )

    def recalibrate(self, new: Any, *, horizons: Any = None, outcome: str | None = None) -> Self:
        """A new result with the same points and group limits, and survival estimated on `new`."""
        fit, sample = self._fit, requests.new_sample(self._fit, new, outcome)
        horizons = self.horizons if horizons is None else horizons
        options = replace(
            fit.record.options, method=None, grouping=fit.model.groups.cuts, horizons=horizons
        )
        model = replace(self._develop(sample, options, fit.model.rule), earlier=fit.model.origins)
        record = development.record_of(model, sample, options, "recalibrated")
        return replace(self, _fit=Developed(model, record, fit.labels), _rows=sample)

    def plot_survival(self, new: Any = None, *, ax: "Axes | None" = None) -> Axes:
        """Fig. 8: smooth curves over the Kaplan-Meier steps of the training data, or of `new`."""
        from survscore.report.plots.survival import plot_groups_survival

        sample = self._rows if new is None else requests.new_sample(self._fit, new)
        return plot_groups_survival(self._fit, *validation.overlay_of(self._fit.model, sample), ax)

    def plot_calibration(self, new: Any = None, *, ax: "Axes | None" = None) -> Axes:
        """Fig. 9: predicted against observed risk of the groups at each horizon."""
        from survscore.report.plots.calibration import plot_group_calibration

        sample = None if new is None else requests.new_sample(self._fit, new)
        table, basis = validation.group_calibration(self._fit.model, sample)
        return plot_group_calibration(table, self._fit.labels, basis, ax)

    def plot_groups(self, *, ax: "Axes | None" = None) -> Axes:
        """Fig. 7: the group that each total, or value of the index, belongs to."""
        from survscore.report.plots.score import plot_groups

        return plot_groups(self._fit, ax)

    def plot_tuning(self, *, ax: "Axes | None" = None) -> Axes:
        """Cross-validated C against the number of steps or groups, or an SVM's alpha."""
        from survscore.report.plots.score import plot_tuning

        if self._fit.model.tuning is None:
            raise SurvscoreError("Nothing was tuned in this fit, so there is no path to plot.")
        return plot_tuning(self._fit.model.tuning, ax)

    def report(
        self,
        path: PathLike,
        *,
        validation: Any = None,
        bootstrap: Bootstrap | int | None = None,
        comparison: Comparison | bool = True,
        title: str | None = None,
    ) -> Path:
        """Write one self-contained .html or .docx file.

        Parameters
        ----------
        validation : table or Validation, optional
        bootstrap : int or Bootstrap, optional
        comparison : bool or Comparison
            True compares with Cox if the training rows are at hand, also on a `validation` table.
        """
        write = document.writer_for(path)
        parts = document.parts(self, comparison, validation, bootstrap)
        blocks = document.report_blocks(self, *parts)
        return write_atomically(path, write(str(title or wording.title(self._fit)), blocks))

    def save(self, path: PathLike) -> Path:
        """Write JSON that `load` reads. It holds no patient rows, except for a kernel SVM."""
        return saved.save(self._fit, path)

    def _times(self, times: Any) -> np.ndarray:
        return self._fit.model.horizons if times is None else checks.times("times", times)

    def _training(self, action: str) -> Sample:
        if self._rows is None:
            raise SurvscoreError(
                f"{action}() needs the training rows, which a saved file does not hold. Give them "
                f"when loading: survscore.load(path, data=table)."
            )
        return self._rows

    def _risk_grid(self, times: Any) -> Grid:
        times = requests.horizons(self._fit, times)
        return tables.risk(self._fit, times, frames.risk_frame(self._fit, times))

    def _grids(self) -> list[Grid]:
        return [*self.summary()._grids(), self._risk_grid(None)]

    def _pictures(self) -> list[Block]:
        return []

    def _blocks(self) -> list[Block]:
        return tables.overview(self._fit)
