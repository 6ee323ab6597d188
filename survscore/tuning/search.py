"""What a search for settings tried and settled on."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd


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


def standard_error(scores: np.ndarray) -> np.ndarray:
    return scores.std(axis=-1, ddof=1) / np.sqrt(scores.shape[-1])
