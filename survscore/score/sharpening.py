"""Moving a threshold to where the patients themselves put it.

Smoothing blurs a true jump over its neighbouring thresholds, so the step closest to the smooth
index may sit one threshold off. The raw data overrule it only where they speak against it.
"""

import numpy as np

from survscore.score.selection import Candidates, Choice

_CLEAR = 1.0  # standard errors; accuracy on real cohorts is flat from 0.6 to 2.5


def sharpened(candidates: Candidates, choice: Choice) -> Choice:
    """Move each step, one threshold at a time, across patients who belong on its other side."""
    for _ in range(len(choice.steps)):
        move = _clearest_move(candidates, choice)
        if move is None:
            break
        choice = candidates.fit([move[1] if step == move[0] else step for step in choice.steps])
    return choice


def _clearest_move(candidates: Candidates, choice: Choice) -> tuple[int, int] | None:
    """A step and the neighbour that should replace it, by a score test on the interval between."""
    x, heights = candidates.x, np.zeros(candidates.x.n_steps)
    if all(len(candidates.coding.bins[v].thresholds) < 2 for v in x.variable[choice.steps]):
        return None
    heights[choice.steps] = choice.heights
    follow_up = candidates.coding.follow_up
    hinge = follow_up.pairs.hinge(x.times(heights))
    slope, curvature = x.per_cell(hinge.gradient), x.per_cell(hinge.degree)
    error = np.sqrt(x.per_cell(hinge.gradient**2 / follow_up.share))
    best, found = _CLEAR, None
    for step, height in zip(choice.steps, choice.heights, strict=True):
        v = x.variable[step]
        position, count = step - x.first_step[v], len(candidates.coding.bins[v].thresholds)
        for shift in (-1, 1):
            if max(position, position + shift) >= count or position + shift < 0:
                continue
            cell, change = x.first_cell[v] + position + (shift > 0), -shift * height
            gain = -change * (slope[cell] + change * curvature[cell] / 2)
            if gain > best * abs(change) * error[cell] > 0 and step + shift not in choice.steps:
                best, found = gain / (abs(change) * error[cell]), (step, int(step + shift))
    return found
