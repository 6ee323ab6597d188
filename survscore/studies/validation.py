"""A frozen model on a new cohort. Nothing is refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from survscore.caution import Caution, note, sentences
from survscore.curves.overlay import Overlay
from survscore.inputs.columns import Column
from survscore.inputs.completion import imputed
from survscore.inputs.sample import Sample
from survscore.measures import by_group
from survscore.measures.calibration import CalibrationCurve
from survscore.measures.decisions import net_benefits
from survscore.measures.discrimination import concordance
from survscore.measures.group_tests import groups_differ, name_of_test
from survscore.measures.table import MEASURES, measured
from survscore.model.cautions import cohort_cautions, validation_cautions
from survscore.model.development import describe, group_summary, observed_by_group
from survscore.model.labels import Labels
from survscore.model.model import Model
from survscore.model.record import Developed
from survscore.results.validation import CardValidation, Validation
from survscore.score.points_rule import PointsRule
from survscore.studies.basis import basis_of
from survscore.studies.predicted import Predicted
from survscore.survival.horizon import Horizon

_THRESHOLDS = (np.arange(1, 100) / 100).tolist()


def validate(
    fit: Developed, sample: Sample, times: np.ndarray, subgroups: Sequence[Column]
) -> Validation:
    """`subgroups` are columns of the table that `sample` came from."""
    model = fit.model
    said, follow_up = Predicted(model, sample, times), sample.follow_up
    horizons = [follow_up.at(time) for time in times]
    overlay, basis = overlay_of(model, sample)
    ratios = by_group.hazard_ratios(follow_up, said.group, len(model.groups))
    groups = group_summary(overlay.tables, ratios)
    each = list(zip(horizons, said.risk.T, said.group_risk.T, strict=True))
    calibration = _stack(said.group_calibration(horizon) for horizon in horizons)
    tests = []
    if basis == "external":  # groups learned from these patients would make any p-value invalid
        tests.append((name_of_test(follow_up), np.nan, groups_differ(follow_up, said.group)))
        tests += [
            ("gnd", h.at, by_group.greenwood_nam_dagostino(h, r, said.group)) for h, _, r in each
        ]
    cautions = (
        *validation_cautions(model, sample, basis, groups, calibration),
        *_flattery(fit, sample),
    )
    return Validation(
        _fit=fit,
        _basis=basis,
        _cohort=describe(sample, model.rule.variables),
        metrics=measured(follow_up, times, said.order, said.risk),
        group_metrics=measured(follow_up, times, said.group, said.group_risk),
        groups=groups,
        _calibration=calibration,
        _quantiles=_stack(
            by_group.calibration_by_group(h, r, by_group.risk_quantiles(follow_up, r))
            for h, r, _ in each
        ),
        _curve=_stack(CalibrationCurve(h, r).frame().assign(time=h.at) for h, r, _ in each),
        net_benefit=_stack(_decision_curve(*parts) for parts in each),
        tests=pd.DataFrame(
            [{"test": name, "time": at, **asdict(test)} for name, at, test in tests],
            columns=["test", "time", "statistic", "df", "p", "note"],
        ),
        subgroups=_stack(_in_subgroups(said, sample, times, subgroups)) if subgroups else None,
        _overlay=overlay,
        _study=sample.intake.study,
        _cautions=cautions,
        cautions=sentences(cautions, fit.labels.time),
    )


def _flattery(fit: Developed, sample: Sample) -> Iterator[Caution]:
    """Imputation sees the outcome, as it must, but the bedside does not."""
    if not sample.intake.study.imputations:
        return
    text = "Values that were imputed with the outcome's help can flatter a model."
    if sample.columns:
        blind = imputed(
            sample, sample.intake.study.imputations, fit.record.options.seed, blind=True
        )
        seeing, without = (
            concordance(each.follow_up, fit.rule.risk_sign * fit.rule.index(each)).estimate
            for each in (sample, blind)
        )
        text += f" Imputed without it, Harrell's C is {without:.3f} instead of {seeing:.3f}."
    yield note(text)


def of_card(card: PointsRule, labels: Labels, sample: Sample, times: np.ndarray) -> CardValidation:
    """A score that predicts no survival can be judged for its order alone."""
    order = card.risk_sign * card.index(sample)
    metrics = measured(sample.follow_up, times, order, None)
    cautions = list(cohort_cautions(card, sample))
    if metrics["upper"][0] < 0.5:
        cautions.append(
            Caution(
                f"C is below 0.5. Do more points really mean "
                f"{'more' if card.risk_sign > 0 else 'less'} risk?"
            )
        )
    return CardValidation(
        metrics,
        sentences(cautions),
        tuple(cautions),
        card,
        labels,
        describe(sample, card.variables),
    )


def overlay_of(model: Model, sample: Sample | None) -> tuple[Overlay, str]:
    """The model's curves over `sample`, or over its own life tables; and their basis."""
    if sample is None:
        return Overlay.of_life_tables(model.curves), "apparent"
    group = model.groups.assign(model.rule.index(sample))
    overlay = Overlay.of_curves(model.curves, sample.follow_up, group)
    return overlay, basis_of(model, sample)


def group_calibration(model: Model, overlay: Overlay) -> pd.DataFrame:
    """Each group's predicted and observed risk at the horizons."""
    table = observed_by_group(overlay.tables, model.horizons)
    predicted = model.curves.survival(model.horizons).T.ravel()
    risks = 1 - table.assign(predicted=predicted)[["predicted", "survival", "upper", "lower"]]
    risks.columns = ["predicted", "observed", "lower", "upper"]
    return risks.assign(time=table["time"])


def _stack(frames: Iterator[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(list(frames), ignore_index=True)


def _decision_curve(horizon: Horizon, risk: np.ndarray, group_risk: np.ndarray) -> pd.DataFrame:
    rows = []
    for model, values in (("index", risk), ("groups", group_risk), ("all", np.ones(len(risk)))):
        told, known = horizon.where_known(values)
        benefits = net_benefits(told, values[known], _THRESHOLDS)
        for threshold, value in zip(_THRESHOLDS, benefits, strict=True):
            rows.append([horizon.at, model, threshold, value.estimate, value.lower, value.upper])
    return pd.DataFrame(rows, columns=["time", "model", "threshold", "estimate", "lower", "upper"])


def _in_subgroups(
    said: Predicted, sample: Sample, times: np.ndarray, columns: Sequence[Column]
) -> Iterator[pd.DataFrame]:
    main = [measure for measure in MEASURES if measure.in_subgroups]
    for column in columns:
        codes = np.fmin(column.values[sample.row], len(column.levels))
        for code, level in enumerate((*column.levels, "missing")):
            rows = codes == code
            if rows.any():
                part = sample.follow_up.take(rows)
                frame = measured(part, times, said.order[rows], said.risk[rows], main)
                about = {
                    "variable": column.name,
                    "level": level,
                    "n": part.n,
                    "events": part.n_events,
                }
                yield pd.concat(
                    [pd.DataFrame(about, frame.index).astype({"level": object}), frame], axis=1
                )
