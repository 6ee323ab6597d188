"""How well a risk orders patients. A higher `risk` predicts an earlier event."""

import numpy as np
import scipy

from survscore.survival.cox import fit_cox
from survscore.survival.estimate import Estimate
from survscore.survival.horizon import Horizon, from_influence
from survscore.survival.life_table import censoring_weighted_events
from survscore.survival.pairs import Pairs

NO_PAIRS = "no two patients can be compared"


def pair_weights(time: np.ndarray, event: np.ndarray, uno: bool, tau: float | None) -> np.ndarray:
    """What a pair weighs, by its earlier patient: 1, or Uno's 1/G(T-)²; 0 after `tau`."""
    weight = censoring_weighted_events(time, event) ** 2 if uno else np.ones(len(time))
    return weight if tau is None else weight * (time <= tau)


def concordance(pairs: Pairs, risk: np.ndarray, weight: np.ndarray | None = None) -> Estimate:
    c = pairs.concordance(risk, weight)
    return Estimate.undefined(NO_PAIRS) if np.isnan(c.estimate) else from_influence(*c, 0, 1)


def concordance_difference(
    pairs: Pairs, risk: np.ndarray, other: np.ndarray, weight: np.ndarray | None = None
) -> Estimate:
    first, second = pairs.concordance(risk, weight), pairs.concordance(other, weight)
    if np.isnan(first.estimate):
        return Estimate.undefined(NO_PAIRS)
    return from_influence(first.estimate - second.estimate, first.influence - second.influence)


def auc(horizon: Horizon, risk: np.ndarray) -> Estimate:
    """Cumulative cases against dynamic controls; ties count one half."""
    if obstacle := horizon.obstacle(risk):
        return Estimate.undefined(obstacle)
    rank = np.unique(risk, return_inverse=True)[1]
    case, control = (w / w.sum() for w in (horizon.weight * horizon.case, 1.0 * horizon.control))

    def share_below(weights: np.ndarray) -> np.ndarray:
        at_rank = np.bincount(rank, weights)
        return (np.cumsum(at_rank) - at_rank / 2)[rank]

    beaten = share_below(control)
    area = case @ beaten
    terms = case * (beaten - area) + control * (1 - share_below(case) - area)
    return from_influence(area, horizon.influence(len(risk) * terms), 0, 1)


def royston_d(time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> Estimate:
    """The log hazard ratio between the upper and lower half of a normal prognostic index."""
    n = len(risk)
    scores = scipy.special.ndtri((np.arange(1, n + 1) - 3 / 8) / (n + 1 / 4))
    _, rank, counts = np.unique(risk, return_inverse=True, return_counts=True)
    shared = np.add.reduceat(scores, np.cumsum(counts) - counts) / counts
    return cox_slope(shared[rank] / np.sqrt(8 / np.pi), time, event)


def cox_slope(x: np.ndarray, time: np.ndarray, event: np.ndarray) -> Estimate:
    if np.ptp(x) == 0:
        return Estimate.undefined("everyone has the same prediction")
    cox = fit_cox(x[:, None], time, event)
    if cox is None:
        return Estimate.undefined("the events are too few, or perfectly ordered")
    return Estimate.normal(cox.coef[0], cox.se[0])
