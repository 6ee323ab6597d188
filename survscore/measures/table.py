"""Every measure of one set of predictions, as a tidy table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd

from survscore.inputs.sample import Sample
from survscore.measures import calibration, discrimination
from survscore.survival.estimate import Estimate
from survscore.survival.horizon import Horizon
from survscore.survival.pairs import Pairs

ESTIMATE_COLUMNS = ["estimate", "se", "lower", "upper", "note"]
#: A measure's name, its horizon (NaN if it has none), and its value.
Measure = tuple[str, float, Estimate]


def horizons_of(sample: Sample, times: np.ndarray) -> list[Horizon]:
    return [Horizon(sample.time, sample.event, float(at)) for at in times]


def measures(
    sample: Sample,
    horizons: Sequence[Horizon],
    order: np.ndarray,
    risk: np.ndarray | None,
    *,
    brief: bool = False,
) -> Iterator[Measure]:
    """`order` ranks the patients. Without `risk`, only discrimination can be judged.

    `brief` leaves out Royston's D and the calibration curve, which cost most.
    """
    time, event, pairs = sample.time, sample.event, Pairs(sample.time, sample.event)
    yield "harrell_c", np.nan, discrimination.concordance(pairs, order)
    if not brief:
        yield "royston_d", np.nan, discrimination.royston_d(time, event, order)
    for k, horizon in enumerate(horizons):
        at = horizon.at
        uno = discrimination.concordance(
            pairs, order, discrimination.pair_weights(time, event, True, at)
        )
        beyond = horizon.obstacle(order, both=False)
        yield "uno_c", at, Estimate.undefined(beyond) if beyond else uno
        yield "auc", at, discrimination.auc(horizon, order)
        if risk is None:
            continue
        for name in ("brier", "scaled_brier", "oe_ratio", "slope"):
            yield name, at, getattr(calibration, name)(horizon, risk[:, k])
        if not brief:
            for name, gap in calibration.CalibrationCurve(horizon, risk[:, k]).gaps().items():
                yield name, at, gap


def as_frame(found: Iterable[Measure]) -> pd.DataFrame:
    rows = [[name, time, *astuple(estimate)] for name, time, estimate in found]
    frame = pd.DataFrame(rows, columns=["metric", "time", *ESTIMATE_COLUMNS])
    return frame[["metric", "time", "estimate", "lower", "upper", "se", "note"]]
