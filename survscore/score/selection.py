"""The few steps whose sum is closest, in least squares, to an index on the interval coding.

Forward selection with swaps. It needs only covariances between steps, and computes a step's row of
them when the step is first chosen, so its cost grows linearly with the number of candidates.
Covariances are weighted and taken within strata, or differences between them would leak back in.
"""

from typing import NamedTuple

import numpy as np
import scipy

from survscore.intervals.matrix import IntervalMatrix
from survscore.score.coding import Bins, Coding

_TRIES = 8  # moves tried, best first, when a sign constraint spoils the most promising one

_COLLINEAR = 1e-8  # a step with no more variance of its own than this repeats the chosen ones


class Choice(NamedTuple):
    """Chosen steps, their least-squares heights, and the variance of the index they explain."""

    steps: list[int]
    heights: np.ndarray
    explained: float


class Candidates:
    """The possible steps towards one index, given by its `cell_values`.

    A nominal variable's levels are lined up by their value in the index, so that one step can part
    any low levels from the high ones. A variable with missing values brings its missing row along,
    and that row counts as a step.
    """

    def __init__(self, coding: Coding, cell_values: np.ndarray, max_variables: int | None) -> None:
        self.coding, self.cell_values = coding, cell_values
        self.max_variables = max_variables or len(coding.bins)
        parts = zip(coding.bins, coding.split(cell_values), strict=True)
        blocks = [bins.block(_chain(bins, values[bins.scored_as[:-1]])) for bins, values in parts]
        self.x = x = IntervalMatrix.of(coding.cells, blocks)
        self.trend = coding.trends(x)
        has_missing = np.array([bins.has_missing for bins in coding.bins])
        self.missing_step = np.where(has_missing, x.first_step[1:] - 1, -1)[x.variable]
        self.kept = np.array([bins.variable.keep for bins in coding.bins])
        self._weight = coding.follow_up.mass / coding.follow_up.mass.sum()
        self._variance = self._step_variances()
        index = x.per_patient(cell_values)
        self._target = self._covariances_with(index)
        self._tiny = 1e-9 * index.var() + 1e-30
        self._rows: dict[int, np.ndarray] = {}

    def _covariances_with(self, values: np.ndarray) -> np.ndarray:
        return self.x.transposed_times(self._weight * self.coding.follow_up.centred(values))

    def _step_variances(self) -> np.ndarray:
        """Each step's mean square, less the weighted squares of its means in the strata."""
        x, stratum = self.x, self.coding.follow_up.stratum
        shares = x.per_cell(self._weight)
        squares = x.transposed.power(2) @ shares
        if stratum is None:
            return squares - (x.transposed @ shares) ** 2
        scaled = self._weight / np.sqrt(np.bincount(stratum, self._weight)[stratum])
        width = x.cells.shape[1]
        places = np.repeat(stratum, width), x.cells.ravel()
        shape = stratum.max() + 1, len(shares)
        by_stratum = scipy.sparse.csr_array((np.repeat(scaled, width), places), shape=shape)
        return squares - (by_stratum @ x.basis).power(2).sum(axis=0)

    def covariances(self, steps: list[int]) -> np.ndarray:
        """(len(steps), all steps)."""
        for step in steps:
            if step not in self._rows:
                self._rows[step] = self._covariances_with(self.x.column(step))
                self._rows[step][step] += 1e-12
        return np.array([self._rows[step] for step in steps]).reshape(len(steps), self.x.n_steps)

    def fit(self, steps: list[int]) -> Choice:
        """Least squares; a height of the wrong sign is held at 0."""
        steps = sorted({*steps, *self.missing_step[steps].tolist()} - {-1})
        gram, target = self.covariances(steps)[:, steps], self._target[steps]
        free = np.ones(len(steps), dtype=bool)
        while True:
            heights = np.zeros(len(steps))
            heights[free] = np.linalg.solve(gram[free][:, free], target[free])
            wrong = heights * self.trend[steps]
            if wrong.min(initial=0) >= 0:
                return Choice(steps, heights, float(heights @ target))
            free[wrong.argmin()] = False

    def own_steps(self) -> Choice:
        """The steps that the index itself has."""
        jumps: list[int] = []
        for v, values in enumerate(self.coding.split(self.cell_values)):
            block, first = self.x.blocks[v], self.x.first_step[v]
            n_real = block.shape[1] - self.coding.bins[v].has_missing
            above, column = block[:-1, :n_real] > 0, values[:-1, None]
            if self.coding.bins[v].nominal:
                lowest_above = np.where(above, column, np.inf).min(axis=0, initial=np.inf)
                highest_below = np.where(above, -np.inf, column).max(axis=0, initial=-np.inf)
                jump = lowest_above - highest_below
            else:
                jump = np.diff(values[:-1])
            found = (first + np.flatnonzero(np.abs(jump) > 1e-12)).tolist()
            alone = n_real < block.shape[1] and abs(values[-1] - values[0]) > 1e-12
            jumps += found or ([first + n_real] if alone else [])
        return self.fit(jumps)

    def allows(self, choice: Choice, max_steps: int) -> bool:
        used = set(self.x.variable[choice.steps].tolist())
        return len(choice.steps) <= max_steps and len(used) <= self.max_variables

    def required(self) -> Choice:
        """The best single step of each variable in keep()."""
        gain = self._target / np.sqrt(np.maximum(self._variance, 1e-12))
        gain = np.where(self.trend == 0, np.abs(gain), self.trend * gain)
        real = self.missing_step != np.arange(self.x.n_steps)
        options = [np.flatnonzero((self.x.variable == v) & real) for v in np.flatnonzero(self.kept)]
        return self.fit([int(steps[gain[steps].argmax()]) for steps in options if len(steps)])

    def path(self, max_steps: int) -> list[Choice]:
        """The best choice found for each budget of 0, 1, ..., `max_steps` steps."""
        choices, choice = [], self.required()
        for budget in range(max_steps + 1):
            while (better := self._best_move(choice, budget)) is not None:
                choice = better
            choices.append(choice)
        return choices

    def _best_move(self, choice: Choice, budget: int) -> Choice | None:
        """Add one step, or swap one for another, if that fits the budget and explains more."""
        if not budget or not self.x.n_steps:
            return None
        gains = self._gains(choice, self._open_moves(choice.steps, budget))
        for _ in range(_TRIES):
            # Gains within rounding error tie, and the first wins on every machine.
            row, new = divmod(int((gains >= gains.max() * (1 - 1e-9)).argmax()), self.x.n_steps)
            if gains[row, new] <= self._tiny:
                break
            staying = [step for i, step in enumerate(choice.steps, start=1) if i != row]
            trial = self.fit([*staying, new])
            if trial.explained > choice.explained + self._tiny:
                return trial
            gains[row, new] = 0
        return None

    def _gains(self, choice: Choice, allowed: np.ndarray) -> np.ndarray:
        """The variance that each move would add to that explained, or 0 if it is not allowed.

        Row 0 adds a step, and row i swaps the i-th chosen step for it. Adding step s gains
        `r² / v`: r is its covariance with what is still unexplained, and v its variance apart from
        the chosen steps. Taking a step out first loses `loss²` and hands its own part back, which
        turns r into `r + loss * overlap` and v into `v + overlap²`. With P the inverse covariance
        of the chosen steps, `loss = height / sqrt(P_ii)` and `overlap = (P cov(chosen, s))_i /
        sqrt(P_ii)`.
        """
        active = np.flatnonzero(choice.heights)  # a step that its trend holds at 0 costs nothing
        steps, heights = [choice.steps[i] for i in active], choice.heights[active]
        covariances = self.covariances(steps)
        precision = np.linalg.inv(covariances[:, steps])
        regression, scale = precision @ covariances, np.sqrt(np.diag(precision))[:, None]
        loss, overlap = np.zeros((len(allowed), 1)), np.zeros(allowed.shape)
        loss[1 + active], overlap[1 + active] = heights[:, None] / scale, regression / scale

        r = self._target - heights @ covariances + loss * overlap
        v = self._variance - (covariances * regression).sum(axis=0) + overlap**2
        usable = allowed & (v > _COLLINEAR) & (r * self.trend >= 0)
        return np.where(usable, r**2 / np.maximum(v, _COLLINEAR) - loss**2, 0)

    def _open_moves(self, steps: list[int], budget: int) -> np.ndarray:
        """The moves, laid out as in `_gains`, that respect the budget, keep() and the cap."""
        variable = self.x.variable
        chosen = variable[steps]
        in_use = np.bincount(chosen, minlength=len(self.kept))
        is_missing_row = self.missing_step[steps] == steps

        # What each row takes out: a step of some variable, and perhaps the whole variable.
        same_variable = np.append(-1, chosen)[:, None] == variable
        variable_leaves = np.append(False, in_use[chosen] == 1)[:, None]
        steps_left = len(steps) - np.append(0, np.ones(len(steps)))[:, None]
        # What each column puts in: a step, and with a new variable its row for missing values.
        variable_joins = (in_use[variable] == 0) | (same_variable & variable_leaves)
        needs_missing_row = (self.missing_step >= 0) & (
            self.missing_step != np.arange(len(variable))
        )
        n_steps = steps_left + 1 + (variable_joins & needs_missing_row)
        n_variables = np.count_nonzero(in_use) - variable_leaves + variable_joins
        allowed = (n_steps <= budget) & (n_variables <= self.max_variables)

        # The last real step of a kept variable may only give way to another of its own.
        real_steps = np.bincount(chosen[~is_missing_row], minlength=len(self.kept))
        last_kept = self.kept[chosen] & ~is_missing_row & (real_steps[chosen] == 1)
        allowed[1:][last_kept] &= same_variable[1:][last_kept]
        # A missing row stays as long as its variable has other steps.
        allowed[1:][is_missing_row & (in_use[chosen] > 1)] = False
        allowed[:, steps] = False
        return allowed


def _chain(bins: Bins, values: np.ndarray) -> np.ndarray:
    """(cells, steps), where each step is 1 in the cells above it."""
    order = np.argsort(values, kind="stable") if bins.nominal else np.arange(len(values))
    steps = np.argsort(order)[:, None] >= np.arange(1, len(values))
    if bins.nominal:
        steps = steps[:, np.diff(values[order]) > 1e-12]
    return steps.astype(float)
