"""The record of a development cohort: its description, apparent measures and cautions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import metadata

import numpy as np
import pandas as pd

from survscore.assess.by_group import hazard_ratios
from survscore.assess.discrimination import concordance
from survscore.errors import counted, listed
from survscore.inputs.options import Options
from survscore.inputs.sample import Sample
from survscore.inputs.variables import Variable
from survscore.model.prognosis import Model, index_of
from survscore.model.record import Cohort, Estimate, Record, Tally, Trait
from survscore.numerics.kaplan_meier import KaplanMeier
from survscore.numerics.pairs import Pairs
from survscore.numerics.thresholds import candidate_thresholds
from survscore.score.card import Card

_PACKAGES = ("survscore", "numpy", "scipy", "pandas", "highspy", "cvxpy", "lifelines")


def record_of(model: Model, sample: Sample, options: Options, origin: str) -> Record:
    index, pairs = index_of(model.rule, sample), Pairs(sample.time, sample.event)
    group, cells = model.groups.assign(index), []
    if isinstance(model.rule, Card):
        values = np.unique(index)
        for item in model.rule.items:
            cell = item.cells(sample.values[item.variable.name])
            cells.append(_tally(np.arange(len(item.choices)), cell, sample.event))
    else:
        values = np.append(index.min(), candidate_thresholds(index, 20, 1))
    return Record(
        origin=origin,
        options=options,
        intake=sample.intake,
        cohort=describe(sample, sample.variables),
        cells=tuple(cells),
        totals=_tally(values, np.searchsorted(values, index, "right") - 1, sample.event),
        concordance=concordance(pairs, model.rule.sign * index),
        group_concordance=concordance(pairs, group),
        hazard_ratios=hazard_ratios(sample.time, sample.event, group, len(model.groups)),
        cautions=tuple(dict.fromkeys(_cautions(model, sample, options))),
        fingerprint=sample.fingerprint(),
        versions=dict(_versions()),
    )


def describe(sample: Sample, variables: Sequence[Variable]) -> Cohort:
    traits = []
    for variable in variables:
        values, domain = sample.values[variable.name], variable.domain
        seen = values[~np.isnan(values)]
        codes = domain.codes or range(len(domain.levels))
        counts = tuple(int((seen == code).sum()) for code in codes)
        quartiles = (
            np.quantile(seen, [0.25, 0.5, 0.75]).tolist() if len(seen) and not counts else []
        )
        traits.append(Trait(variable.name, tuple(quartiles), counts, len(values) - len(seen)))
    follow_up = KaplanMeier.fit(sample.time, ~sample.event).median()[0]
    events = int(sample.event.sum())
    return Cohort(len(sample), events, sample.intake.n_dropped, follow_up, tuple(traits))


def observed_by_group(tables: Sequence[KaplanMeier], times: np.ndarray) -> pd.DataFrame:
    """Kaplan-Meier survival with its limits, a row per group and time."""
    parts = []
    for group, table in enumerate(tables, start=1):
        lower, upper = table.interval(times)
        columns = {"survival": table.survival(times), "lower": lower, "upper": upper}
        parts.append(pd.DataFrame({"group": group, "time": times, **columns}))
    return pd.concat(parts, ignore_index=True)


def group_summary(tables: Sequence[KaplanMeier], ratios: Sequence[Estimate]) -> pd.DataFrame:
    """A row per group: its size, median and hazard ratio, with their limits."""
    rows = [
        [group, table.n, int(table.events.sum()), *table.median(), r.estimate, r.lower, r.upper]
        for group, (table, r) in enumerate(zip(tables, ratios, strict=True), start=1)
    ]
    limits = [name + end for name in ("median", "hazard_ratio") for end in ("", "_lower", "_upper")]
    return pd.DataFrame(rows, columns=["group", "n", "events", *limits])


def dropped_caution(sample: Sample) -> Iterator[str]:
    dropped = sample.intake.n_dropped
    if dropped > 0.1 * (dropped + len(sample)):
        yield (
            f"{dropped / (dropped + len(sample)):.0%} of the rows were dropped for missing values, "
            f"so the patients who remain may not be typical."
        )


def _tally(values: np.ndarray, position: np.ndarray, event: np.ndarray) -> Tally:
    n, events = (np.bincount(rows, minlength=len(values)) for rows in (position, position[event]))
    return Tally(values, n, events)


@cache
def _versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _PACKAGES}


def _cautions(model: Model, sample: Sample, options: Options) -> Iterator[str]:
    yield from sample.intake.cautions
    yield from dropped_caution(sample)
    yield from model.search.cautions
    events, rule = int(sample.event.sum()), model.rule
    if isinstance(rule, Card) and not rule.items:
        yield "No step earned its place, so the score is empty and everyone is in one group."
    elif len(model.groups) == 1 and options.max_groups > 1 and options.grouping != ():
        yield (
            f"No distinct risk groups with {options.min_group_events} or more events each "
            f"(min_group_events) were found, so everyone is in one group."
        )
    if events < 50:
        yield f"With only {counted(events, 'event')}, another sample could give other results."
    if len(model.groups) > 1 and model.risk.flat:
        yield (
            f"In these patients risk does not {'rise' if rule.sign > 0 else 'fall'} with the "
            f"{model.index_name}. Check the direction."
        )
    yield from model.grouping.cautions
    yield from _horizon_cautions(model, sample)


def _horizon_cautions(model: Model, sample: Sample) -> Iterator[str]:
    group = model.groups.assign(index_of(model.rule, sample))
    sizes = np.array([table.n for table in model.curves.tables])
    curves = [model.curves.survival(model.horizons, kind) for kind in ("smooth", "step", "km")]
    times: dict[str, list[float]] = defaultdict(list)
    for time, smooth, step, km in zip(model.horizons, *curves, strict=True):
        at_risk = np.bincount(group[sample.time >= time], minlength=len(km))
        for affected, text in (
            (np.isnan(km), "the follow-up of {} has ended, so survival is missing"),
            ((at_risk < 10) & (km > 0), "fewer than 10 patients of {} are still followed"),
            (
                np.abs(step - km) > 0.03,
                "Kaplan-Meier curves cross, so {} had to be pooled with a neighbour",
            ),
            (
                np.abs(smooth - step) > 0.02 + 0.7 / np.sqrt(sizes),
                "the smooth curve of {} is far from its steps",
            ),
        ):
            if affected.any():
                numbers = (np.flatnonzero(affected) + 1).tolist()
                who = f"group{'s' * (len(numbers) > 1)} {listed(numbers, 20)}"
                times[text.format(who)].append(float(time))
    for text, found in times.items():
        yield f"At time{'s' * (len(found) > 1)} {listed(found)}, {text}."
