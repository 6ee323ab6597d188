"""Figures that judge predictions: calibration (Fig. 9) and the decision curve."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from survscore.report.blocks import SQUARE
from survscore.report.plots import canvas
from survscore.report.scale import Scale

_COLOURS = (canvas.BLUE, canvas.RED, canvas.GREEN, canvas.PURPLE, canvas.ORANGE)
_MARKERS = "os^DvPX"


def plot_calibration(
    series: dict[str, pd.DataFrame],
    scale: Scale,
    title: str,
    ax: Axes | None,
    curve: pd.DataFrame | None = None,
) -> Axes:
    """Observed against predicted risk, for named `calibration_by_group` tables."""
    ax = canvas.axes(ax, SQUARE)
    handles: list[Any] = ax.plot([0, 1], [0, 1], ls="--", lw=1, color=canvas.GREY)
    names, reach = ["Perfect calibration"], [0.05]
    if curve is not None and len(curve):
        ax.fill_between(
            curve["predicted"], curve["lower"], curve["upper"], color="black", alpha=0.1, lw=0
        )
        handles += ax.plot(curve["predicted"], curve["observed"], color="black")
        names.append("Smoothed, with 95% CI")
        reach += [curve["predicted"].max(), curve["upper"].max()]
    for k, (name, table) in enumerate(series.items()):
        colour, marker = _COLOURS[k % len(_COLOURS)], _MARKERS[k % len(_MARKERS)]
        errors = (table[["lower", "upper"]].T - table["observed"]).abs().fillna(0).to_numpy()
        style: dict[str, Any] = {"fmt": marker, "color": colour, "capsize": 2, "lw": 1}
        handles.append(ax.errorbar(table["predicted"], table["observed"], errors, **style))
        names.append(name)
        reach.append(table[["predicted", "observed", "upper"]].max().max())
    top = min(np.nanmax(reach) * 1.08, 1.02)
    ax.set(xlim=(0, top), ylim=(0, top), aspect="equal")
    canvas.legend(ax, handles, names, loc="lower right")
    return canvas.label(
        ax, title, "Predicted risk", f"Observed risk ({scale.observed_risk}, 95% CI)"
    )


def plot_group_calibration(table: pd.DataFrame, scale: Scale, basis: str, ax: Axes | None) -> Axes:
    series = {f"At {scale.labels.at(time)}": part for time, part in table.groupby("time")}
    return plot_calibration(series, scale, f"Calibration of the risk groups ({basis})", ax)


def plot_decision(table: pd.DataFrame, name: str, title: str, ax: Axes | None) -> Axes:
    ax = canvas.axes(ax)
    own, groups, everyone = (table[table["model"] == model] for model in ("index", "groups", "all"))
    ax.fill_between(
        own["threshold"], own["lower"], own["upper"], color=canvas.BLUE, alpha=0.14, lw=0
    )
    handles = [
        *ax.plot(own["threshold"], own["estimate"], color=canvas.BLUE, lw=2),
        *ax.plot(groups["threshold"], groups["estimate"], color=canvas.RED, ls="-."),
        *ax.plot(everyone["threshold"], everyone["estimate"], color=canvas.GREY, ls="--"),
        ax.axhline(0, color="black", lw=1),
    ]
    top = np.nanmax([table["estimate"].max(), 0.01])
    useful = table["threshold"][table["estimate"] > 0].to_numpy().max(initial=0.1)
    ax.set(xlim=(0, min(1.15 * useful, 1)), ylim=(-0.15 * top, 1.15 * top))
    canvas.legend(
        ax,
        handles,
        [f"{name}, with 95% CI", "Risk groups", "Treat all", "Treat none"],
        loc="upper right",
    )
    return canvas.label(ax, title, "Threshold of risk", "Net benefit")
