"""Numbers and names as they read in a table."""

import math
from collections.abc import Callable

import numpy as np

from survscore.curves.cautions import at_most
from survscore.inputs.options import Options, SvmOptions
from survscore.intervals.text import number_text
from survscore.measures.table import BY_NAME
from survscore.model.labels import Labels
from survscore.model.record import Developed
from survscore.survival.estimate import Estimate
from survscore.survival.exits import FEW

ABSENT, THIN = "NA", "*"


def fixed(value: float, digits: int = 3) -> str:
    return ABSENT if math.isnan(value) else f"{round(value, digits) + 0.0:.{digits}f}"


def two(value: float) -> str:
    return fixed(value, 2)


def signed(value: float) -> str:
    return ABSENT if math.isnan(value) else f"{round(value, 3) + 0.0:+.3f}"


def probability(value: float) -> str:
    """Two decimals, which never round to certainty."""
    if 0.995 <= value < 1:
        return ">0.99"
    return "<0.01" if 0 < value < 0.005 else two(value)


def survival(
    value: float, bound: float, thin: bool, lower: float = np.nan, upper: float = np.nan
) -> str:
    """A figure with its mark, or the bound that is known in its place."""
    if math.isnan(value) and not math.isnan(bound):
        return at_most(bound)
    return with_limits(value, lower, upper, probability) + THIN * bool(thin)


def survival_notes(value: np.ndarray, bound: np.ndarray, thin: np.ndarray) -> list[str]:
    """What explains the cells that `survival` gives."""
    notes = {
        f"{ABSENT}: beyond follow-up.": np.isnan(value) & np.isnan(bound),
        "At most: the group's follow-up ended earlier.": np.isnan(value) & ~np.isnan(bound),
        f"{THIN} Fewer than {FEW} patients were still at risk.": thin,
    }
    return [note for note, cells in notes.items() if np.any(cells)]


def percent(share: float) -> str:
    return ABSENT if math.isnan(share) else f"{share:.0%}"


def significant(value: float) -> str:
    """Three digits, or all those before the point."""
    if math.isnan(value):
        return ABSENT
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def median(value: float) -> str:
    return "NR" if math.isnan(value) else significant(value)


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else fixed(p)


def p_equals(p: float) -> str:
    return f"p {p_value(p)}" if p < 0.001 else f"p = {p_value(p)}"


def with_limits(
    value: float, lower: float, upper: float, show: Callable[[float], str] = fixed
) -> str:
    if math.isnan(lower) and math.isnan(upper):
        return show(value)
    return f"{show(value)} ({show(lower)} to {show(upper)})"


def estimate(value: Estimate) -> str:
    return with_limits(value.estimate, value.lower, value.upper)


def metric(name: str, time: float, labels: Labels) -> str:
    return BY_NAME[name].label.format(at=labels.at(time))


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def model_names(fit: Developed) -> dict[str, str]:
    return {"score": fit.rule.name, "cox": "Cox"}


def index_name(fit: Developed) -> str:
    name = fit.rule.variable_name
    return sentence(fit.rule.noun) if name is None else fit.labels.variable(name)


def title(fit: Developed) -> str:
    method = fit.record.options.method
    if isinstance(method, SvmOptions):
        text = f"Survival SVM ({method.kernel} kernel, {method.loss} loss)"
    elif method is not None:
        text = f"Interval coded score ({method.name})"
    else:
        text = fit.rule.title
    return text + (", recalibrated" if fit.record.origin == "recalibrated" else "")


def group_ranges(fit: Developed) -> list[str]:
    return fit.rule.span_texts(*fit.model.groups.limits())


def points(value: float) -> str:
    return ABSENT if math.isnan(value) else number_text(value)


def assignments(settings: dict[str, float | str]) -> str:
    return ", ".join(
        f"{k} = {v if isinstance(v, str) else f'{v:.4g}'}" for k, v in settings.items()
    )


def grouping(options: Options) -> str:
    if isinstance(options.grouping, tuple):
        return "cut at values fixed beforehand"
    way = "the least loss of concordance" if options.grouping == "concordance" else "mICSc"
    return f"at most {options.max_groups} with {options.min_group_events} or more events, by {way}"


def risk_model(fit: Developed) -> str:
    """What follows "a Cox model"."""
    risk = fit.model.risk
    if risk.flat:
        return "without predictors"
    shape = "piecewise linear" if any(period.knots for period in risk.periods) else "linear"
    apart = f", fitted apart in {len(risk.periods)} periods of follow-up" * (len(risk.periods) > 1)
    return f"that is {shape} in the {fit.rule.noun}{apart}"
