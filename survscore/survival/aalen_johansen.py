"""The cumulative incidence of the event, for any weights, with its infinitesimal jackknife.

At each time s let Y be at risk, d1 have the event and d have an event of either kind. Then

    S(t) = product of (1 - d / Y),    F(t) = sum of S(s-) d1 / Y,

and patient i, of weight w, has the influence w (a(t) - F(t) b(t)) on F(t), where

    a(t) = sum of S(s-) (dN1 - d1 / Y) / Y + F(s) (dN - d / Y) / (Y - d),
    b(t) = sum of (dN - d / Y) / (Y - d),

over the times up to t at which i is at risk, and dN1 and dN mark i's own event. Without weights or
competing events, this is Kaplan-Meier with Greenwood's variance.
"""

import numpy as np

from survscore.survival.exits import Exits


def aalen_johansen(exits: Exits, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F and its variance at the times `at`."""
    if not len(exits):
        return np.zeros(len(at)), np.zeros(len(at))
    times, own = np.unique(exits.time, return_inverse=True)
    failed = ~exits.censored
    d1, d, censorings = (np.bincount(own, exits.mass * k) for k in (exits.event, failed, ~failed))
    staying = _after(d + censorings) + censorings
    at_risk = staying + d
    before = np.append(1.0, np.cumprod(staying / at_risk)[:-1])
    incidence = np.cumsum(before * d1 / at_risk)

    per_stayer = np.divide(1, staying, out=np.zeros(len(times)), where=staying > 0)
    # For anyone who is still followed, a and b are these; they stop changing when one leaves.
    a = -np.cumsum(before * d1 / at_risk**2 + incidence * d / at_risk * per_stayer)
    b = -np.cumsum(d / at_risk * per_stayer)
    own_a = a[own] + exits.event * (before / at_risk)[own] + failed * (incidence * per_stayer)[own]
    own_b = b[own] + failed * per_stayer[own]
    squared = exits.mass**2 / exits.share
    aa, ab, bb = (
        np.bincount(own, squared * product).cumsum()
        for product in (own_a**2, own_a * own_b, own_b**2)
    )
    variance = aa - 2 * incidence * ab + incidence**2 * bb
    variance += _after(np.bincount(own, squared)) * (a - incidence * b) ** 2
    last = np.searchsorted(times, at, "right")
    return np.append(0.0, incidence)[last], np.append(0.0, variance.clip(0))[last]


def _after(values: np.ndarray) -> np.ndarray:
    """The sum of all later values."""
    return np.append(values[:0:-1].cumsum()[::-1], 0.0)
