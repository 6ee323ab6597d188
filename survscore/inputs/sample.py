"""The checked sample that every method starts from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from survscore.errors import SurvscoreError, counted, listed
from survscore.inputs import screening
from survscore.inputs.columns import Column
from survscore.inputs.expressions import absent_levels, names_in
from survscore.inputs.formula import Factor, Formula
from survscore.inputs.outcome import Outcome, Reading
from survscore.inputs.syntax import parse
from survscore.inputs.variables import (
    Domain,
    Source,
    Values,
    Variable,
    computed,
    finite,
    raw_columns,
    read_values,
)
from survscore.survival.follow_up import FollowUp


@dataclass(frozen=True)
class Intake:
    """What was read from a table, and what was set aside. It holds no patient's values."""

    formula: str
    outcome: Outcome
    variables: tuple[Variable, ...]
    terms: tuple[tuple[str, ...], ...]
    n_dropped: int
    missing: dict[str, int]
    left_out: dict[str, str]
    cautions: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Sample:
    """Complete rows, sorted by time and then by content, so that row order changes nothing.

    `row` is each one's position in the user's table.
    `sequence` orders the variables by content, so that their names and order change nothing.
    """

    intake: Intake
    values: Values
    follow_up: FollowUp
    row: np.ndarray
    sequence: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.follow_up)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.intake.variables

    def take(self, rows: np.ndarray) -> "Sample":
        """The rows of a mask, or at sorted positions."""
        values = {name: column[rows] for name, column in self.values.items()}
        return replace(self, values=values, follow_up=self.follow_up.take(rows), row=self.row[rows])

    def fingerprint(self) -> str:
        """Recognises the same patients in any order, also after a trip through a CSV file.

        Saved files hold it, so it may not change.
        """
        columns = [self.follow_up.time, self.follow_up.status]
        columns += [self.values[name] for name in sorted(self.values)]
        finite = np.nan_to_num(np.clip(np.column_stack(columns), -1e30, 1e30) + 0.0, nan=-1.5)
        rows = np.ascontiguousarray(finite, dtype="<f4").view(f"S{4 * len(columns)}")
        return hashlib.sha256(np.sort(rows.ravel()).tobytes()).hexdigest()


def learn_sample(
    formula: Formula, table: pd.DataFrame, missing: str, *, unused: dict[str, str] | None = None
) -> Sample:
    """Read a development table, leaving out the predictors in `unused`, each for its reason.

    Unless `unused` is given, the predictors are screened for useless ones.
    """
    reading = formula.outcome.read(table)
    outcome, cautions = reading.outcome, list(reading.cautions)
    raw = raw_columns((factor.expression for factor in formula.factors), table)
    for column in raw.values():
        finite(column.name, column.values)
    columns = {factor.name: _predictor(factor, raw, len(table)) for factor in formula.factors}
    needed = {} if missing == "category" else {k: c.values for k, c in columns.items()}
    keep, counts = _complete_rows(reading, needed, missing)
    follow_up = reading.follow_up(keep)
    sources = {k: Source(k, _source_domain(c, keep)) for k, c in raw.items()}
    variables, values, left_out = [], {}, {}
    patterns: dict[bytes, str] = {}
    # Of two identical columns, the one with keep() or another marker stays.
    for factor in sorted(formula.factors, key=lambda f: (not f.keep, not (f.trend or f.cuts))):
        column = replace(columns[factor.name], values=columns[factor.name].values[keep])
        domain = Domain.of(column)
        used = tuple(sources[name] for name in names_in(parse(factor.expression)))
        variable = Variable(
            factor.name, factor.expression, domain, used, factor.trend, factor.keep, factor.cuts
        )
        coded = domain.conform(column).values
        cautions += absent_levels(parse(factor.expression), raw)
        if unused is None:
            reason = screening.reason_to_leave_out(variable, coded, patterns)
        else:
            reason = unused.get(factor.name)
        if reason and factor.keep:
            raise SurvscoreError(f"keep({factor.name}) cannot be met: '{factor.name}' {reason}.")
        if reason:
            left_out[factor.name] = reason
            cautions.append(f"'{factor.name}' {reason}, so it was left out.")
            continue
        variables.append(variable)
        values[factor.name] = coded
        cautions += screening.variable_cautions(variable, coded, follow_up)
        guessed = factor.category == "ordered" and not factor.levels
        if guessed and any(s.domain.kind == "nominal" for s in used):
            cautions.append(f"ordered() sorted '{factor.name}' as {listed(domain.levels, 12)}.")
    if not variables:
        raise SurvscoreError(f"No predictor is usable. {' '.join(cautions)}")
    variables.sort(key=lambda variable: list(columns).index(variable.name))
    terms = tuple(term for term in formula.terms if all(name in values for name in term))
    dropped = int((~keep).sum())
    intake = Intake(
        formula.text, outcome, tuple(variables), terms, dropped, counts, left_out, tuple(cautions)
    )
    return _sorted(intake, values, follow_up, np.flatnonzero(keep))


def replay_sample(
    outcome: Outcome,
    variables: Sequence[Variable],
    table: pd.DataFrame,
    needed: Sequence[str],
    missing: str = "drop",
) -> Sample:
    """Read another table with frozen variables. Rows that lack one in `needed` are dropped."""
    reading = outcome.read(table)
    outcome, cautions = reading.outcome, reading.cautions
    values = read_values(variables, table)
    keep, counts = _complete_rows(reading, {k: values[k] for k in needed}, missing)
    terms = tuple((variable.name,) for variable in variables)
    formula = f"{outcome.text} ~ {' + '.join(v.expression for v in variables) or 1}"
    dropped = int((~keep).sum())
    intake = Intake(formula, outcome, tuple(variables), terms, dropped, counts, {}, tuple(cautions))
    values = {name: column[keep] for name, column in values.items()}
    return _sorted(intake, values, reading.follow_up(keep), np.flatnonzero(keep))


def _predictor(factor: Factor, raw: dict[str, Column], n: int) -> Column:
    column = replace(computed(factor.expression, raw, n), name=factor.name)
    declared = bool(factor.category) or column.kind == "ordered"
    if factor.category or column.categorical:
        screening.check_spellings(column)
    if factor.levels:
        column = Column(column.name, "nominal", column.codes_in(factor.levels), factor.levels)
    if factor.category:
        column = replace(column.as_categories(), kind=factor.category)
    if column.categorical:
        screening.check_levels(column, declared)
    screening.check_markers(factor, column)
    return column


def _source_domain(column: Column, keep: np.ndarray) -> Domain:
    if column.kind == "ordered":  # a comparison may name a level that nobody has
        return Domain("ordered", column.levels)
    return Domain.of(replace(column, values=column.values[keep]))


def _complete_rows(
    reading: Reading, values: Values, missing: str
) -> tuple[np.ndarray, dict[str, int]]:
    """The rows to keep, and how many values each column lacks."""
    outcome = reading.outcome
    absent = {name: np.isnan(column) for name, column in {**reading.columns, **values}.items()}
    counts = {name: int(rows.sum()) for name, rows in absent.items() if rows.any()}
    detail = ", ".join(f"'{k}' ({v:,})" for k, v in sorted(counts.items(), key=lambda c: -c[1]))
    keep = ~np.any(list(absent.values()), axis=0)
    if counts and missing == "raise":
        raise SurvscoreError(
            f"Values are missing in {detail}. Fill them in, or use missing='drop'."
        )
    if not keep.any():
        cause = f"Values are missing in {detail}." if counts else "The table is empty."
        raise SurvscoreError(f"No complete row is left. {cause}")
    if not reading.follow_up(keep).n_events:
        rows = counted(int(keep.sum()), "complete row")
        raise SurvscoreError(
            f"There are no events ({outcome.coding}) in the {rows}. Check {outcome.text}."
        )
    return keep, counts


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """Scrambled 64-bit integers, whose sums tell collections apart whatever their order."""
    return pd.util.hash_array(numbers.astype(np.uint64))


def _sorted(intake: Intake, values: Values, follow_up: FollowUp, row: np.ndarray) -> Sample:
    outcome = 2 * np.unique(follow_up.time, return_inverse=True)[1] + follow_up.censored
    outcome_hash = _mixed(outcome + 1)
    content, prints = np.zeros(len(row), dtype=np.uint64), []
    for variable in intake.variables:
        distinct, rank = np.unique(values[variable.name], return_inverse=True)
        key = rank.astype(np.uint64)
        if variable.domain.kind == "nominal" or len(distinct) == 2:
            # A level is known by its patients' outcomes, not by its name.
            totals = np.zeros(len(distinct), dtype=np.uint64)
            np.add.at(totals, rank, outcome_hash)
            key = totals[rank]
        prints.append(_mixed(key + outcome_hash).sum())
        content += _mixed(key + prints[-1])
    order = np.lexsort((content, outcome))
    values = {name: column[order] for name, column in values.items()}
    sequence = tuple(np.argsort(np.array(prints), kind="stable").tolist())
    return Sample(intake, values, follow_up.take(order).renumbered(), row[order], sequence)
