"""Accuracy in test patients, beside Cox and a forest. Arguments choose sections.

`--no-peers` runs survscore alone. C is computed by lifelines and the Brier score by `peers`, so
neither shares code with survscore.
"""

import itertools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
import peers
import tasks
from joblib import Parallel, delayed
from lifelines.utils import concordance_index
from tasks import Split

import survscore as ss

FORMULA = "Surv(time, event) ~ ."
METHODS = {"icsc": "default", "pairs": "pairs"}
MOVED = 0.05


def fitted(train: pd.DataFrame, **options: object) -> ss.ScoreFit:
    warnings.simplefilter("ignore", ss.SurvscoreWarning)
    return ss.fit_ics(FORMULA, train, progress=False, **options)


def harrell(test: pd.DataFrame, risk: Iterable[float]) -> float:
    return concordance_index(test["time"], -np.array(risk, dtype=float), test["event"])


def reversals(fit: ss.ScoreFit, test: pd.DataFrame) -> float:
    """The share of neighbouring groups whose test patients fare in the wrong order."""
    group, wrong = fit.predict(test)["group"].astype(int), []
    for lower, upper in itertools.pairwise(np.unique(group)):
        rows = group.isin([lower, upper])
        try:
            wrong.append(harrell(test[rows], group[rows]) < 0.5)
        except ZeroDivisionError:  # no pair can be compared
            continue
    return float(np.mean(wrong)) if wrong else np.nan


def figures(split: Split, with_peers: bool) -> dict[tuple[str, str], float]:
    """Survival is taken at the 75th centile of the training event times."""
    _, train, test = split
    at, row = train["time"][train["event"] == 1].quantile(0.75), {}
    for method, name in METHODS.items():
        fit, other = (fitted(train, method=method, seed=seed) for seed in (0, 1))
        row["steps", name] = len(fit.points) - fit.points["variable"].nunique()
        row["groups", name], row["reversed", name] = len(fit.groups), reversals(fit, test)
        for by, label in (("points", name), ("group", f"{name} groups")):
            said, again = (f.predict(test, at, by=by) for f in (fit, other))
            survival = said.iloc[:, -1].to_numpy()
            row["C", label] = harrell(test, said[by])
            row["scaled Brier", label] = peers.scaled_brier(test, 1 - survival, at)
            row["moved by the seed", label] = ((survival - again.iloc[:, -1]).abs() > MOVED).mean()
    fit = fitted(train, method="pairs", grouping="concordance")
    row["C", "concordance groups"] = harrell(test, fit.predict(test)["group"])
    if with_peers:
        for label, splines in (("linear Cox", False), ("spline Cox", True)):
            index, risk = peers.cox(train, test, at, splines)
            row["C", label] = harrell(test, index)
            row["scaled Brier", label] = peers.scaled_brier(test, risk, at)
        row["C", "forest"] = harrell(test, peers.forest(train, test))
    return row


def report(splits: Iterable[Split]) -> None:
    cases = list(splits)
    rows = Parallel(n_jobs=-1)(
        delayed(figures)(case, "--no-peers" not in sys.argv) for case in cases
    )
    table = pd.DataFrame(rows).groupby(np.array([case.task for case in cases]), sort=False).mean()
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    table.loc["mean"] = table.mean()
    print(table["C"].to_markdown(floatfmt=".4f"), end="\n\n")
    print(
        table.loc["mean"]
        .unstack(0)
        .drop(columns="C")
        .dropna(how="all")
        .to_markdown(floatfmt=".4f"),
        end="\n\n",
    )


def sixteen() -> None:
    report(tasks.sixteen())


def unseen() -> None:
    report(tasks.folds(tasks.UNSEEN))


def one_in_ten() -> None:
    """A tenth of the patients have the event: in simulations, and in Rotterdam cut short."""
    report(_rare_events())


def _rare_events() -> Iterator[Split]:
    for seed in range(5):
        data = ss.datasets.simulate(7000, event_rate=0.1, noise=4, seed=seed)
        yield Split("simulated", data[:2000], data[2000:])
    data = ss.datasets.rotterdam_gbsg()[0].rename(columns={"years": "time"})
    end = data["time"][data["event"] == 1].nsmallest(len(data) // 10).max()
    data = data.assign(
        event=data["event"] * (data["time"] <= end), time=data["time"].clip(upper=end)
    )
    for fold in range(5):
        yield Split(
            "rotterdam, cut short", data[data.index % 5 != fold], data[data.index % 5 == fold]
        )


def _planted(method: str, seed: int) -> dict[str, float]:
    points = fitted(ss.datasets.simulate(2000, seed=seed), method=method).points
    starts = set(zip(points["variable"], points["lower"], strict=True))
    found = {("age", 60), ("nodes", 4), ("marker", 2)} <= starts and "III" in set(
        points["condition"]
    )
    return {"steps": len(points) - points["variable"].nunique(), "share": found}


def _noise(method: str, seed: int) -> dict[str, float]:
    data = ss.datasets.simulate((150, 400, 1000)[seed % 3], noise=8, seed=seed)
    fit = fitted(data.drop(columns=["age", "nodes", "marker", "stage"]), method=method)
    cautioned = any("not clearly above 0.5" in caution for caution in fit.cautions)
    return {"steps": len(fit.points) - fit.points["variable"].nunique(), "share": cautioned}


def known_truth() -> None:
    """Planted thresholds are found, and pure noise is cautioned and stays small."""
    cases: dict[str, tuple[Callable[[str, int], dict[str, float]], int]] = {
        "planted, all four found": (_planted, 20),
        "noise, cautioned": (_noise, 90),
    }
    for (title, (work, count)), method in itertools.product(cases.items(), METHODS):
        rows = pd.DataFrame(Parallel(n_jobs=-1)(delayed(work)(method, k) for k in range(count)))
        print(
            f"{title}, {method}: {rows['share'].mean():.0%}; median steps {rows['steps'].median()}"
        )


if __name__ == "__main__":
    chosen = [word for word in sys.argv[1:] if not word.startswith("--")]
    for section in (sixteen, known_truth, one_in_ten, unseen):
        if section.__name__ in chosen or not chosen:
            section()
