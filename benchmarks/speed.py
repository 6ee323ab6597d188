"""Speed and memory, each beside its yardstick in the same run. Arguments choose sections."""

from timing import seconds, show  # isort: skip

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from sksurv.svm import FastKernelSurvivalSVM, FastSurvivalSVM
from sksurv.util import Surv

import survscore as ss
from survscore.estimators import SurvivalSVM

DEV, _ = ss.datasets.rotterdam_gbsg()
ROTTERDAM = partial(ss.fit_ics, "Surv(years, event) ~ .", DEV, progress=False)
EVERYTHING = "Surv(time, event) ~ ."


def one_cox() -> float:
    table = pd.get_dummies(DEV, drop_first=True)
    return seconds(lambda: CoxPHFitter().fit(table, "years", "event"), 5)


def fits() -> None:
    cox = one_cox()
    show("Default fit on Rotterdam / one Cox fit", seconds(ROTTERDAM), cox, "<= 15 x")
    show(
        "pairs on Rotterdam / one Cox fit",
        seconds(partial(ROTTERDAM, method="pairs")),
        cox,
        "<= 4 x",
    )


def bootstrap() -> None:
    spent = seconds(partial(ROTTERDAM(method="pairs").bootstrap, 200, progress=False), 1)
    show("200 bootstraps of pairs / one Cox fit", spent, one_cox(), "<= 1,000 x")


def solvers() -> None:
    primal = seconds(partial(ROTTERDAM, method=ss.ICSc(solver="cvxpy")), 1)
    show("Tuned fit, dual / cvxpy", seconds(ROTTERDAM), primal, ">= 20 x faster", faster=True)


def rows() -> None:
    for method in ("icsc", "pairs"):
        spent = {}
        for n in (3_000, 30_000, 300_000):
            fit = partial(ss.fit_ics, EVERYTHING, ss.datasets.simulate(n, noise=6), progress=False)
            spent[n] = seconds(partial(fit, method=method), 2)
            if n > 3_000:
                show(f"{method}, {n:,} rows / {n // 10:,}", spent[n], spent[n // 10], "<= 13 x")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"| Peak memory of this process | {peak:.2f} GB | | | < 2 GB |")


def columns() -> None:
    for method in ("icsc", "pairs"):
        tables = [ss.datasets.simulate(2_000, noise=count - 4) for count in (100, 10)]
        spent = [
            seconds(partial(ss.fit_ics, EVERYTHING, t, method=method, progress=False), 2)
            for t in tables
        ]
        show(f"{method}, 100 predictors / 10", *spent, "<= 15 x")


def predictions() -> None:
    fit, table = (
        ROTTERDAM(horizons=[2, 5]),
        DEV.sample(1_000_000, replace=True, random_state=0, ignore_index=True),
    )
    show(
        "predict on a million rows / a copy",
        seconds(partial(fit.predict, table), 7),
        seconds(table.copy, 7),
        "<= 10 x",
    )
    data = ss.datasets.simulate(100_000)
    risk = np.random.default_rng(0).normal(data["age"], 10)
    ours = seconds(partial(ss.metrics.concordance, data["time"], data["event"], risk), 5)
    theirs = seconds(partial(concordance_index, data["time"], -risk, data["event"]))
    show("concordance on 100,000 / lifelines", ours, theirs, ">= 20 x faster", faster=True)


def svm() -> None:
    def cohort(n: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        x = rng.normal(size=(n, 10))
        failure, censoring = (
            rng.exponential(np.exp(-x @ np.linspace(0, 0.5, 10))),
            rng.exponential(2, n),
        )
        return x, Surv.from_arrays(failure < censoring, np.minimum(failure, censoring))

    for n, kernel in [(1_000, "linear"), (10_000, "linear"), (100_000, "linear"), (1_000, "rbf")]:
        x, y = cohort(n)
        peer = FastSurvivalSVM() if kernel == "linear" else FastKernelSurvivalSVM(kernel=kernel)
        ours = seconds(partial(SurvivalSVM(kernel=kernel).fit, x, y), 5)
        theirs = seconds(
            partial(peer.set_params(random_state=0).fit, x, y), 3 if n <= 10_000 else 1
        )
        target = f">= {30 if kernel == 'linear' else 10} x faster"
        show(f"{kernel} SVM, {n:,} rows / scikit-survival", ours, theirs, target, faster=True)
        table = pd.DataFrame(x).add_prefix("x").assign(time=y["time"], event=y["event"])
        whole = seconds(partial(ss.fit_svm, EVERYTHING, table, alpha=1, kernel=kernel, scale=False))
        show("... with formula, groups and curves", whole, theirs, "", faster=True)


def start_up() -> None:
    def fresh(code: str, repeats: int = 9, **variables: str) -> float:
        spent = []
        for _ in range(repeats):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | variables)
            spent.append(time.perf_counter() - start)
        return min(spent)

    show(
        "import survscore / import pandas",
        fresh("import survscore"),
        fresh("import pandas"),
        "<= 1.5 x",
    )
    loaded = fresh("from survscore import fit_ics")
    show("... with fit_ics loaded", loaded, fresh("import pandas"), "")
    code = "import survscore as s; d = s.datasets.veteran(); f = 'Surv(time, status) ~ .'; "
    code += "s.fit_svm(f, d, alpha=1); s.fit_ics(f, d, method='pairs')"
    with tempfile.TemporaryDirectory() as cache:
        first, later = fresh(code, 1, NUMBA_CACHE_DIR=cache), fresh(code, 3, NUMBA_CACHE_DIR=cache)
    print(f"| One-off compilation | {first - later:.1f} s | | | |")


if __name__ == "__main__":
    sections = [rows, fits, bootstrap, columns, predictions, svm, start_up, solvers]
    ROTTERDAM(method="pairs")  # load the compiled loops before anything is timed
    print("| Work / yardstick | survscore | Yardstick | Ratio | Target |\n|---|---|---|---|---|")
    for section in sections:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            section()
