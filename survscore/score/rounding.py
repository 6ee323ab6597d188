"""From the heights of chosen steps to integer points."""

import numpy as np

from survscore.score.selection import Candidates, Choice


class Rounding:
    """A choice of steps as it will be printed, with the missing row as a plain contrast.

    Every method returns values per cell of the coding, on the scale of risk.
    """

    def __init__(self, candidates: Candidates, choice: Choice) -> None:
        x, steps = candidates.x, np.array(choice.steps, dtype=np.intp)
        variable, missing_step = x.variable[steps], candidates.missing_step[steps]
        self.coding, real = candidates.coding, missing_step != steps
        self.cells = np.zeros((x.first_cell[-1], len(steps)))
        averages = np.zeros(len(steps))
        for k, (step, v) in enumerate(zip(steps, variable, strict=True)):
            column = x.blocks[v][:, step - x.first_step[v]]
            self.cells[x.first_cell[v] : x.first_cell[v + 1], k] = column
            if real[k] and missing_step[k] >= 0:
                averages[k], self.cells[x.first_cell[v + 1] - 1, k] = column[-1], 0
        # The search gave missing values each step's average; that part moves to the missing row.
        moved = (steps[:, None] == missing_step) * averages
        self.heights = choice.heights + moved @ choice.heights
        plain = np.eye(len(steps)) - moved
        self.gram = plain.T @ candidates.covariances(choice.steps)[:, steps] @ plain
        self.trend = candidates.trend[steps]
        self.nominal = [
            self.cells[
                x.first_cell[v] : x.first_cell[v + 1] - (not candidates.coding.bins[v].has_missing)
            ]
            for v in np.unique(variable)
            if candidates.coding.bins[v].nominal
        ]
        # The tallest step of each variable in keep() must carry at least one point.
        self.forced = np.zeros(len(steps))
        for v in np.unique(variable[real & candidates.kept[variable]]):
            k = int(np.where(real & (variable == v), np.abs(self.heights), -1).argmax())
            self.forced[k] = self.trend[k] or np.sign(self.heights[k]) or 1

    def unrounded(self) -> np.ndarray:
        return self.cells @ self.heights

    def points(self, max_points: int | None) -> np.ndarray:
        """The best integers within `max_points`, or else eq. 4."""
        if not self.heights.any():
            return self.cells @ self.forced
        if max_points is None:
            return self._by_smallest()
        return self.cells @ self._searched(max_points)

    def _by_smallest(self) -> np.ndarray:
        # Each variable's last cell is for missing values, and counts only if it is printed.
        parts = zip(self.coding.split(np.abs(self.unrounded())), self.coding.bins, strict=True)
        weights = np.concatenate([part if bins.has_missing else part[:-1] for part, bins in parts])
        smallest = weights[weights > 1e-6 * weights.max()].min()
        heights = self.heights / smallest
        weak = (self.forced != 0) & (np.abs(heights) < 1)
        return np.round(self.cells @ np.where(weak, self.forced, heights))

    def _searched(self, cap: int) -> np.ndarray:
        """Scan the multiplier, then move one step by one point while that helps."""
        tallest = np.linspace(0.3, 2 * cap, 24 * min(cap, 20))
        trials = np.round(np.outer(tallest / np.abs(self.heights).max(), self.heights))
        trials = np.where(trials == 0, self.forced, np.clip(trials, -cap, cap))
        quality = self._quality(trials, cap)
        points, best = trials[quality.argmax()], quality.max()
        moves = np.vstack([np.eye(len(points)), -np.eye(len(points))])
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
