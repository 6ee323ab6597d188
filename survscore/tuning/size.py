"""The size of a score, and whether it beats chance."""

import numpy as np

from survscore.tuning.search import Tuning, standard_error

#: What further steps must add to the cross-validated C.
EARNS = 0.001
_TINY = 3  # steps
_CLEAR = 3  # standard errors
_NOISE = 0.3  # about the standard error of C on pure noise, times the root of the events


def beats_chance(scores: np.ndarray, n_events: int) -> bool:
    """Three standard errors, not two, because the candidate was picked as the best of many.

    A few folds can agree by luck, so the error is at least about that of C on pure noise.
    """
    return bool(
        scores.mean() - 0.5 > _CLEAR * max(standard_error(scores), _NOISE / np.sqrt(n_events))
    )


def best_size(scores: np.ndarray, steps: np.ndarray, n_events: int) -> int:
    """The candidate with the highest C, or a smaller one that is shown to be within `EARNS` of it.

    If even the best does not beat chance, the smallest of the tiny ones that come close.
    """
    mean = scores.mean(axis=1)
    best = int(np.lexsort((steps, -mean.round(12)))[0])
    if beats_chance(scores[best], n_events):
        close = mean[best] - mean + standard_error(scores - scores[best]) <= EARNS
    else:
        tiny = steps <= max(_TINY, steps.min())
        close = tiny & (mean >= mean[tiny].max() - standard_error(scores[best]))
        close |= tiny & (mean >= mean[best] - 2 * standard_error(scores[best]))
    return int(np.lexsort((-mean, steps, ~close))[0])


def chance_caution(tuning: Tuning | None) -> tuple[str, ...]:
    if tuning is None or beats_chance(tuning.scores[tuning.chosen], tuning.n_events):
        return ()
    return (
        f"The cross-validated C, {tuning.estimate:.3f}, is not clearly above 0.5: these predictors "
        f"may carry no information on the outcome.",
    )
