"""How many steps a score gets.

The best size in one cross-validation is mostly noise, and small real effects add up. So a score
uses its whole budget, unless the whole sample shows no signal or a clear end to it. The folds can
overrule either finding, but only by a wide margin, so which patients share one seldom matters.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from survscore.inputs.options import Run, ScoreOptions
from survscore.inputs.sample import Sample
from survscore.score.constraints import fewest_steps
from survscore.score.rounding import Rounding
from survscore.score.signal import signal_p_value
from survscore.tuning.plan import Plan
from survscore.tuning.search import beats_chance, standard_error

#: A method on one sample: its score at each size from `fewest_steps` to `max_steps`.
Ladder = Callable[[Sample], list[Rounding]]

#: With a p-value above the first, a score keeps `_TINY` steps. Above the second, the predictors
#: show less than pure noise does on average, and it keeps none.
_FAINT, _ABSENT, _TINY = 0.2, 0.5, 3
#: In chi-squared, a clear end is a step of five standard errors after which all further ones
#: together add no more than one of three, as the best of many useless thresholds does.
_LAST_STEP, _REST = 25.0, 9.0
#: What further steps must add to the cross-validated C.
_EARNS = 0.001


def sizes_of(sample: Sample, options: ScoreOptions) -> np.ndarray:
    return np.arange(fewest_steps(sample), options.max_steps + 1)


def choose_size(
    rungs: list[Rounding],
    ladder: Ladder,
    sample: Sample,
    options: ScoreOptions,
    plan: Plan,
    run: Run,
) -> tuple[np.ndarray, int]:
    """The held-out C of each size and fold, and the position of the one chosen among `rungs`."""
    scores = plan.scores(partial(_held_out_totals, ladder, options.max_points), run)
    allowed = _allowed_by_signal(sizes_of(sample, options), scores, plan)
    last = int(np.flatnonzero(allowed)[-1])
    fit = cache(
        lambda k: _twice_loglik(rungs[k].totals(plan.sample, options.max_points), plan.sample)
    )
    # Rounding makes the fit dip here and there, but no end lies below a size that is far worse.
    first = next((k for k in range(last, 0, -1) if fit(last) - fit(k) > _LAST_STEP + _REST), 0)
    for k in range(first + 1, last):
        ends = (
            fit(k) - fit(k - 1) >= _LAST_STEP
            and max(map(fit, range(k, last + 1))) - fit(k) <= _REST
        )
        loss = scores[last] - scores[k]
        if ends and loss.mean() - 2 * standard_error(loss) <= _EARNS:
            return scores, k
    return scores, last


def best_setting(scores: np.ndarray, steps: np.ndarray, plan: Plan) -> int:
    """Among the settings that the user listed: the best, or a smaller one shown to be as good."""
    mean = np.where(_allowed_by_signal(steps, scores, plan), scores.mean(axis=1), -np.inf)
    best = int(np.lexsort((steps, -mean.round(12)))[0])
    close = mean[best] - mean + standard_error(scores - scores[best]) <= _EARNS
    return int(np.lexsort((-mean, steps, ~close))[0])


def _allowed_by_signal(steps: np.ndarray, scores: np.ndarray, plan: Plan) -> np.ndarray:
    """The folds may find what the test is not made for, such as one marker among thousands."""
    if any(beats_chance(own, plan.n_events) for own in scores):
        return np.ones(len(steps), dtype=bool)
    p = signal_p_value(plan.sample)
    most = 0 if p > _ABSENT else _TINY if p > _FAINT else steps.max()
    return steps <= max(most, steps.min())


def _twice_loglik(total: np.ndarray, sample: Sample) -> float:
    cox = sample.follow_up.cox(total[:, None] if np.ptp(total) else np.empty((len(total), 0)))
    return 0.0 if cox is None else 2 * cox.loglik  # without a maximum, the fit is perfect


def _held_out_totals(
    ladder: Ladder, max_points: int | None, train: Sample, test: Sample
) -> Iterator[np.ndarray]:
    rungs = ladder(train)
    cells = rungs[0].coding.cells_of(test.values)
    return (rung.points(max_points)[cells].sum(axis=1) for rung in rungs)
