"""From a table to a sample: learning the variables of a formula, or replaying frozen ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from survscore.caution import Caution, note, sentences
from survscore.errors import SurvscoreError, counted, listed
from survscore.inputs import screening
from survscore.inputs.columns import Column, find_column, read_column
from survscore.inputs.expressions import absent_levels, names_in
from survscore.inputs.formula import Factor, Formula, read_factor
from survscore.inputs.ordering import in_content_order
from survscore.inputs.outcome import Outcome, Reading
from survscore.inputs.sample import Intake, Sample
from survscore.inputs.study import Study, StudyColumns, study_of
from survscore.inputs.syntax import parse
from survscore.inputs.variables import (
    Domain,
    Source,
    Values,
    Variable,
    computed,
    finite,
    raw_columns,
    read_sources,
    sources_of,
    values_from,
)
from survscore.survival.follow_up import FollowUp


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows of a table that are kept, and how many values each column lacks in the others."""

    reading: Reading
    design: StudyColumns
    keep: np.ndarray
    counts: dict[str, int]
    follow_up: FollowUp

    @classmethod
    def of(cls, reading: Reading, design: StudyColumns, needed: Values, missing: str) -> "_Rows":
        sampled = design.sampled(len(reading.time))
        wanted = {**reading.columns, **design.categories, **needed}
        absent = {name: np.isnan(column) & sampled for name, column in wanted.items()}
        counts = {name: int(rows.sum()) for name, rows in absent.items() if rows.any()}
        detail = ", ".join(f"'{k}' ({v:,})" for k, v in sorted(counts.items(), key=lambda c: -c[1]))
        keep = sampled & ~np.any(list(absent.values()), axis=0)
        if counts and missing == "raise":
            raise SurvscoreError(
                f"Values are missing in {detail}. Fill them in, or use missing='drop'."
            )
        if not keep.any():
            cause = f"Values are missing in {detail}." if counts else "The table is empty."
            raise SurvscoreError(f"No complete row is left. {cause}")
        follow_up, outcome = design.follow_up(reading, keep), reading.outcome
        if not follow_up.n_events:
            rows = counted(int(keep.sum()), "complete row")
            raise SurvscoreError(
                f"There are no events ({outcome.coding}) in the {rows}. Check {outcome.text}."
            )
        return cls(reading, design, keep, counts, follow_up)

    def intake(self, formula: str, variables: Sequence[Variable]) -> Intake:
        sampled = self.design.sampled(len(self.keep))
        return Intake(
            formula=formula,
            outcome=self.reading.outcome,
            variables=tuple(variables),
            terms=tuple((variable.name,) for variable in variables),
            n_dropped=int((sampled & ~self.keep).sum()),
            missing=self.counts,
            left_out={},
            cautions=self.reading.cautions,
            study=self.design.study,
            n_weightless=int((~sampled).sum()),
        )

    def sample(self, intake: Intake, values: Values, columns: Values) -> Sample:
        """`values` and `columns` are those of the kept rows."""
        row, level = np.flatnonzero(self.keep), self.design.level(self.keep)
        sample = Sample(intake, values, self.follow_up, row, level=level, columns=columns)
        return in_content_order(sample)


def learn_sample(
    formula: Formula,
    table: pd.DataFrame,
    missing: str,
    *,
    weights: str | None = None,
    unused: dict[str, str] | None = None,
) -> Sample:
    """Read a development table, leaving out the predictors in `unused`, each for its reason.

    Unless `unused` is given, the predictors are screened for useless ones.
    """
    reading = formula.outcome.read(table)
    raw = raw_columns((factor.expression for factor in formula.factors), table)
    for column in raw.values():
        finite(column.name, column.values)
    columns = {factor.name: _predictor(factor, raw, len(table)) for factor in formula.factors}
    needed = {} if missing in ("category", "impute") else {k: c.values for k, c in columns.items()}
    rows = _learned_rows(formula, table, reading, weights, needed, missing)
    raw = {name: replace(c, values=c.values[rows.keep]) for name, c in raw.items()}
    sources = {name: Source(name, _source_domain(column)) for name, column in raw.items()}
    variables, values, left_out, cautions = [], {}, {}, list(reading.cautions)
    patterns: dict[bytes, str] = {}
    # Of two identical columns, the one with keep() or another marker stays.
    for factor in sorted(formula.factors, key=lambda f: (not f.keep, not (f.trend or f.cuts))):
        column = replace(columns[factor.name], values=columns[factor.name].values[rows.keep])
        domain = Domain.of(column)
        used = tuple(sources[name] for name in names_in(parse(factor.expression)))
        variable = Variable(
            factor.name, factor.expression, domain, used, factor.trend, factor.keep, factor.cuts
        )
        coded = domain.conform(column).values
        cautions += absent_levels(parse(factor.expression), raw)
        if unused is None:
            seen = coded[~np.isnan(coded)] if missing == "impute" else coded
            reason = "is constant" if len(np.unique(seen)) < 2 else None
            reason = reason or screening.reason_to_leave_out(variable, coded, patterns)
        else:
            reason = unused.get(factor.name)
        if reason and factor.keep:
            raise SurvscoreError(f"keep({factor.name}) cannot be met: '{factor.name}' {reason}.")
        if reason:
            left_out[factor.name] = reason
            cautions.append(note(f"'{factor.name}' {reason}, so it was left out."))
            continue
        variables.append(variable)
        values[factor.name] = coded
        cautions += screening.variable_cautions(variable, coded, rows.follow_up)
        guessed = factor.category == "ordered" and not factor.levels
        if guessed and any(s.domain.kind == "nominal" for s in used):
            cautions.append(
                Caution(f"ordered() sorted '{factor.name}' as {listed(domain.levels, 12)}.")
            )
    if not variables:
        raise SurvscoreError(f"No predictor is usable. {' '.join(sentences(cautions))}")
    position = {name: k for k, name in enumerate(columns)}
    variables.sort(key=lambda variable: position[variable.name])
    terms = tuple(term for term in formula.terms if all(name in values for name in term))
    intake = rows.intake(formula.text, variables)
    intake = replace(intake, terms=terms, left_out=left_out, cautions=tuple(cautions))
    to_impute = sources_of(variables) if missing == "impute" else []
    return rows.sample(
        intake, values, {s.name: s.domain.conform(raw[s.name]).values for s in to_impute}
    )


def replay_sample(
    outcome: Outcome,
    variables: Sequence[Variable],
    table: pd.DataFrame,
    needed: Sequence[str],
    missing: str = "drop",
    study: Study | None = None,
) -> Sample:
    """Read another table with frozen variables. Rows that lack one in `needed` are dropped."""
    reading = outcome.read(table)
    columns = read_sources(variables, table)
    values = values_from(variables, columns, len(table))
    design = StudyColumns.read(study or Study(), table, reading)
    wanted = {} if missing == "impute" else {name: values[name] for name in needed}
    rows = _Rows.of(reading, design, wanted, missing)
    terms = [variable.expression for variable in variables]
    intake = rows.intake(f"{outcome.text} ~ {' + '.join(terms) or 1}", variables)
    to_impute = {k: c.values[rows.keep] for k, c in columns.items() if missing == "impute"}
    return rows.sample(intake, {k: v[rows.keep] for k, v in values.items()}, to_impute)


def column_of(text: str, table: pd.DataFrame) -> Column:
    """A column by its name, or a term as a formula has it, such as `I(age >= 70)`."""
    if text in map(str, table.columns) or not set(text) & set("(<>=!`-"):
        return read_column(find_column(table, text), text)
    node = parse(text)
    factor = read_factor(node)
    column = _predictor(factor, raw_columns([factor.expression], table), len(table))
    bare = (node.kind, node.value) == ("call", "I")
    return replace(column, name=node.args[0].text) if bare else column


def _learned_rows(
    formula: Formula,
    table: pd.DataFrame,
    reading: Reading,
    weights: str | None,
    needed: Values,
    missing: str,
) -> _Rows:
    study = replace(study_of(formula, table), weights=weights)
    rows = _Rows.of(reading, StudyColumns.read(study, table, reading), needed, missing)
    if study.within and not rows.follow_up.pairs.count:
        raise SurvscoreError(
            f"No two patients with the same {listed(study.within)} can be compared. Use fewer "
            f"levels."
        )
    return rows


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


def _source_domain(column: Column) -> Domain:
    if column.kind == "ordered":  # a comparison may name a level that nobody has
        return Domain("ordered", column.levels)
    return Domain.of(column)
