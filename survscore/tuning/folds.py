"""The rows and folds of a cross-validation."""

import numpy as np

#: Above this many rows, settings are tuned on a random subsample of this size.
TUNING_ROWS = 10_000
#: Each fold needs this many events for its C to mean anything.
EVENTS_PER_FOLD = 3


def possible_folds(event: np.ndarray, patient: np.ndarray, wanted: int) -> int:
    return min(wanted, len(np.unique(patient[event])) // EVENTS_PER_FOLD)


def assign_folds(event: np.ndarray, patient: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """A fold number for each row, balanced in events and in time.

    `patient` numbers the patients in time order. Copies of one, as in a bootstrap sample, share
    a fold: otherwise a model would be tested on rows that it was trained on.
    """
    rng = np.random.default_rng(seed)
    _, first, copy_of = np.unique(patient, return_index=True, return_inverse=True)
    order = np.argsort(~event[first], kind="stable")
    rounds = np.tile(np.arange(n_folds), (-(-len(first) // n_folds), 1))
    fold = np.empty(len(first), dtype=np.int64)
    fold[order] = rng.permuted(rounds, axis=1).ravel()[: len(first)]
    return fold[copy_of]


def tuning_rows(event: np.ndarray, seed: int, most: int) -> np.ndarray:
    """The rows to tune on, in order: all, or a sample of `most`.

    Where events are rare the sample grows until it holds a tenth as many events, or every row.
    """
    size = max(most, int(most / 10 / event.mean()))
    if len(event) <= size:
        return np.arange(len(event))
    return np.sort(np.random.default_rng(seed).choice(len(event), size, replace=False))
