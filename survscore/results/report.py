"""The report: which parts it has, and in what order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from survscore.curves.overlay import Overlay
from survscore.errors import SurvscoreError
from survscore.model.record import Developed
from survscore.report import pages
from survscore.report.blocks import SQUARE, Block, Heading, Picture, View, cautions, survival_size
from survscore.report.methods import Methods
from survscore.report.scale import Scale
from survscore.report.tables import score, validation
from survscore.results.bootstrap import Bootstrap
from survscore.results.comparison import Comparison
from survscore.results.summary import Summary
from survscore.results.validation import Validation

Held = TypeVar("Held", Comparison, Validation, Bootstrap)


def writer_for(path: Any) -> Callable[[str, Sequence[Block]], bytes]:
    """The function that turns a title and blocks into this kind of file."""
    suffix = Path(path).suffix.lower()
    if suffix in (".html", ".htm"):
        return pages.as_page
    if suffix == ".docx":
        from survscore.report.word import as_word

        return as_word
    raise SurvscoreError(f"A report's name must end in .html or .docx, unlike '{path}'.")


@dataclass(frozen=True, eq=False)
class Document:
    """`overlay` has the development cohort's curves, and `pictures` show the rule."""

    fit: Developed
    overlay: Overlay
    pictures: list[Block]
    comparison: Comparison | None
    validation: Validation | None
    bootstrap: Bootstrap | None

    def blocks(self) -> list[Block]:
        methods, blocks = Methods(self.fit), self._development()
        if self.comparison:
            blocks += _compared(self._own(self.comparison), methods)
        if self.validation:
            blocks += _validated(self._own(self.validation), methods)
        if self.bootstrap:
            blocks += _resampled(self._own(self.bootstrap), methods)
        return [*blocks, Heading("Methods"), *methods.blocks()]

    def _own(self, study: Held) -> Held:
        """A study takes on the fit's labels, which may be newer than its own."""
        if _identity(study._fit) != _identity(self.fit):
            raise SurvscoreError("The comparison, validation or bootstrap belongs to another fit.")
        return replace(study, _fit=self.fit)

    def _development(self) -> list[Block]:
        from survscore.report.plots.survival import plot_groups_survival

        fit, record = self.fit, self.fit.record
        curves = partial(plot_groups_survival, fit, self.overlay, "apparent", View())
        size = survival_size(len(fit.model.groups))
        return [
            *score.head(fit)[1:],
            *cautions(record.cautions, fit.labels.time),
            Heading("Patients"),
            validation.cohorts(fit.labels, record.intake.variables, {"Development": record.cohort}),
            Heading("Model"),
            *score.rule(fit),
            *self.pictures,
            Heading(f"Risk groups and {Scale.of_fit(fit).quantity}"),
            *Summary(fit)._findings(),
            Picture(
                f"Smooth ordered curves over {Scale.of_fit(fit).estimator} estimates.", curves, size
            ),
            score.risk(fit, fit.model.horizons),
        ]


def _identity(fit: Developed) -> tuple[Any, ...]:
    return (
        fit.record.fingerprint,
        fit.record.intake.formula,
        fit.record.options,
        fit.rule.risk_sign,
        fit.record.concordance.estimate,
    )


def _compared(study: Comparison, methods: Methods) -> list[Block]:
    ladder = study.simplifying
    splines = ladder is not None and (ladder["model"] == "spline_cox").any()
    basis = None if ladder is None else ladder["basis"].iloc[0]
    methods.add_comparison(study.hazard_ratios is not None, splines, basis)
    picture = Picture("Calibration of the risk groups.", study.plot_calibration, SQUARE)
    return [*study._blocks(), picture]


def _validated(study: Validation, methods: Methods) -> list[Block]:
    methods.add_validation(study._cohort.n, study._cohort.n_events, study._basis)
    size = survival_size(len(study.groups))
    return [
        *study._blocks(),
        Picture(
            "The model's curves and the validation cohort's.", partial(study._plot, View()), size
        ),
        Picture("Calibration without grouping.", study.plot_calibration, SQUARE),
        Picture("Net benefit of acting on the model.", study.plot_decision),
    ]


def _resampled(study: Bootstrap, methods: Methods) -> list[Block]:
    methods.add_bootstrap(study._n, study.n_failed, study._seed)
    blocks = study._blocks()
    if study._fit.learned_card:
        blocks.append(Picture("Thresholds across the refits.", study.plot_thresholds, rows=True))
    return [*blocks, Picture("Patients' risks across the refits.", study.plot_risk, SQUARE)]
