"""`Surv(time, status)`: right-censored times and events."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from survscore.errors import SurvscoreError, counted, listed
from survscore.inputs.columns import (
    Column,
    Level,
    find_column,
    level_key,
    looks_missing,
    read_column,
)
from survscore.inputs.expressions import absent_levels, evaluate, names_in
from survscore.inputs.syntax import Node, parse, quote
from survscore.survival.follow_up import FollowUp

_CODES = 10  # a column with more values than this is a measurement, not a set of codes


@dataclass(frozen=True)
class Outcome:
    """The two expressions, and the status value that meant an event when they were read.

    `seen` holds the values of each column that a condition such as `status == 2` then met.
    """

    time: str
    status: str | None
    event_code: int = 1
    seen: dict[str, tuple[Level, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, node: Node) -> "Outcome":
        if (node.kind, node.value) != ("call", "Surv") or not node.args:
            raise SurvscoreError(
                f"The outcome must be written as Surv(time, status), not {listed([node.text])}."
            )
        named = {arg.value: arg.args[0] for arg in node.args if arg.kind == "keyword"}
        plain = [arg for arg in node.args if arg.kind != "keyword"]
        if "type" in named and named["type"].value == "right":
            del named["type"]
        if len(plain) + len(named) > 2 or set(named) - {"time", "event"}:
            raise SurvscoreError(
                f"{node.text} is not supported: start-stop and interval outcomes cannot be fitted. "
                f"Give one right-censored time per patient, as in Surv(time, status)."
            )
        parts = dict(zip([p for p in ("time", "event") if p not in named], plain, strict=False))
        parts.update(named)
        if "time" not in parts or not names_in(parts["time"]):
            raise SurvscoreError(f"{node.text} names no column of times.")
        return cls(parts["time"].text, parts["event"].text if "event" in parts else None)

    @classmethod
    def parse(cls, text: str) -> "Outcome":
        """From `Surv(time, status)` on its own, or with `~ 1`."""
        if not isinstance(text, str):
            raise SurvscoreError('An outcome is text such as "Surv(time, status)".')
        node = parse(text)
        if (node.kind, node.value) == ("operator", "~"):
            if node.args[1].text not in ("1", "."):
                raise SurvscoreError(
                    f"The predictors are known here. Give only {node.args[0].text}."
                )
            node = node.args[0]
        return cls.of(node)

    @property
    def text(self) -> str:
        return f"Surv({', '.join(filter(None, [self.time, self.status]))})"

    @property
    def columns(self) -> list[str]:
        return [name for part in (self.time, self.status) if part for name in names_in(parse(part))]

    @property
    def last_columns(self) -> list[str]:
        """The columns that would give the outcome away; `entry` in `exit - entry` would not."""
        return self.columns[:1] + (names_in(parse(self.status)) if self.status else [])

    @property
    def coding(self) -> str:
        """What counts as an event, in words."""
        if self.status is None:
            return "every row"
        node = parse(self.status)
        return f"{node.value} = {self.event_code}" if node.kind == "name" else self.status

    def read(self, table: pd.DataFrame) -> "Reading":
        columns = {name: read_column(find_column(table, name), name) for name in self.columns}
        for column in columns.values():
            if stray := looks_missing(column.seen() if column.categorical else []):
                raise SurvscoreError(
                    f"Column '{column.name}' has {listed(stray)} as text. Make such entries "
                    f"missing (na_values= in pandas.read_csv)."
                )
        time = checked_times(evaluate(parse(self.time), columns, len(table)))
        if self.status is None:
            return Reading(self, time, np.ones(len(table)), ())
        node = parse(self.status)
        event, code = decoded_status(evaluate(node, columns, len(table)), self.event_code)
        found = {name: tuple(columns[name].as_categories().seen()) for name in names_in(node)}
        seen = {name: v for name, v in found.items() if node.kind != "name" and len(v) <= _CODES}
        cautions = (*absent_levels(node, columns), *self._changes(found))
        return Reading(replace(self, event_code=code, seen=seen), time, event, cautions)

    def _changes(self, found: dict[str, tuple[Level, ...]]) -> Iterator[str]:
        """A new status value gets a caution, and an error if it has replaced an old one."""
        for name, before in self.seen.items():
            new = [v for v in found[name] if level_key(v) not in map(level_key, before)]
            change = f"Column '{name}' had {listed(before)} at fitting, and now has"
            if new and len(found[name]) - len(new) < len(before):
                raise SurvscoreError(
                    f"{change} {listed(found[name])}, so {self.status} may no longer mean the "
                    f"event. Recode it, or say what does with outcome= in validate()."
                )
            if new:
                yield f"{change} {listed(new)} too. Check that {self.status} still means the event."


@dataclass(frozen=True, eq=False)
class Reading:
    """An outcome with one table's coding, and its value in every row; NaN where it is missing."""

    outcome: Outcome
    time: np.ndarray
    status: np.ndarray
    cautions: tuple[str, ...]

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """What a row must have, under the names that the user wrote."""
        parts = ((self.outcome.time, self.time), (self.outcome.status, self.status))
        return {name.strip("`"): values for name, values in parts if name}

    def follow_up(self, rows: np.ndarray) -> FollowUp:
        return FollowUp.of(self.time[rows], self.status[rows])


def checked_times(column: Column) -> np.ndarray:
    time = column.numbers()
    wrong = time[(time < 0) | np.isinf(time)]
    if len(wrong):
        raise SurvscoreError(
            f"Column '{column.name}' has {counted(len(wrong), 'negative or infinite time')}: "
            f"{listed(wrong.tolist(), 3)}. Correct these rows or remove them."
        )
    return time


def decoded_status(column: Column, expected_code: int = 1) -> tuple[np.ndarray, int]:
    """0/1 events from booleans, 0/1 or 1/2. A column of only 1s keeps `expected_code`."""
    found = column.as_categories().seen()
    keys = {level_key(level) for level in found}
    if not (keys <= {0, 1} or keys <= {1, 2}):
        if len(found) > _CODES:
            raise SurvscoreError(
                f"Column '{column.name}' has {len(found):,} different values ({listed(found, 3)}), "
                f"so it is no status. The time comes first, as in Surv(time, status)."
            )
        example = f'"{found[-1]}"' if isinstance(level_key(found[-1]), str) else found[-1]
        raise SurvscoreError(
            f"Column '{column.name}' has values {listed(found)}, so the event is ambiguous. Say "
            f"which one it is, for example Surv(time, {quote(column.name)} == {example})."
        )
    code = 2 if 2 in keys else 1 if 0 in keys or column.kind == "logical" else expected_code
    return column.numbers() - (code - 1), code


def vector(values: Any, name: str) -> Column:
    """One array-like argument as a column, with no missing value."""
    if not pd.api.types.is_list_like(values) or getattr(values, "ndim", 1) != 1:
        raise SurvscoreError(f"'{name}' must be a one-dimensional array, list or Series.")
    column = read_column(pd.Series(values), name)
    wrong = int((~np.isfinite(column.values)).sum())
    if wrong:
        raise SurvscoreError(
            f"'{name}' has {counted(wrong, 'missing or infinite value')}. Remove those patients."
        )
    return column


def check_aligned(*parts: Any) -> None:
    """Rows are matched by position, so pandas objects must not say otherwise."""
    indexes = [part.index for part in parts if isinstance(part, pd.Series | pd.DataFrame)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and index.is_unique and index.isin(indexes[0]).all():
            raise SurvscoreError(
                "The arguments hold the same patients in different orders. Align them first."
            )


def read_vectors(time: Any, event: Any, **others: Any) -> tuple[FollowUp, list[Column]]:
    """A user's arrays of one length, as checked follow-up and further columns."""
    given = {"time": time, "event": event, **others}
    columns = [vector(values, name) for name, values in given.items()]
    if len({len(column.values) for column in columns}) > 1 or not len(columns[0].values):
        sizes = ", ".join(f"{column.name} has {len(column.values):,}" for column in columns)
        raise SurvscoreError(f"The arrays need one value per patient, but {sizes}.")
    check_aligned(*given.values())
    return FollowUp.of(checked_times(columns[0]), decoded_status(columns[1])[0]), columns[2:]
