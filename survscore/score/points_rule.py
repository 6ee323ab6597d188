"""A point score: for each variable, the points of its intervals or levels."""

from dataclasses import dataclass, replace

import numpy as np

from survscore.errors import SurvscoreError
from survscore.inputs import limits
from survscore.inputs.columns import Level
from survscore.inputs.variables import Values, Variable
from survscore.intervals.text import range_text
from survscore.rule import Rule


@dataclass(frozen=True)
class Item:
    """One variable of a score.

    A number has one entry in `points` per interval between `thresholds`, closed on the left; a
    category has one per level. Without `missing` points, a missing value gives a missing total.
    """

    variable: Variable
    thresholds: tuple[float, ...]
    points: tuple[float, ...]
    missing: float | None = None

    @property
    def choices(self) -> tuple[float, ...]:
        return self.points if self.missing is None else (*self.points, self.missing)

    @property
    def counts(self) -> bool:
        """Whether the rows can be read as ranges of whole numbers."""
        return self.variable.domain.whole and all(float(t).is_integer() for t in self.thresholds)

    def cells(self, values: np.ndarray) -> np.ndarray:
        """Each value's position in `points`; one past the end if it is missing."""
        if not self.variable.is_number:
            return np.fmin(values, len(self.points)).astype(np.intp)
        cells = np.isnan(values) * np.int16(len(self.points))
        for threshold in self.thresholds:
            cells += values >= threshold
        return cells

    def evaluate(self, values: np.ndarray) -> np.ndarray:
        table = np.array([*self.points, np.nan if self.missing is None else self.missing], float)
        return table.take(self.cells(values))

    def rows(self) -> list[list[int]]:
        """The cells that share each printed row, the missing one last."""
        kind, rows = self.variable.domain.kind, list[list[int]]()
        for cell, points in enumerate(self.points):
            # Any nominal levels may share a row, ordered ones only with their neighbours.
            open_rows = {"number": [], "nominal": rows}.get(kind, rows[-1:])
            shared = [row for row in open_rows if self.points[row[0]] == points]
            if shared:
                shared[0].append(cell)
            else:
                rows.append([cell])
        return rows if self.missing is None else [*rows, [len(self.points)]]

    def row_starts(self) -> list[Level]:
        """A number's thresholds, or the ordered levels at which a new row starts."""
        domain = self.variable.domain
        if domain.kind != "ordered":
            return [] if domain.two_codes else list(self.thresholds)
        return [domain.levels[row[0]] for row in self.rows()[1:] if row[0] < len(domain.levels)]


@dataclass(frozen=True)
class PointsRule(Rule):
    """With `direction` "risk" more points mean more risk; with "survival", longer survival."""

    items: tuple[Item, ...]
    direction: str = "risk"

    name, title = "Score", "Point score"
    column, noun = "points", "total"
    discrete = True

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(item.variable for item in self.items)

    @property
    def risk_sign(self) -> int:
        return 1 if self.direction == "risk" else -1

    @property
    def needed(self) -> list[str]:
        return [item.variable.name for item in self.items if item.missing is None]

    @property
    def whole(self) -> bool:
        return all(float(points).is_integer() for item in self.items for points in item.choices)

    @property
    def n_steps(self) -> int:
        return sum(len(item.rows()) - 1 for item in self.items)

    def evaluate(self, values: Values, n: int) -> np.ndarray:
        total = np.zeros(n)
        for item in self.items:
            total += item.evaluate(values[item.variable.name])
        return total if self.whole else np.round(total, 9)

    def possible_totals(self) -> np.ndarray:
        """Every total that the rows can add up to, sorted."""
        totals = np.zeros(1)
        for item in self.items:
            totals = np.unique(np.round(np.add.outer(totals, np.unique(item.choices)), 9))
            if len(totals) > limits.TOTALS:
                raise SurvscoreError("The score has over a million totals. Use smaller points.")
        return totals

    def landmarks(self, index: np.ndarray) -> np.ndarray:
        return np.unique(index)

    def listed_values(self, landmarks: np.ndarray) -> np.ndarray:
        return self.possible_totals()

    def spans(self, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest possible total in each interval."""
        totals = self.possible_totals()
        return totals[np.searchsorted(totals, lower)], totals[np.searchsorted(totals, upper) - 1]

    def span_texts(self, lower: np.ndarray, upper: np.ndarray) -> list[str]:
        return [range_text(*ends) for ends in zip(*self.spans(lower, upper), strict=True)]

    def cells(self, values: Values) -> list[tuple[np.ndarray, int]]:
        return [(item.cells(values[item.variable.name]), len(item.choices)) for item in self.items]

    def thresholds(self) -> list[tuple[str, Level]]:
        return [(item.variable.name, start) for item in self.items for start in item.row_starts()]

    def check(self) -> None:
        super().check()
        for item in self.items:
            n_cells = len(item.variable.domain.levels) or len(item.thresholds) + 1
            if len(item.points) != n_cells or list(item.thresholds) != sorted(set(item.thresholds)):
                raise ValueError(f"the rows of '{item.variable.name}' do not fit together")

    def oriented(self, direction: str) -> "PointsRule":
        """A risk card with each variable's best row at 0, or Table 1's survival card."""
        items = []
        for item in self.items:
            sign, zero = (1, min(item.choices)) if direction == "risk" else (-1, item.points[0])
            points = [sign * (value - zero) + 0.0 for value in item.choices]
            missing = None if item.missing is None else points.pop()
            items.append(replace(item, points=tuple(points), missing=missing))
        return PointsRule(tuple(items), direction)
