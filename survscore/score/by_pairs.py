"""`method="pairs"`: a smooth all-pairs index, reduced to its best few steps, then integers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from survscore.inputs.options import PairsMethod, Run, ScoreOptions
from survscore.inputs.sample import Sample
from survscore.score.coding import Coding
from survscore.score.constraints import fewest_steps, with_missing
from survscore.score.rounding import Rounding
from survscore.score.selection import Candidates
from survscore.score.sharpening import sharpened
from survscore.score.smooth_index import smooth_index
from survscore.tuning.plan import Plan
from survscore.tuning.search import Search
from survscore.tuning.size import best_size

PARTS = 20


def fit_pairs(
    sample: Sample, _: PairsMethod, options: ScoreOptions, plan: Plan, run: Run
) -> tuple[Rounding, Search]:
    """The number of steps is tuned by the cross-validated C of the rounded score."""
    missing = with_missing(sample)
    sizes = np.arange(fewest_steps(sample), options.max_steps + 1)
    scores = plan.scores(partial(_held_out_totals, options, missing, sizes), run)
    chosen = best_size(scores, sizes, plan.n_events)
    candidates = _candidates(sample, options, missing)
    choice = candidates.path(sizes[chosen])[-1]
    rounding = Rounding(candidates, sharpened(candidates, choice, sample.follow_up.pairs))
    tuning = plan.tuning({"steps": sizes}, scores, chosen)
    return rounding, Search({"steps": int(sizes[chosen])}, tuning)


def _candidates(sample: Sample, options: ScoreOptions, missing: list[str]) -> Candidates:
    coding = Coding.learn(sample, PARTS, missing)
    return Candidates(coding, smooth_index(coding, sample.follow_up), options.max_variables)


def _held_out_totals(
    options: ScoreOptions, missing: list[str], sizes: np.ndarray, train: Sample, test: Sample
) -> Iterator[np.ndarray]:
    candidates = _candidates(train, options, missing)
    cells, path = candidates.coding.cells_of(test.values), candidates.path(options.max_steps)
    pairs = train.follow_up.pairs
    for size in sizes:
        rounding = Rounding(candidates, sharpened(candidates, path[size], pairs))
        yield rounding.points(options.max_points)[cells].sum(axis=1)
