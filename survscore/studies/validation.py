"""A frozen model on a new cohort. Nothing is refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from survscore.curves.overlay import Overlay
from survscore.inputs.columns import Column
from survscore.inputs.sample import Sample
from survscore.measures import by_group
from survscore.measures.calibration import CalibrationCurve, net_benefits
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

_THRESHOLDS = np.arange(1, 100) / 100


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
        tests.append(("log_rank", np.nan, by_group.log_rank(follow_up, said.group)))
        tests += [
            ("gnd", h.at, by_group.greenwood_nam_dagostino(h, r, said.group)) for h, _, r in each
        ]
    return Validation(
        _fit=fit,
        _basis=basis,
        _cohort=describe(sample, model.rule.variables),
        metrics=measured(follow_up, times, said.order, said.risk),
        group_metrics=measured(follow_up, times, said.group, said.group_risk),
        groups=groups,
        _calibration=calibration,
        _quantiles=_stack(
            by_group.calibration_by_group(h, r, by_group.risk_quantiles(r)) for h, r, _ in each
        ),
        _curve=_stack(CalibrationCurve(h, r).frame().assign(time=h.at) for h, r, _ in each),
        net_benefit=_stack(_decision_curve(*parts) for parts in each),
        tests=pd.DataFrame(
            [{"test": name, "time": at, **asdict(test)} for name, at, test in tests],
            columns=["test", "time", "statistic", "df", "p", "note"],
        ),
        subgroups=_stack(_in_subgroups(said, sample, times, subgroups)) if subgroups else None,
        _overlay=overlay,
        cautions=tuple(validation_cautions(model, sample, basis, groups, calibration)),
    )


def of_card(card: PointsRule, labels: Labels, sample: Sample, times: np.ndarray) -> CardValidation:
    """A score that predicts no survival can be judged for its order alone."""
    order = card.risk_sign * card.index(sample)
    metrics = measured(sample.follow_up, times, order, None)
    cautions = list(cohort_cautions(card, sample))
    if metrics["upper"][0] < 0.5:
        cautions.append(f"C is below 0.5. Do more points really mean more {card.direction}?")
    return CardValidation(metrics, tuple(cautions), card, labels, describe(sample, card.variables))


def overlay_of(model: Model, sample: Sample | None) -> tuple[Overlay, str]:
    """The model's curves over `sample`, or over its own life tables; and their basis."""
    if sample is None:
        return Overlay.of_life_tables(model.curves), "apparent"
    group = model.groups.assign(model.rule.index(sample))
    overlay = Overlay.of_curves(model.curves, sample.follow_up, group)
    return overlay, basis_of(model, sample)


def group_calibration(model: Model, sample: Sample | None) -> tuple[pd.DataFrame, str]:
    """Each group's predicted and observed risk at the horizons, and their basis."""
    overlay, basis = overlay_of(model, sample)
    table = observed_by_group(overlay.tables, model.horizons)
    predicted = model.curves.survival(model.horizons).T.ravel()
    risks = 1 - table.assign(predicted=predicted)[["predicted", "survival", "upper", "lower"]]
    risks.columns = ["predicted", "observed", "lower", "upper"]
    return risks.assign(time=table["time"]), basis


def _stack(frames: Iterator[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(list(frames), ignore_index=True)


def _decision_curve(horizon: Horizon, risk: np.ndarray, group_risk: np.ndarray) -> pd.DataFrame:
    rows = []
    for model, values in (("index", risk), ("groups", group_risk), ("all", np.ones(len(risk)))):
        for threshold, value in zip(
            _THRESHOLDS, net_benefits(horizon, values, _THRESHOLDS), strict=True
        ):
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
                    "n": len(part),
                    "events": part.n_events,
                }
                yield pd.concat(
                    [pd.DataFrame(about, frame.index).astype({"level": object}), frame], axis=1
                )
