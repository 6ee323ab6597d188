"""Intervals and numbers in the words that a printed score uses."""

import math


def number_text(value: float) -> str:
    """The shortest text that reads back as exactly `value`."""
    return repr(float(value) + 0.0).removesuffix(".0")


def interval_text(lower: float, upper: float, *, whole: bool, first: float = -math.inf) -> str:
    """`lower <= x < upper` in words. Whole numbers read as "2-3"; `first` is the least possible."""
    if math.isinf(lower) and math.isinf(upper):
        return "any value"
    if math.isinf(upper):
        return f">= {number_text(lower)}"
    if not whole:
        start = "" if math.isinf(lower) else f"{number_text(lower)} to "
        return f"{start}< {number_text(upper)}"
    lower = max(lower, first)
    if math.isinf(lower):
        return f"< {number_text(upper)}"
    return range_text(lower, upper - 1)


def range_text(first: float, last: float) -> str:
    """Whole numbers from `first` to `last`, both included."""
    if first == last:
        return number_text(first)
    return f"{number_text(first)}{'-' if first >= 0 else ' to '}{number_text(last)}"
