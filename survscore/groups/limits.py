"""Risk groups as intervals of an index."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Groups:
    """`cuts` are the index's values at which a new interval starts. `sign` is +1 for risk."""

    cuts: tuple[float, ...]
    sign: int

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def assign(self, index: np.ndarray) -> np.ndarray:
        """Groups from 0, the lowest risk. A missing index gives `len(self)`."""
        group = np.zeros(len(index), dtype=np.int16)
        for cut in self.cuts:
            group += index >= cut if self.sign > 0 else index < cut
        group[np.isnan(index)] = len(self)
        return group.astype(np.intp)

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's `lower <= index < upper`."""
        edges = np.array([-np.inf, *self.cuts, np.inf])
        return edges[:-1][:: self.sign], edges[1:][:: self.sign]
