"""`method="pairs"`: a smooth all-pairs index, reduced to its best few steps, then integers."""

from functools import partial

import numpy as np

from survscore.errors import SurvscoreError
from survscore.inputs import limits
from survscore.inputs.options import PairsMethod, Run, ScoreOptions
from survscore.inputs.sample import Sample
from survscore.score.coding import Coding
from survscore.score.constraints import with_missing
from survscore.score.rounding import Rounding
from survscore.score.selection import Candidates
from survscore.score.sharpening import sharpened
from survscore.score.size import choose_size, sizes_of
from survscore.score.smooth_index import smooth_index
from survscore.tuning.plan import Plan
from survscore.tuning.search import Search

PARTS = 20


def fit_pairs(
    sample: Sample, _: PairsMethod, options: ScoreOptions, plan: Plan, run: Run
) -> tuple[Rounding, Search]:
    if len(sample.variables) > limits.PAIRS_CANDIDATES:
        raise SurvscoreError(
            f"method='pairs' takes at most {limits.PAIRS_CANDIDATES:,} candidates, not "
            f"{len(sample.variables):,}. Use fewer, or fit_svm."
        )
    sizes = sizes_of(sample, options)
    ladder = partial(_ladder, options, with_missing(sample), sizes)
    rungs = ladder(sample)
    scores, chosen = choose_size(rungs, ladder, sample, options, plan, run)
    tuning = plan.tuning({"steps": sizes}, scores, chosen)
    return rungs[chosen], Search({"steps": int(sizes[chosen])}, tuning, by_size=True)


def _ladder(
    options: ScoreOptions, missing: list[str], sizes: np.ndarray, sample: Sample
) -> list[Rounding]:
    coding, follow_up = Coding.learn(sample, PARTS, missing), sample.follow_up
    candidates = Candidates(coding, smooth_index(coding, follow_up), options.max_variables)
    path = candidates.path(options.max_steps)
    return [Rounding(candidates, sharpened(candidates, path[k])) for k in sizes]
