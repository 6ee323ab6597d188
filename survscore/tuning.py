"""Cross-validation of candidate settings by Harrell's C, shared by scores, SVMs and groups."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from survscore.errors import SurvscoreError, counted
from survscore.inputs.options import Options, Run
from survscore.inputs.sample import Sample
from survscore.numerics import folds
from survscore.numerics.pairs import Pairs

#: Fits every candidate on the first sample, and yields each one's risks for the second.
Task = Callable[[Sample, Sample], Iterable[np.ndarray]]
#: What further steps must add to the cross-validated C.
EARNS = 0.001
_TINY = 3  # steps


@dataclass(frozen=True, eq=False)
class Tuning:
    """`candidates` holds a column per setting, and `scores` is (candidates, folds)."""

    candidates: dict[str, np.ndarray]
    scores: np.ndarray
    chosen: int
    n_rows: int
    n_events: int

    @property
    def estimate(self) -> float:
        return float(self.scores[self.chosen].mean())

    def frame(self) -> pd.DataFrame:
        table = pd.DataFrame(self.candidates)
        table["c"], table["se"] = self.scores.mean(axis=1), standard_error(self.scores)
        table["chosen"] = table.index == self.chosen
        return table


@dataclass(frozen=True, eq=False)
class Search:
    """What step 1 tried and settled on."""

    settings: dict[str, float | str] = field(default_factory=dict)
    tuning: Tuning | None = None
    objective: float | None = None
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Plan:
    """The rows that settings are tuned on, and their folds."""

    sample: Sample
    fold: np.ndarray
    n_folds: int
    cautions: tuple[str, ...]

    @classmethod
    def of(cls, sample: Sample, options: Options, most_rows: int = folds.TUNING_ROWS) -> "Plan":
        rows = folds.tuning_rows(sample.event, options.seed, most_rows)
        sample = sample if len(rows) == len(sample) else sample.take(rows)
        n_folds = folds.possible_folds(sample.event, sample.patient, options.cv)
        events = counted(int(sample.event.sum()), "event")
        if n_folds < 2:
            raise SurvscoreError(
                f"The data have {events} ({sample.intake.outcome.coding}), too few to "
                f"cross-validate: at least {2 * folds.EVENTS_PER_FOLD} are needed."
            )
        fold = folds.assign_folds(sample.event, sample.patient, n_folds, options.seed)
        fewer = f"With {events}, cross-validation used {n_folds} folds instead of {options.cv}."
        return cls(sample, fold, n_folds, (fewer,) if n_folds < options.cv else ())

    @property
    def n_events(self) -> int:
        return int(self.sample.event.sum())

    def tuning(self, candidates: dict[str, np.ndarray], scores: np.ndarray, chosen: int) -> Tuning:
        return Tuning(candidates, scores, chosen, len(self.sample), self.n_events)

    def each_fold(self, work: Callable[[Sample, Sample], Any], run: Run, label: str) -> list[Any]:
        """`work(training rows, held-out rows)` for every fold."""
        jobs = [(work, self.sample, self.fold == k) for k in range(self.n_folds)]
        return folds.run_tasks(_split, jobs, n_jobs=run.n_jobs, progress=run.progress, label=label)

    def scores(self, task: Task, run: Run) -> np.ndarray:
        """(candidates, folds) of held-out C. A fold without comparable pairs scores one half."""
        return np.array(self.each_fold(partial(_held_out_c, task), run, "Tuning")).T


def standard_error(scores: np.ndarray) -> np.ndarray:
    return scores.std(axis=-1, ddof=1) / np.sqrt(scores.shape[-1])


def beats_chance(scores: np.ndarray, n_events: int) -> bool:
    """Three standard errors, not two, because the candidate was picked as the best of many.

    A few folds can agree by luck, so the error is at least about that of C on pure noise.
    """
    return bool(scores.mean() - 0.5 > 3 * max(standard_error(scores), 0.3 / np.sqrt(n_events)))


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


def _split(work: Callable[[Sample, Sample], Any], sample: Sample, held_out: np.ndarray) -> Any:
    return work(sample.take(~held_out), sample.take(held_out))


def _held_out_c(task: Task, train: Sample, test: Sample) -> list[float]:
    pairs = Pairs(test.time, test.event)
    return [0.5 + pairs.surplus(risk) / max(2 * pairs.count, 1) for risk in task(train, test)]
