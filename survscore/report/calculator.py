"""The bedside calculator: one page that carries the score as data and a small interpreter."""

import math
from functools import partial
from typing import Any

import numpy as np

from survscore.caution import sentences
from survscore.curves.cautions import bound_text
from survscore.inputs.columns import Column, level_key
from survscore.inputs.expressions import constants, evaluate, function_name, names_in
from survscore.inputs.syntax import Node, parse
from survscore.inputs.variables import Domain, Source, Variable, sources_of
from survscore.model import frames
from survscore.model.labels import Labels
from survscore.model.record import Developed
from survscore.report import wording as w
from survscore.report.pages import template
from survscore.report.scale import Scale
from survscore.report.tables.score import sample
from survscore.score.item import Item
from survscore.score.points_rule import PointsRule


def calculator_page(fit: Developed, card: PointsRule, title: str) -> bytes:
    sources, labels, model = sources_of(card.variables), fit.labels, fit.model
    curves, times, scale = model.curves, model.horizons, Scale.of_fit(fit)
    figures = curves.survival(times).T, curves.bounds(times).T, curves.thin(times).T
    data = {
        "inputs": [_input(source, card, labels) for source in sources],
        "items": [_item(item, sources, labels) for item in card.items],
        "cuts": model.groups.cuts,
        "sign": card.risk_sign,
        "survival": [
            list(map(partial(_percentage, scale), *own)) for own in zip(*figures, strict=True)
        ],
    }
    page = template("calculator.html").render(
        title=title,
        data=data,
        horizons=[labels.at(time) for time in model.horizons],
        meaning=scale.meaning(card.risk_sign),
        quantity=w.sentence(scale.quantity),
        groups=w.group_ranges(fit),
        cohort=sample(fit),
        cautions=sentences(fit.record.cautions, labels.time),
    )
    return page.encode()


def _percentage(scale: Scale, survival: float, bound: float, thin: bool) -> str:
    if not math.isnan(bound):
        return bound_text(bound, scale.rising)
    survival = 1 - survival if scale.rising else survival
    if math.isnan(survival):
        return "unknown (beyond follow-up)"
    text = ">99.9%" if survival >= 0.9995 else "<0.1%" if survival < 0.0005 else f"{survival:.1%}"
    return text + " (few patients)" * int(thin)


def _input(source: Source, card: PointsRule, labels: Labels) -> dict[str, Any]:
    """A field of the form. A choice's value is its level's position, or the number itself."""
    name, domain = source.name, source.domain
    users = [item for item in card.items if source in item.variable.sources]
    own = [i.variable.domain.levels for i in users if parse(i.variable.expression).kind == "name"]
    levels = next(filter(None, own), domain.codes if domain.two_codes else domain.levels)
    keys = [level_key(level) for level in domain.levels]
    choices = [
        {
            "value": keys.index(level_key(level)) if keys else level_key(level),
            "label": labels.level(name, level),
        }
        for level in levels
    ]
    known = not levels and math.isfinite(domain.high)
    return {
        "name": name,
        "label": labels.variable(name),
        "choices": choices,
        "range": [domain.low, domain.high] if known else None,
        "range_text": f"{domain.low:.6g} to {domain.high:.6g}" if known else "",
        "optional": all(item.missing is not None for item in users),
    }


def _item(item: Item, sources: list[Source], labels: Labels) -> dict[str, Any]:
    rows = {cell: frames.condition(item, cells, labels) for cells in item.rows() for cell in cells}
    return {
        "label": labels.variable(item.variable.name),
        "value": _value(item.variable, sources),
        "thresholds": item.thresholds if item.variable.is_number else None,
        "points": item.points,
        "missing": item.missing,
        "rows": [rows[cell] for cell in sorted(rows)],
    }


def _value(variable: Variable, sources: list[Source]) -> list[Any]:
    """A program for the variable's number, or for the position of its level."""
    node = parse(variable.expression)
    keys = [level_key(level) for level in variable.domain.levels]
    column = _on_levels(node, sources)
    if column is not None and column.categorical:
        position = [
            keys.index(key) if key in keys else np.nan for key in map(level_key, column.levels)
        ]
        return _lookup(node, sources, column.mapped(position))
    program = _compiled(node, sources)
    program = program if node.kind == "name" else ["hand", program]
    return program if variable.is_number else ["position", program, ["constant", keys]]


def _on_levels(node: Node, sources: list[Source]) -> Column | None:
    """If `node` reads one categorical column alone, its value at each of that column's levels."""
    names = names_in(node)
    domain: Domain | None = next((s.domain for s in sources if [s.name] == names), None)
    if domain is None or domain.kind == "number":
        return None
    column = Column(
        names[0], domain.kind, np.arange(len(domain.levels), dtype=float), domain.levels
    )
    return evaluate(node, {names[0]: column}, len(domain.levels))


def _lookup(node: Node, sources: list[Source], values: np.ndarray) -> list[Any]:
    field = ["input", ["constant", [source.name for source in sources].index(names_in(node)[0])]]
    return ["lookup", field, ["constant", [None if np.isnan(v) else float(v) for v in values]]]


def _compiled(node: Node, sources: list[Source]) -> list[Any]:
    """`[operation, *arguments]` over numbers alone: all that concerns levels is tabulated here."""
    if (column := _on_levels(node, sources)) is not None:
        return _lookup(node, sources, column.numbers())
    if node.kind == "name":
        return ["input", ["constant", [source.name for source in sources].index(node.value)]]
    if node.kind == "constant":
        return ["constant", level_key(node.value)]
    if node.kind == "brackets" or (node.kind == "call" and function_name(node) == "I"):
        return _compiled(node.args[0], sources)
    if node.value == "%in%":
        keys = [level_key(level) for level in constants(node.args[1])]
        return ["in", _compiled(node.args[0], sources), ["constant", keys]]
    sides = [
        column for arg in node.args if (column := _on_levels(arg, sources)) and column.categorical
    ]
    if node.value in ("==", "!=") and len(sides) == 2:
        levels = sides[0].levels + sides[1].levels
        pairs = zip(node.args, sides, strict=True)
        return [node.value, *(_lookup(arg, sources, side.codes_in(levels)) for arg, side in pairs)]
    name = function_name(node) if node.kind == "call" else node.value
    unary = node.kind == "operator" and len(node.args) == 1 and name != "!"
    return [name, *[["constant", 0]] * unary, *(_compiled(arg, sources) for arg in node.args)]
