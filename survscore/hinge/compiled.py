"""The inner loop of the chain solver. Import this module on first use."""

import numpy as np

from survscore.compiling import compiled


@compiled
def chain_heights(slopes: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """For each level, the first row of `slopes + penalty` whose last minimum lies above it."""
    heights = np.empty(len(penalty) - 1, dtype=np.int64)
    low = 0
    for level in range(len(heights)):
        high = len(slopes) - 1
        while low < high:
            middle = (low + high) // 2
            best, least = 0, np.inf
            for k in range(len(penalty)):
                cost = slopes[middle, k] + penalty[k]
                if cost <= least + 1e-9:
                    best, least = k, min(cost, least)
            if best > level:
                high = middle
            else:
                low = middle + 1
        heights[level] = low
    return heights
