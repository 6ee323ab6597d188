"""What a model says of some patients, in the form that the measures take."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Forecast:
    """A row per patient: a number that rises with risk, then the risk by each of some times.

    What is not said is NaN. One made `of_risks` alone orders patients by its risk at each time.
    """

    values: np.ndarray
    of_risks: bool = False

    @classmethod
    def of(cls, order: np.ndarray, risk: np.ndarray | None, n_times: int = 0) -> "Forecast":
        risk = np.full((len(order), n_times), np.nan) if risk is None else risk
        return cls(np.column_stack([order, risk]).astype(float))

    @property
    def order(self) -> np.ndarray:
        return self.values[:, 0]

    @property
    def risk(self) -> np.ndarray:
        return self.values[:, 1:]

    @property
    def has_risk(self) -> np.ndarray:
        """For each time, whether any patient was given a risk."""
        return np.asarray(~np.isnan(self.risk).all(axis=0))

    def order_at(self, k: int) -> np.ndarray:
        return self.risk[:, k] if self.of_risks and self.has_risk[k] else self.order

    def take(self, rows: np.ndarray) -> "Forecast":
        return replace(self, values=self.values[rows])
