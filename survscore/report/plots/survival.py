"""Fig. 8: predicted curves over Kaplan-Meier steps, with the numbers at risk."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from survscore.curves.overlay import Overlay
from survscore.model.frames import check_survival
from survscore.model.labels import Labels
from survscore.model.record import Developed
from survscore.report import wording
from survscore.report.blocks import View, survival_size
from survscore.report.plots import canvas
from survscore.report.scale import Scale

_ROW, _BELOW_AXIS = 11.5, 50  # points


def plot_groups_survival(
    fit: Developed, overlay: Overlay, basis: str, view: View, ax: Axes | None
) -> Axes:
    title = f"{{}} by risk group ({basis})"
    heading = f"Group: {wording.index_name(fit)}"
    return plot_survival(overlay, wording.group_ranges(fit), fit.labels, title, view, ax, heading)


def plot_survival(
    overlay: Overlay,
    names: Sequence[str],
    labels: Labels,
    title: str,
    view: View,
    ax: Axes | None,
    heading: str = "Group",
) -> Axes:
    """`names` describes each group in the legend. The `title` has a place for what is shown."""
    scale = Scale.of(labels, overlay.tables[0])
    if view.rising is False:
        check_survival(scale.competes, "plot_survival()", "plot_incidence()")
    scale = replace(scale, rising=scale.rising or bool(view.rising))
    ax = canvas.axes(ax, survival_size(len(names)))
    colours, last = canvas.group_colours(len(names)), max(t.last_time for t in overlay.tables)
    overlay = replace(overlay, predicted=scale.shown(overlay.predicted))
    handles = []
    for g, colour in enumerate(colours):
        handles += ax.plot(overlay.time, overlay.predicted[:, g], color=colour, lw=2, zorder=3)
        if overlay.tables[g].n:
            time, *curves = overlay.steps(g)
            survival, lower, upper = map(scale.shown, curves)
            ax.fill_between(time, lower, upper, step="post", color=colour, alpha=0.14, lw=0)
            ax.step(time, survival, where="post", color=colour, lw=0.8)
    _number_curves(ax, overlay, colours, last)
    keys = [Line2D([], [], color="black", lw=width) for width in (2, 0.8)]
    words = [f"{g}: {name}" if name else str(g) for g, name in enumerate(names, start=1)]
    canvas.legend(
        ax,
        handles + keys,
        [*words, "Predicted", f"{wording.sentence(scale.estimator)}\nwith 95% CI"],
        title=heading,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
    )
    ticks = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(0, last))
    ticks = ticks[(ticks >= 0) & (ticks <= last)]
    ax.set(xticks=ticks, xlim=(0, last * 1.02), ylim=(0, 1.02))
    _at_risk_table(ax, ticks, overlay.at_risk(ticks), colours)
    what = wording.sentence(scale.quantity)
    return canvas.label(ax, title.format(what), labels.timed("Time"), what)


def _number_curves(ax: Axes, overlay: Overlay, colours: list, last: float) -> None:
    """Put each group's number on its curve, so that colour is never the only key."""
    for g, colour in enumerate(colours):
        known = ~np.isnan(overlay.predicted[:, g]) & (overlay.time <= last)
        if len(colours) > 1 and known.sum() > 1:
            time, survival = overlay.time[known], overlay.predicted[known, g]
            visible = time[survival >= 0.15][-1:].sum() or time[-1]
            at = min(last * (0.62 - 0.3 * g / len(colours)), 0.9 * visible)
            badge = {"boxstyle": "circle,pad=0.12", "fc": "white", "ec": colour}
            place: dict[str, Any] = {"ha": "center", "va": "center", "zorder": 4}
            ax.text(at, np.interp(at, time, survival), str(g + 1), size=7, bbox=badge, **place)


def _at_risk_table(ax: Axes, ticks: np.ndarray, counts: list[np.ndarray], colours: list) -> None:
    if not counts:
        return

    def put(text: str, x: float, row: int, shift: float = 0, **style: Any) -> None:
        offset = (shift, -_BELOW_AXIS - _ROW * row)
        frame = ("data", "axes fraction")
        ax.annotate(
            text, (x, 0), offset, frame, "offset points", annotation_clip=False, size=8, **style
        )

    indent = -8 - 2.6 * len(str(max(row[0] for row in counts)))
    put("At risk", 0, 0, indent, ha="right", weight="bold")
    for g, row in enumerate(counts):
        put(f"Group {g + 1}", 0, g + 1, indent, ha="right", color=colours[g], weight="bold")
        for tick, count in zip(ticks, row, strict=True):
            put(str(count), tick, g + 1, ha="center")
    figure = ax.get_figure(root=True)
    if figure is not None and figure.get_layout_engine() is None:
        # Nothing else will make room for the table and the legend, so the axes give some up.
        box, (width, height) = ax.get_position(), figure.get_size_inches() * 72
        rise = min((_BELOW_AXIS - 25 + _ROW * len(counts)) / height, box.height / 2)
        left, right = (min(points / width, box.width / 4) for points in (20, 70))
        ax.set_position((box.x0 + left, box.y0 + rise, box.width - left - right, box.height - rise))
        ax.set_in_layout(True)
