"""Interval coding: the candidate thresholds of one sample, and each patient's cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd

from survscore.inputs.sample import Sample
from survscore.inputs.variables import Values, Variable
from survscore.intervals.matrix import IntervalMatrix, staircase
from survscore.intervals.thresholds import candidate_thresholds
from survscore.score.jumps import find_jumps
from survscore.score.points_rule import Item, PointsRule

_RARE = 10  # a level with fewer patients gets no step of its own, unless its variable is kept
_LEAST_SHARE, _LEAST_PATIENTS = 0.03, 3  # on either side of a number's threshold
_SAME_SPLIT = 0.01  # two thresholds with no more than this share between them are as one


@dataclass(frozen=True, eq=False)
class Bins:
    """One variable's cells: intervals between `thresholds`, or nominal levels; then missing.

    `least` is the fewest patients that a step may set apart. `jumps` marks the thresholds at which
    the hazard clearly jumps.
    """

    variable: Variable
    thresholds: np.ndarray
    counts: np.ndarray
    medians: np.ndarray
    has_missing: bool
    least: int
    jumps: np.ndarray

    @property
    def nominal(self) -> bool:
        return _is_nominal(self.variable)

    def block(self, steps: np.ndarray) -> np.ndarray:
        """`steps` (cells, k) with a row for the missing cell, and its own column if it is used.

        A missing value takes each step's average, so that it is shrunk towards the average patient
        and not towards the lowest interval.
        """
        block = np.zeros((len(steps) + 1, steps.shape[1] + self.has_missing))
        block[:-1, : steps.shape[1]] = steps
        block[-1, : steps.shape[1]] = self.counts @ steps / max(self.counts.sum(), 1)
        block[-1, steps.shape[1] :] = 1
        return block

    def item(self, values: np.ndarray) -> Item | None:
        """The card's entry for these cell values, with equal neighbours joined."""
        points, missing = values[:-1], float(values[-1]) if self.has_missing else None
        if np.ptp(values if self.has_missing else points) == 0:
            return None
        if self.variable.is_number:
            jumps = np.diff(points) != 0
            thresholds = tuple(self.thresholds[jumps].tolist())
            return Item(
                self.variable, thresholds, tuple(points[np.append(True, jumps)].tolist()), missing
            )
        if not self.nominal:
            levels = np.arange(len(self.variable.domain.levels))
            points = points[np.searchsorted(self.thresholds, levels, "right")]
        return Item(self.variable, (), tuple(points.tolist()), missing)


@dataclass(frozen=True, eq=False)
class Coding:
    bins: tuple[Bins, ...]
    cells: np.ndarray

    @classmethod
    def learn(cls, sample: Sample, parts: int, with_missing: Sequence[str]) -> "Coding":
        """Cut each number into about `parts` intervals. `with_missing` get a row for missing."""
        variables = [sample.variables[k] for k in sample.sequence]
        expected = sample.follow_up.expected_events()
        bins = tuple(_bins(v, sample, expected, parts, v.name in with_missing) for v in variables)
        return cls(bins, _cells(bins, sample.values))

    def cells_of(self, values: Values) -> np.ndarray:
        return _cells(self.bins, values)

    def matrix(self) -> IntervalMatrix:
        """A column per threshold, and per nominal level that is not too rare."""
        parts = zip(self.bins, self.cells.T, _first_cells(self.bins), strict=True)
        blocks = [bins.block(_columns(bins, cells - first)) for bins, cells, first in parts]
        return IntervalMatrix.of(self.cells, blocks)

    def trends(self, x: IntervalMatrix) -> np.ndarray:
        """The sign, on the scale of risk, that each column of `x` is held to."""
        trends = np.array([bins.variable.trend for bins in self.bins])[x.variable]
        trends[x.first_step[1:][[bins.has_missing for bins in self.bins]] - 1] = 0
        return trends

    def split(self, cell_values: np.ndarray) -> list[np.ndarray]:
        return np.split(cell_values, _first_cells(self.bins)[1:])

    def card(self, cell_values: np.ndarray, order: Sequence[Variable]) -> PointsRule:
        parts = zip(self.bins, self.split(cell_values), strict=True)
        items = {bins.variable.name: bins.item(values) for bins, values in parts}
        return PointsRule(tuple(item for variable in order if (item := items[variable.name])))


def _is_nominal(variable: Variable) -> bool:
    """Two levels are one contrast, whatever their type, and are coded like a number."""
    return variable.domain.kind == "nominal" and len(variable.domain.levels) > 2


def _bins(
    variable: Variable, sample: Sample, expected: np.ndarray, parts: int, has_missing: bool
) -> Bins:
    values = sample.values[variable.name]
    known = ~np.isnan(values)
    seen = np.sort(values[known])
    least = max(_LEAST_PATIENTS, math.ceil(_LEAST_SHARE * len(values)))
    if not variable.is_number or variable.domain.two_codes:
        least, parts = min(least, _RARE), max(len(variable.domain.levels), 2)
    if _is_nominal(variable):
        counts = np.bincount(seen.astype(np.intp), minlength=len(variable.domain.levels))
        none = np.empty(0)
        return Bins(variable, none, counts, none, has_missing, 1 if variable.keep else least, none)
    if variable.cuts:
        cuts, least = np.array(variable.cuts), 1
        thresholds = cuts[(cuts > seen.min(initial=np.inf)) & (cuts <= seen.max(initial=-np.inf))]
    else:
        thresholds = candidate_thresholds(seen, parts, least)
        for fewer in (min(least, _RARE), 1 if variable.keep else least):
            if not len(thresholds) and fewer < least:
                thresholds, least = candidate_thresholds(seen, parts, fewer), fewer
    jumps = np.empty(0)
    if variable.is_number and len(thresholds) > 2:
        jumps = find_jumps(values[known], sample.follow_up.event[known], expected[known])
    if len(jumps):
        below, at_jumps = np.searchsorted(seen, thresholds), np.searchsorted(seen, jumps)
        distance = np.abs(below[:, None] - at_jumps).min(axis=1)
        if variable.cuts:
            jumps = thresholds[distance <= _SAME_SPLIT * len(seen)]
        else:  # a jump takes the place of a threshold that parts nearly the same patients
            thresholds = np.union1d(thresholds[distance > _SAME_SPLIT * len(seen)], jumps)
    edges = np.concatenate([[0], np.searchsorted(seen, thresholds), [len(seen)]])
    medians = seen[(edges[:-1] + edges[1:]) // 2] if len(seen) else seen
    sharp = np.isin(thresholds, jumps)
    return Bins(variable, thresholds, np.diff(edges), medians, has_missing, least, sharp)


def _columns(bins: Bins, cells: np.ndarray) -> np.ndarray:
    """Unordered cells are coded in the order in which the sample meets them, not by their names.

    Where eq. 3 has several optima, its columns' order and signs decide which one is returned.
    """
    size = len(bins.counts)
    one_contrast = size == 2 and not bins.variable.trend
    if not (bins.nominal or one_contrast):
        return staircase(size)
    met = pd.unique(cells[cells < size])
    if bins.nominal:
        return np.eye(size)[:, met[bins.counts[met] >= bins.least]]
    return np.eye(size)[:, met[1:]]


def _first_cells(all_bins: Sequence[Bins]) -> list[int]:
    """Where each variable's cells start, when those of all variables are numbered in a row."""
    return list(accumulate((len(bins.counts) + 1 for bins in all_bins[:-1]), initial=0))


def _cells(all_bins: Sequence[Bins], values: Values) -> np.ndarray:
    cells = np.empty((len(values[all_bins[0].variable.name]), len(all_bins)), dtype=np.int32)
    for k, (bins, first) in enumerate(zip(all_bins, _first_cells(all_bins), strict=True)):
        column = values[bins.variable.name]
        cell = column if bins.nominal else np.searchsorted(bins.thresholds, column, "right")
        cells[:, k] = first + np.where(np.isnan(column), len(bins.counts), cell)
    return cells
