"""A frozen model on a new cohort. Nothing is refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from survscore.assess import by_group
from survscore.assess.battery import Predicted, as_frame, horizons_of, measures
from survscore.assess.calibration import CalibrationCurve, net_benefits
from survscore.assess.censoring import Horizon
from survscore.assess.development import describe, dropped_caution, group_summary, observed_by_group
from survscore.assess.overlay import Overlay
from survscore.errors import counted, listed
from survscore.inputs.columns import Column
from survscore.inputs.sample import Sample
from survscore.model.prognosis import Model, Rule, index_of
from survscore.model.record import Cohort
from survscore.score.card import Card

_THRESHOLDS = np.arange(1, 100) / 100
_THIN = 10
_SUBGROUP_MEASURES = ("harrell_c", "scaled_brier", "oe_ratio", "slope")


@dataclass(frozen=True, eq=False)
class Evidence:
    """`basis` is "external", or "apparent" when the cohort holds the development patients."""

    basis: str
    cohort: Cohort
    metrics: pd.DataFrame
    group_metrics: pd.DataFrame
    groups: pd.DataFrame
    calibration: pd.DataFrame
    quantiles: pd.DataFrame
    curve: pd.DataFrame
    net_benefit: pd.DataFrame
    tests: pd.DataFrame
    subgroups: pd.DataFrame | None
    overlay: Overlay
    cautions: tuple[str, ...]


def validate(
    model: Model, sample: Sample, times: np.ndarray, subgroups: Sequence[Column]
) -> Evidence:
    """`subgroups` are columns of the table that `sample` came from."""
    said, horizons = Predicted(model, sample, times), horizons_of(sample, times)
    time, event = sample.time, sample.event
    overlay, basis = overlay_of(model, sample)
    ratios = by_group.hazard_ratios(time, event, said.group, len(model.groups))
    groups = group_summary(overlay.tables, ratios)
    each = list(zip(horizons, said.risk.T, said.group_risk.T, strict=True))
    calibration = _stack(by_group.calibration_by_group(h, r, said.group) for h, _, r in each)
    tests = []
    if basis == "external":  # groups learned from these patients would make any p-value invalid
        tests.append(("log_rank", np.nan, by_group.log_rank(time, event, said.group)))
        tests += [
            ("gnd", h.at, by_group.greenwood_nam_dagostino(h, r, said.group)) for h, _, r in each
        ]
    return Evidence(
        basis=basis,
        cohort=describe(sample, model.rule.variables),
        metrics=as_frame(measures(sample, horizons, said.order, said.risk)),
        group_metrics=as_frame(measures(sample, horizons, said.group, said.group_risk)),
        groups=groups,
        calibration=calibration,
        quantiles=_stack(
            by_group.calibration_by_group(h, r, by_group.risk_quantiles(r)) for h, r, _ in each
        ),
        curve=_stack(CalibrationCurve(h, r).frame().assign(time=h.at) for h, r, _ in each),
        net_benefit=_stack(_decision_curve(*parts) for parts in each),
        tests=pd.DataFrame(
            [{"test": name, "time": at, **asdict(test)} for name, at, test in tests],
            columns=["test", "time", "statistic", "df", "p", "note"],
        ),
        subgroups=_stack(_in_subgroups(said, sample, times, subgroups)) if subgroups else None,
        overlay=overlay,
        cautions=tuple(_cautions(model, sample, basis, groups, calibration)),
    )


def of_card(
    card: Card, sample: Sample, times: np.ndarray
) -> tuple[pd.DataFrame, Cohort, tuple[str, ...]]:
    """The measures, cohort and cautions of a score that predicts no survival."""
    order = card.sign * index_of(card, sample)
    metrics = as_frame(measures(sample, horizons_of(sample, times), order, None))
    cautions = list(_cohort_cautions(card, sample))
    if metrics["upper"][0] < 0.5:
        cautions.append(f"C is below 0.5. Do more points really mean more {card.direction}?")
    return metrics, describe(sample, card.variables), tuple(cautions)


def overlay_of(model: Model, sample: Sample | None) -> tuple[Overlay, str]:
    """The model's curves over `sample`, or over its own life tables; and their basis."""
    if sample is None:
        return Overlay.of_curves(model.curves, None), "apparent"
    group = model.groups.assign(index_of(model.rule, sample))
    overlay = Overlay.of_curves(model.curves, (sample.time, sample.event, group))
    return overlay, basis_of(model, sample)


def group_calibration(model: Model, sample: Sample | None) -> tuple[pd.DataFrame, str]:
    """Each group's predicted and observed risk at the horizons, and their basis."""
    overlay, basis = overlay_of(model, sample)
    table = observed_by_group(overlay.tables, model.horizons)
    predicted = model.curves.survival(model.horizons).T.ravel()
    risks = 1 - table.assign(predicted=predicted)[["predicted", "survival", "upper", "lower"]]
    risks.columns = ["predicted", "observed", "lower", "upper"]
    return risks.assign(time=table["time"]), basis


def basis_of(model: Model, sample: Sample) -> str:
    """Recognise the development patients by their event times, group by group."""
    group, surplus = model.groups.assign(index_of(model.rule, sample)), 0
    for g, table in enumerate(model.curves.tables):
        times = sample.time[sample.event & (group == g)]
        found = np.searchsorted(times, table.time * (1 + 1e-9), "right")
        found -= np.searchsorted(times, table.time * (1 - 1e-9), "left")
        if (found < table.events).any():
            return "external"
        surplus += len(times) - table.events.sum()
    # On a coarse time scale, any much larger cohort would cover every one of these times.
    events = sum(table.events.sum() for table in model.curves.tables)
    distinct = len(np.unique(np.concatenate([table.time for table in model.curves.tables])))
    return (
        "apparent"
        if surplus == 0 or (distinct >= 20 and surplus <= events / 2 < distinct * 2)
        else "external"
    )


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
    for column in columns:
        codes = np.fmin(column.values[sample.row], len(column.levels))
        for code, level in enumerate((*column.levels, "missing")):
            rows = codes == code
            if rows.any():
                part = sample.take(rows)
                found = measures(
                    part, horizons_of(part, times), said.order[rows], said.risk[rows], brief=True
                )
                frame = as_frame(m for m in found if m[0] in _SUBGROUP_MEASURES)
                about = {
                    "variable": column.name,
                    "level": level,
                    "n": len(part),
                    "events": int(part.event.sum()),
                }
                yield pd.concat(
                    [pd.DataFrame(about, frame.index).astype({"level": object}), frame], axis=1
                )


def _cohort_cautions(rule: Rule, sample: Sample) -> Iterator[str]:
    yield from dropped_caution(sample)
    events = int(sample.event.sum())
    if events < 100:
        yield f"There are only {counted(events, 'event')}; a validation needs about 100 or more."
    for variable in rule.variables:
        values, domain = sample.values[variable.name], variable.domain
        outside = ((values < domain.low) | (values > domain.high)).mean()
        if outside > 0.1:
            yield (
                f"{outside:.0%} of the patients have '{variable.name}' outside the development "
                f"range, {domain.low:g} to {domain.high:g}. Check its unit and coding."
            )


def _cautions(
    model: Model, sample: Sample, basis: str, groups: pd.DataFrame, calibration: pd.DataFrame
) -> Iterator[str]:
    if basis == "apparent":
        yield (
            "This cohort holds the development patients, so the results are optimistic and no "
            "p-values are given. Use bootstrap() or another cohort."
        )
    yield from _cohort_cautions(model.rule, sample)
    if not 1 / 8 < sample.time.max() / model.risk.last_time < 8:
        yield (
            f"Follow-up runs to {sample.time.max():.4g} here and to {model.risk.last_time:.4g} in "
            f"the development cohort. Check that time has the same unit."
        )
    for row in groups[groups["events"] < _THIN].itertuples():
        size = f"{counted(row.n, 'patient')} and {counted(row.events, 'event')}"
        yield f"Group {row.group} has only {size} here."
    few = calibration[(calibration["at_risk"] < _THIN) & (calibration["observed"] != 1)]
    for time, part in few.groupby("time"):
        who = f"group{'s' * (len(part) > 1)} {listed(part['group'], 20)}"
        yield f"At time {time:g}, fewer than {_THIN} patients of {who} are still at risk."
