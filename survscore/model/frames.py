"""A model's own tables as DataFrames. Nothing is estimated here."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from survscore.curves.cautions import warn_of_doubts, warn_of_unknown
from survscore.curves.family import Curves
from survscore.errors import listed, warn
from survscore.inputs import checks
from survscore.inputs.columns import level_key
from survscore.inputs.variables import read_sources, read_values
from survscore.intervals.text import interval_text, number_text
from survscore.model.labels import Labels
from survscore.model.model import Model, by_patient
from survscore.model.record import Developed, Tally
from survscore.rule import Rule
from survscore.score.item import Item
from survscore.score.points_rule import PointsRule
from survscore.score.totals import possible_totals
from survscore.survival.exits import FEW

POINT_COLUMNS = ["variable", "condition", "lower", "upper", "levels", "points"]


def survival_name(time: float) -> str:
    return f"survival_{number_text(time)}"


def condition(item: Item, cells: list[int], labels: Labels) -> str:
    """The words for the row of `item` that holds `cells`."""
    name, domain = item.variable.name, item.variable.domain
    if cells == [len(item.points)]:
        return "missing"
    if not item.variable.is_number:
        words = [labels.level(name, domain.levels[cell]) for cell in cells]
        return " or ".join(words)
    lower, upper = _bounds(item, cells[0])
    whole = item.counts
    named = {level_key(entry.level) for entry in labels.levels.get(name, ())}
    if domain.two_codes or (whole and len(named) > domain.high - domain.low):
        codes = [v for v in range(int(domain.low), int(domain.high) + 1) if lower <= v < upper]
        return " or ".join(labels.level(name, code) for code in codes)
    return interval_text(lower, upper, whole=whole, first=0 if domain.low == 0 else -np.inf)


def _bounds(item: Item, cell: int) -> tuple[float, float]:
    edges = (-np.inf, *item.thresholds, np.inf)
    return edges[cell], edges[cell + 1]


def _rows(item: Item, labels: Labels) -> Iterator[tuple[list[int], list[Any]]]:
    for cells in item.rows():
        real = cells[0] < len(item.points)
        bounds = _bounds(item, cells[0]) if real and item.variable.is_number else (np.nan, np.nan)
        known = item.variable.domain.levels
        levels = tuple(known[cell] for cell in cells) if real and known else None
        words = condition(item, cells, labels)
        yield cells, [item.variable.name, words, *bounds, levels, item.choices[cells[0]]]


def points_frame(card: PointsRule, tallies: Sequence[Tally] | None, labels: Labels) -> pd.DataFrame:
    rows = []
    for k, item in enumerate(card.items):
        for cells, row in _rows(item, labels):
            counts = [tallies[k].n[cells].sum(), tallies[k].events[cells].sum()] if tallies else []
            rows.append(row + counts)
    counted = [] if tallies is None else ["n", "events"]
    types = {"lower": float, "upper": float, "points": int if card.whole else float}
    frame = pd.DataFrame(rows, columns=POINT_COLUMNS + counted)
    return frame.astype({**types, **dict.fromkeys(counted, int)})


def curves_frame(curves: Curves) -> pd.DataFrame:
    """Each group's size, smooth survival at the horizons, and Kaplan-Meier median."""
    survival = curves.survival(np.array(curves.horizons))
    return pd.DataFrame(
        {
            "group": np.arange(1, len(curves.tables) + 1),
            "n": [table.n for table in curves.tables],
            "events": [int(table.events.sum()) for table in curves.tables],
            **{survival_name(t): row for t, row in zip(curves.horizons, survival, strict=True)},
            "median": [table.median()[0] for table in curves.tables],
        }
    )


def groups_frame(model: Model) -> pd.DataFrame:
    frame = curves_frame(model.curves)
    spans = model.rule.spans(*model.groups.limits())
    for position, end, values in zip((1, 2), ("min", "max"), spans, strict=True):
        frame.insert(position, f"{end}_{model.rule.column}", _typed(model.rule, values))
    return frame


def survival_frame(curves: Curves, times: np.ndarray, kind: str) -> pd.DataFrame:
    survival = curves.survival(times, checks.one_of("kind", kind, ["smooth", "step", "km"]))
    warn_of_doubts(curves, times, kind, np.ones(survival.shape[1], dtype=bool))
    groups = pd.Index(np.arange(1, survival.shape[1] + 1), name="group")
    return pd.DataFrame(survival, pd.Index(times, name="time"), groups)


def warn_of_late(model: Model, times: np.ndarray) -> None:
    """Risk per total draws on the whole cohort, and is as well founded as that is followed."""
    warn_of_unknown(times, times[:, None] > model.risk.last_time)
    thin = (times > model.risk.well_followed) & (times <= model.risk.last_time)
    if late := times[thin & ~np.isin(times, model.horizons)].tolist():
        warn(
            f"At time {listed(late, 3)}, fewer than {FEW} patients were still followed, so the "
            f"figure is uncertain."
        )


def index_column(rule: Rule, table: pd.DataFrame) -> tuple[np.ndarray, Any]:
    """Each row's index, as floats and as it is shown: whole points as nullable integers."""
    index = rule.evaluate(read_values(rule.variables, table), len(table))
    if not rule.whole:
        return index, index.copy()
    absent = np.isnan(index)
    whole = (np.where(absent, 0, index) if absent.any() else index).astype(np.int64)
    return index, pd.arrays.IntegerArray(whole, absent)


def predictions(model: Model, table: pd.DataFrame, times: np.ndarray, by: str) -> pd.DataFrame:
    index, shown = index_column(model.rule, table)
    group = model.groups.assign(index)
    if by == "group":
        survival = by_patient(model.curves.survival(times), group)
        asked = np.bincount(group, minlength=len(model.groups) + 1)[:-1] > 0
        warn_of_doubts(model.curves, times, "smooth", asked)
    else:
        survival = model.risk.survival(index, times)
        warn_of_late(model, times)
    columns = {
        model.rule.column: shown,
        "group": pd.arrays.IntegerArray(group + 1, group == len(model.groups)),
        **{survival_name(time): survival[:, k] for k, time in enumerate(times)},
    }
    return pd.DataFrame(columns, index=table.index.copy(), copy=False)


def risk_frame(fit: Developed, times: np.ndarray) -> pd.DataFrame:
    """A row per possible total; for an index, per round value across its range."""
    model, tally = fit.model, fit.record.totals
    values = model.rule.listed_values(tally.values)
    frame = pd.DataFrame({model.rule.column: _typed(model.rule, values)})
    frame["group"] = model.groups.assign(values) + 1
    if model.rule.discrete:
        for name in ("n", "events"):
            frame[name] = (
                pd.Series(getattr(tally, name), tally.values)
                .reindex(values, fill_value=0)
                .to_numpy()
            )
    columns = {}
    for time, survival in zip(times, model.risk.survival(values, times).T, strict=True):
        lower, upper = model.risk.interval(values, time)
        parts = {"risk": 1 - survival, "lower": 1 - upper, "upper": 1 - lower}
        columns.update({f"{name}_{number_text(time)}": part for name, part in parts.items()})
    return pd.concat([frame, pd.DataFrame(columns)], axis=1)


def explanation(
    card: PointsRule, row: pd.DataFrame, labels: Labels
) -> tuple[pd.DataFrame, np.ndarray]:
    """One patient's items, and the totals that are still possible given what is missing."""
    values, rows, open_items, total = read_values(card.variables, row), [], [], 0.0
    known = {k: c.values[0] for k, c in read_sources(card.variables, row, quietly=True).items()}
    for item in card.items:
        value = values[item.variable.name]
        cell, points = int(item.cells(value)[0]), float(item.evaluate(value)[0])
        cells = next((cells for cells in item.rows() if cell in cells), [cell])
        shown: Any = value[0]
        if not item.variable.is_number and not np.isnan(shown):
            shown = item.variable.domain.levels[cell]
        span = (min(item.points), max(item.points)) if np.isnan(points) else (points, points)
        rows.append([item.variable.name, shown, condition(item, cells, labels), points, *span])
        open_items += [item] if np.isnan(points) else []
        total += np.nan_to_num(points)
    columns = ["variable", "value", "condition", "points", "min_points", "max_points"]
    frame = pd.DataFrame(rows, columns=columns, dtype=object).astype(
        dict.fromkeys(columns[3:], float)
    )
    return frame, np.round(total + possible_totals(open_items, known), 9)


def _typed(rule: Rule, values: np.ndarray) -> np.ndarray:
    return values.astype(int) if rule.whole else values
