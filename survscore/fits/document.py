"""The report: which parts it has, and in what order."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from survscore.errors import SurvscoreError
from survscore.model.record import Developed
from survscore.report import pages
from survscore.report.blocks import SQUARE, Block, Heading, Picture, cautions, survival_size
from survscore.report.methods import Methods
from survscore.report.tables import score, validation
from survscore.results.bootstrap import Bootstrap
from survscore.results.comparison import Comparison
from survscore.results.validation import Validation

if TYPE_CHECKING:
    from survscore.fits.fit import Fit


def writer_for(path: Any) -> Any:
    """The function that turns a title and blocks into this kind of file."""
    suffix = Path(path).suffix.lower()
    if suffix in (".html", ".htm"):
        return pages.as_page
    if suffix == ".docx":
        from survscore.report.word import as_word

        return as_word
    raise SurvscoreError(f"A report's name must end in .html or .docx, unlike '{path}'.")


def parts(
    fit: "Fit", comparison: Any, validation: Any, bootstrap: Any
) -> tuple[Comparison | None, Validation | None, Bootstrap | None]:
    """Compute what was asked for, and check that what was given belongs to this fit."""
    table = None if isinstance(validation, Validation) else validation
    if table is not None:
        validation = fit.validate(table)
    if comparison is True:
        comparison = None if fit._rows is None else fit.compare_cox(table, cv=0)
    if not isinstance(bootstrap, Bootstrap | None):
        bootstrap = fit.bootstrap(bootstrap)
    if not isinstance(comparison := comparison or None, Comparison | None):
        raise SurvscoreError("comparison must be True, False or the result of compare_cox().")
    found = (comparison, validation, bootstrap)
    if any(part and _identity(part._fit) != _identity(fit._fit) for part in found):
        raise SurvscoreError("The comparison, validation or bootstrap belongs to another fit.")
    # They take on the fit's labels, which may be newer than their own.
    comparison, validation, bootstrap = (part and replace(part, _fit=fit._fit) for part in found)
    return comparison, validation, bootstrap


def _identity(fit: Developed) -> tuple[Any, ...]:
    return (
        fit.record.fingerprint,
        fit.record.intake.formula,
        fit.record.options,
        fit.model.rule.sign,
        fit.record.concordance.estimate,
    )


def report_blocks(
    fit: "Fit",
    compared: Comparison | None,
    validated: Validation | None,
    resampled: Bootstrap | None,
) -> list[Block]:
    methods, blocks = Methods(fit._fit), _development(fit)
    if compared:
        ladder = compared.simplifying
        splines = ladder is not None and (ladder["model"] == "spline_cox").any()
        basis = None if ladder is None else ladder["basis"].iloc[0]
        methods.add_comparison(compared.hazard_ratios is not None, splines, basis)
        blocks += compared._blocks()
        blocks.append(Picture("Calibration of the risk groups.", compared.plot_calibration, SQUARE))
    if validated:
        found = validated._found
        methods.add_validation(found.cohort.n, found.cohort.n_events, found.basis)
        size = survival_size(len(fit.groups))
        blocks += [
            *validated._blocks(),
            Picture(
                "The model's curves and the validation cohort's.", validated.plot_survival, size
            ),
            Picture("Calibration without grouping.", validated.plot_calibration, SQUARE),
            Picture("Net benefit of acting on the model.", validated.plot_decision),
        ]
    if resampled:
        methods.add_bootstrap(resampled._found.n, resampled.n_failed, resampled._found.seed)
        blocks += [*resampled._blocks(), *_stability(resampled)]
    return [*blocks, Heading("Methods"), *methods.blocks()]


def _development(fit: "Fit") -> list[Block]:
    developed, record = fit._fit, fit._fit.record
    size = survival_size(len(fit.groups))
    return [
        *score.head(developed)[1:],
        *cautions(record.cautions),
        Heading("Patients"),
        validation.cohorts(
            developed.labels, record.intake.variables, {"Development": record.cohort}
        ),
        Heading("Model"),
        *score.rule(developed),
        *fit._pictures(),
        Heading("Risk groups and survival"),
        *fit.summary()._findings(),
        Picture("Smooth ordered curves over Kaplan-Meier estimates.", fit.plot_survival, size),
        fit._risk_grid(None),
    ]


def _stability(resampled: Bootstrap) -> list[Block]:
    pictures: list[Block] = []
    if resampled._selects:
        caption = "Thresholds across the refits."
        pictures.append(Picture(caption, resampled.plot_thresholds, rows=True))
    return [*pictures, Picture("Patients' risks across the refits.", resampled.plot_risk, SQUARE)]
