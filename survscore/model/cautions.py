"""What a reader should know about a fit or a validation, as plain sentences."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy

from survscore.errors import counted, listed
from survscore.inputs.options import Options
from survscore.inputs.sample import Sample
from survscore.model.model import Model
from survscore.rule import Rule

_THIN = 10  # patients at risk, or events, below which a group's figure is shaky
_FEW_EVENTS, _EVENTS_TO_VALIDATE = 50, 100
_MANY_DROPPED = _MANY_OUTSIDE = 0.1  # shares of a cohort
_OTHER_UNIT = 4  # median event times that differ by this factor may be in different units
_POOLED = 0.03  # in survival: how far ordering may move a curve without a word
#: The same for smoothing, which also gets so many times 1 / sqrt(patients).
_SMOOTHED, _SMOOTHED_BY_SIZE = 0.02, 0.7
#: A level is rare up to this many patients and this share, and misjudged at this p-value.
_RARE, _RARE_SHARE, _MISJUDGED = 30, 0.1, 0.0005


def development_cautions(model: Model, sample: Sample, options: Options) -> Iterator[str]:
    yield from sample.intake.cautions
    yield from _dropped_caution(sample)
    yield from model.rule_search.cautions
    events, rule = sample.follow_up.n_events, model.rule
    learned = options.max_groups > 1 and not isinstance(options.grouping, tuple)
    if not rule.variables:
        yield "No step earned its place, so the score is empty and everyone is in one group."
    elif model.risk.flat and options.method is None:
        yield (
            f"In these patients risk does not {'rise' if rule.risk_sign > 0 else 'fall'} with the "
            f"{model.rule.column}. Check the direction."
        )
    elif len(model.groups) == 1 and learned:
        yield (
            f"No distinct risk groups with {options.min_group_events} or more events each "
            f"(min_group_events) were found, so everyone is in one group."
        )
    if events < _FEW_EVENTS:
        yield f"With only {counted(events, 'event')}, another sample could give other results."
    yield from _misjudged_levels(model, sample)
    yield from model.group_search.cautions
    yield from _horizon_cautions(model, sample, options.order)


def _horizon_cautions(model: Model, sample: Sample, order: str) -> Iterator[str]:
    moved = "Kaplan-Meier curves cross, so {} had to be pooled with a neighbour"
    if order == "jumps":
        moved = "order='jumps' moved the curve of {} away from Kaplan-Meier"
    group = model.groups.assign(model.rule.index(sample))
    sizes = np.array([table.n for table in model.curves.tables])
    curves = [model.curves.survival(model.horizons, kind) for kind in ("smooth", "step", "km")]
    times: dict[str, list[float]] = defaultdict(list)
    for time, smooth, step, km in zip(model.horizons, *curves, strict=True):
        at_risk = np.bincount(group[sample.follow_up.time >= time], minlength=len(km))
        for affected, text in (
            (np.isnan(km), "the follow-up of {} has ended, so survival is missing"),
            (
                (at_risk < _THIN) & (km > 0),
                f"fewer than {_THIN} patients of {{}} are still followed",
            ),
            (np.abs(step - km) > _POOLED, moved),
            (
                np.abs(smooth - step) > _SMOOTHED + _SMOOTHED_BY_SIZE / np.sqrt(sizes),
                "the smooth curve of {} is far from its steps",
            ),
        ):
            if affected.any():
                numbers = (np.flatnonzero(affected) + 1).tolist()
                who = f"group{'s' * (len(numbers) > 1)} {listed(numbers, 20)}"
                times[text.format(who)].append(float(time))
    for text, found in times.items():
        yield f"At time{'s' * (len(found) > 1)} {listed(found)}, {text}."


def _misjudged_levels(model: Model, sample: Sample) -> Iterator[str]:
    """A rare level is shrunk towards the others, which is wrong where it clearly differs."""
    index = model.rule.index(sample)
    for variable in sample.variables:
        domain, values = variable.domain, sample.values[variable.name]
        codes = domain.codes or range(len(domain.levels))
        for code, level in zip(codes, domain.codes or domain.levels, strict=True):
            rows = np.flatnonzero(values == code)
            if not 0 < len(rows) <= min(_RARE, _RARE_SHARE * len(sample)):
                continue
            own = sample.follow_up.take(rows)
            survival = model.risk.survival(index[rows], own.time).diagonal()
            expected, events = -np.log(survival.clip(1e-300)).sum(), own.n_events
            above = scipy.special.gammainc(events, expected) if events else 1.0
            if min(above, scipy.special.pdtr(events, expected)) < _MISJUDGED:
                yield (
                    f"The {counted(len(rows), 'patient')} with '{variable.name}' equal to "
                    f"{listed([level])} had {counted(events, 'event')} where the model expects "
                    f"{expected:.1f}. They are too few to weigh well: do not rely on it for them."
                )


def _dropped_caution(sample: Sample) -> Iterator[str]:
    dropped = sample.intake.n_dropped
    if dropped > _MANY_DROPPED * (dropped + len(sample)):
        yield (
            f"{dropped / (dropped + len(sample)):.0%} of the rows were dropped for missing values, "
            f"so the patients who remain may not be typical."
        )


def cohort_cautions(rule: Rule, sample: Sample) -> Iterator[str]:
    yield from sample.intake.cautions
    yield from _dropped_caution(sample)
    events = sample.follow_up.n_events
    if events < _EVENTS_TO_VALIDATE:
        yield (
            f"There are only {counted(events, 'event')}; a validation needs about "
            f"{_EVENTS_TO_VALIDATE} or more."
        )
    for variable in rule.variables:
        values, domain = sample.values[variable.name], variable.domain
        outside = ((values < domain.low) | (values > domain.high)).mean()
        if outside > _MANY_OUTSIDE:
            yield (
                f"{outside:.0%} of the patients have '{variable.name}' outside the development "
                f"range, {domain.low:g} to {domain.high:g}. Check its unit and coding."
            )


def validation_cautions(
    model: Model, sample: Sample, basis: str, groups: pd.DataFrame, calibration: pd.DataFrame
) -> Iterator[str]:
    if basis == "apparent":
        yield (
            "This cohort holds the development patients, so the results are optimistic and no "
            "p-values are given. Use bootstrap() or another cohort."
        )
    yield from cohort_cautions(model.rule, sample)
    earlier = np.concatenate([np.repeat(t.time, t.events) for t in model.curves.tables])
    here, there = np.median(sample.follow_up.event_times), np.median(earlier)
    if max(here, there) > _OTHER_UNIT * min(here, there):
        yield (
            f"The median time of an event is {here:.4g} here and {there:.4g} in the development "
            f"cohort. Check that time has the same unit."
        )
    for row in groups[groups["events"] < _THIN].itertuples():
        size = f"{counted(row.n, 'patient')} and {counted(row.events, 'event')}"
        yield f"Group {row.group} has {f'only {size}' if row.n else 'no patients'} here."
    few = calibration[(calibration["at_risk"] < _THIN) & (calibration["observed"] != 1)]
    for time, part in few.groupby("time"):
        who = f"group{'s' * (len(part) > 1)} {listed(part['group'], 20)}"
        yield f"At time {time:g}, fewer than {_THIN} patients of {who} are still at risk."
