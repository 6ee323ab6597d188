"""Test C on the eight tasks, beside Cox and a forest. `--no-peers` runs survscore alone."""

import sys
from collections.abc import Iterator

import pandas as pd
import peers
from joblib import Parallel, delayed
from lifelines.utils import concordance_index
from tasks import Split, splits

import survscore as ss

FORMULA = "Surv(time, event) ~ ."


def risks(split: Split, with_peers: bool) -> Iterator[tuple[str, object]]:
    _, train, test = split
    for method in ("icsc", "pairs"):
        fit = ss.fit_ics(FORMULA, train, method=method, progress=False)
        said = fit.predict(test)
        yield method, said["points"]
        yield f"{method} groups", said["group"]
        yield f"{method} steps", len(fit.points) - fit.points["variable"].nunique()
    fit = ss.fit_ics(FORMULA, train, method="pairs", grouping="concordance", progress=False)
    yield "concordance groups", fit.predict(test)["group"]
    if with_peers:
        yield "linear Cox", peers.cox(train, test)
        yield "spline Cox", peers.cox(train, test, splines=True)
        yield "forest", peers.forest(train, test)


def measure(split: Split, with_peers: bool) -> dict[str, object]:
    """C is computed by lifelines, which shares no code with survscore."""
    row: dict[str, object] = {"task": split.task}
    for name, risk in risks(split, with_peers):
        if not isinstance(risk, int):
            risk = concordance_index(
                split.test["time"], -pd.Series(risk).astype(float), split.test["event"]
            )
        row[name] = risk
    return row


def one_in_ten() -> Iterator[Split]:
    """A tenth of the patients have the event: in simulations, and in Rotterdam cut short."""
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


def report(cases: Iterator[Split]) -> None:
    rows = Parallel(n_jobs=-1)(
        delayed(measure)(case, "--no-peers" not in sys.argv) for case in cases
    )
    table = pd.DataFrame(rows).groupby("task", sort=False).mean()
    table.loc["mean"] = table.mean()
    print(table.to_markdown(floatfmt=".4f"), end="\n\n")


if __name__ == "__main__":
    report(splits())
    report(one_in_ten())
