"""Timing on one thread. Import this module before numpy."""

import os
import time
from collections.abc import Callable

for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[_name] = "1"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least processor time of several runs."""
    spent = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    return min(spent)


def show(what: str, ours: float, theirs: float, target: str, *, faster: bool = False) -> None:
    ratio = f"{theirs / ours:.1f} x faster" if faster else f"{ours / theirs:.2f} x"
    print(f"| {what} | {ours:.3g} s | {theirs:.3g} s | {ratio} | {target} |", flush=True)
