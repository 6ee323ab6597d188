"""A point score: for each variable, the points of its intervals or levels."""

from dataclasses import dataclass, replace

import numpy as np

from survscore.errors import SurvscoreError
from survscore.inputs.variables import Values, Variable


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
        rows: dict[float, list[int]] = {}
        run = 0
        for cell, points in enumerate(self.points):
            run += self.variable.is_number or (cell > 0 and points != self.points[cell - 1])
            key = points if self.variable.domain.kind == "nominal" else run
            rows.setdefault(key, []).append(cell)
        return [*rows.values(), *([] if self.missing is None else [[len(self.points)]])]


@dataclass(frozen=True)
class PointsRule:
    """With `direction` "risk" more points mean more risk; with "survival", longer survival."""

    items: tuple[Item, ...]
    direction: str = "risk"

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(item.variable for item in self.items)

    @property
    def sign(self) -> int:
        return 1 if self.direction == "risk" else -1

    @property
    def needed(self) -> list[str]:
        """The variables without which there is no total."""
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
            if len(totals) > 1_000_000:
                raise SurvscoreError("The score has over a million totals. Use smaller points.")
        return totals

    def oriented(self, direction: str) -> "PointsRule":
        """A risk card with each variable's best row at 0, or Table 1's survival card."""
        items = []
        for item in self.items:
            sign, zero = (1, min(item.choices)) if direction == "risk" else (-1, item.points[0])
            points = [sign * (value - zero) + 0.0 for value in item.choices]
            missing = None if item.missing is None else points.pop()
            items.append(replace(item, points=tuple(points), missing=missing))
        return PointsRule(tuple(items), direction)
