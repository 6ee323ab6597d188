"""From the heights of chosen steps to integer points."""

from functools import cache

import numpy as np

from survscore.inputs.sample import Sample
from survscore.score.selection import Candidates, Choice

#: The scan gives the tallest step from this many points up to twice the cap.
_LOWEST_TRIAL, _TRIALS_PER_POINT = 0.3, 24
_NEIGHBOURS = 4  # a variable's steps are numbered in a row, and they are the correlated ones


def _printed_steps(candidates: Candidates, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's value in each cell as it is printed, and what that moves to the missing rows.

    The search gave a missing value each step's average. In print it takes 0 from them all, so
    `moved[j, k]` is step k's average, where step j is the missing row of the same variable.
    """
    x = candidates.x
    cells, moved = np.zeros((x.first_cell[-1], len(steps))), np.zeros((len(steps), len(steps)))
    for k, step in enumerate(steps):
        v, missing_step = x.variable[step], candidates.missing_step[step]
        first, missing_cell = x.first_cell[v], x.first_cell[v + 1] - 1
        cells[first : missing_cell + 1, k] = x.blocks[v][:, step - x.first_step[v]]
        if missing_step not in (-1, step) and not candidates.coding.bins[v].missing_is_rare:
            moved[steps == missing_step, k] = cells[missing_cell, k]
            cells[missing_cell, k] = 0
    return cells, moved


@cache
def _moves(n_steps: int) -> np.ndarray:
    """A point up or down on one step, and on any two that lie close: they may offset each other."""
    one = np.eye(n_steps)
    pairs = [
        one[j] + sign * one[k]
        for j in range(n_steps)
        for k in range(j + 1, min(j + _NEIGHBOURS, n_steps))
        for sign in (1, -1)
    ]
    return np.vstack([one, *pairs, -one, *(-move for move in pairs)])


class Rounding:
    """A choice of steps as it will be printed, with the missing row as a plain contrast.

    Every method returns values per cell of the coding, on the scale of risk.
    """

    def __init__(self, candidates: Candidates, choice: Choice) -> None:
        self.coding, steps = candidates.coding, np.array(choice.steps, dtype=np.intp)
        self.cells, moved = _printed_steps(candidates, steps)
        # With X the steps as searched and Z as printed, X = Z (I + moved) and Z = X (I - moved).
        self.heights = choice.heights + moved @ choice.heights
        to_printed = np.eye(len(steps)) - moved
        self.gram = to_printed.T @ candidates.covariances(choice.steps)[:, steps] @ to_printed
        self.trend = candidates.trend[steps]
        self.nominal = self._nominal_rows(candidates.x.variable[steps])
        self.forced = self._forced_signs(candidates, steps)

    def _nominal_rows(self, variables: np.ndarray) -> list[np.ndarray]:
        """For each nominal variable, the steps' values in the cells that are printed."""
        parts, found = self.coding.split(self.cells), []
        for v in np.unique(variables):
            bins = self.coding.bins[v]
            if bins.nominal:
                found.append(parts[v] if bins.has_missing else parts[v][:-1])
        return found

    def _forced_signs(self, candidates: Candidates, steps: np.ndarray) -> np.ndarray:
        """The tallest step of each variable in keep() carries at least one point, of this sign."""
        variable, real = candidates.x.variable[steps], candidates.missing_step[steps] != steps
        forced = np.zeros(len(steps))
        for v in np.unique(variable[real & candidates.kept[variable]]):
            tallest = int(np.where(real & (variable == v), np.abs(self.heights), -1).argmax())
            forced[tallest] = self.trend[tallest] or np.sign(self.heights[tallest]) or 1
        return forced

    def unrounded(self) -> np.ndarray:
        return self.cells @ self.heights

    def points(self, max_points: int | None) -> np.ndarray:
        """The best integers within `max_points`, or else eq. 4."""
        if not self.heights.any():
            return self.cells @ self.forced
        if max_points is None:
            return self._by_smallest()
        return self.cells @ self._searched(max_points)

    def totals(self, sample: Sample, max_points: int | None) -> np.ndarray:
        return self.points(max_points)[self.coding.cells_of(sample.values)].sum(axis=1)

    def _by_smallest(self) -> np.ndarray:
        # Each variable's last cell is for missing values, and counts only if it is printed.
        parts = zip(self.coding.split(np.abs(self.unrounded())), self.coding.bins, strict=True)
        weights = np.concatenate([part if bins.has_missing else part[:-1] for part, bins in parts])
        smallest = weights[weights > 1e-6 * weights.max()].min()
        heights = self.heights / smallest
        weak = (self.forced != 0) & (np.abs(heights) < 1)
        return np.round(self.cells @ np.where(weak, self.forced, heights))

    def _searched(self, cap: int) -> np.ndarray:
        """Scan the multiplier, then move one step, or two, by one point while that helps."""
        tallest = np.linspace(_LOWEST_TRIAL, 2 * cap, _TRIALS_PER_POINT * min(cap, 20))
        trials = np.round(np.outer(tallest / np.abs(self.heights).max(), self.heights))
        trials = np.where(trials == 0, self.forced, np.clip(trials, -cap, cap))
        quality = self._quality(trials, cap)
        points, best = trials[quality.argmax()], quality.max()
        moves = _moves(len(points))
        while True:
            quality = self._quality(points + moves, cap)
            if quality.max() <= best:
                return points / max(np.gcd.reduce(points.astype(np.int64)), 1)
            points, best = points + moves[quality.argmax()], quality.max()

    def _quality(self, trials: np.ndarray, cap: int) -> np.ndarray:
        """Each trial's correlation with the unrounded sum; -inf if it breaks a constraint."""
        spread = trials @ self.gram
        variance = (spread * trials).sum(axis=1) * (self.heights @ self.gram @ self.heights)
        correlation = spread @ self.heights / np.sqrt(np.maximum(variance, 1e-300))
        valid = (np.abs(trials) <= cap) & (trials * self.heights >= 0) & (trials * self.trend >= 0)
        valid &= trials * self.forced >= np.abs(self.forced)
        allowed = valid.all(axis=1)
        for levels in self.nominal:
            allowed &= np.ptp(trials @ levels.T, axis=1) <= cap
        return np.where(allowed, np.round(correlation, 10), -np.inf)
