"""How well a risk orders patients. A higher `risk` predicts an earlier event."""

import numpy as np
import scipy

from survscore.survival.estimate import Estimate, from_influence
from survscore.survival.follow_up import FollowUp
from survscore.survival.horizon import Horizon

NO_PAIRS = "no two patients can be compared"


def pair_weights(follow_up: FollowUp, uno: bool, tau: float | None) -> np.ndarray:
    """What a pair weighs, by its earlier patient: 1, or Uno's 1/G(T-)²; 0 after `tau`."""
    weight = follow_up.inverse_censoring_weights() ** 2 if uno else np.ones(len(follow_up))
    return weight if tau is None else weight * (follow_up.time <= tau)


def concordance(
    follow_up: FollowUp, risk: np.ndarray, weight: np.ndarray | None = None
) -> Estimate:
    c = follow_up.pairs.concordance(risk, weight)
    return Estimate.undefined(NO_PAIRS) if np.isnan(c.estimate) else from_influence(*c, 0, 1)


def concordance_difference(
    follow_up: FollowUp, risk: np.ndarray, other: np.ndarray, weight: np.ndarray | None = None
) -> Estimate:
    first, second = (
        follow_up.pairs.concordance(risk, weight),
        follow_up.pairs.concordance(other, weight),
    )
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


def royston_d(follow_up: FollowUp, risk: np.ndarray) -> Estimate:
    """The log hazard ratio between the upper and lower half of a normal prognostic index."""
    n = len(risk)
    scores = scipy.special.ndtri((np.arange(1, n + 1) - 3 / 8) / (n + 1 / 4))
    _, rank, counts = np.unique(risk, return_inverse=True, return_counts=True)
    shared = np.add.reduceat(scores, np.cumsum(counts) - counts) / counts
    return cox_slope(shared[rank] / np.sqrt(8 / np.pi), follow_up)


def cox_slope(x: np.ndarray, cohort: FollowUp | Horizon) -> Estimate:
    if np.ptp(x) == 0:
        return Estimate.undefined("everyone has the same prediction")
    cox = cohort.cox(x[:, None])
    if cox is None:
        return Estimate.undefined("the events are too few, or perfectly ordered")
    return Estimate.normal(cox.coef[0], cox.se[0])
