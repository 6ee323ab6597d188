"""Whether a cohort is new to a model."""

import numpy as np

from survscore.inputs.sample import Sample
from survscore.model.model import Model, Origin

#: Event times identify patients only if there are this many different ones.
_DISTINCT_TIMES = 20


def basis_of(model: Model, sample: Sample) -> str:
    index = model.rule.index(sample)
    return "apparent" if any(_holds(sample, index, o) for o in model.origins) else "external"


def _holds(sample: Sample, index: np.ndarray, origin: Origin) -> bool:
    """Recognise the patients that a model learned from by their event times, group by group."""
    group, surplus = origin.groups.assign(index), 0
    for g, table in enumerate(origin.tables):
        times = sample.follow_up.take(group == g).event_times
        found = np.searchsorted(times, table.time * (1 + 1e-9), "right")
        found -= np.searchsorted(times, table.time * (1 - 1e-9), "left")
        if (found < table.events).any():
            return False
        surplus += len(times) - table.events.sum()
    # On a coarse time scale, any much larger cohort would cover every one of these times.
    events = sum(table.events.sum() for table in origin.tables)
    distinct = len(np.unique(np.concatenate([table.time for table in origin.tables])))
    return surplus == 0 or (distinct >= _DISTINCT_TIMES and surplus <= events / 2 < distinct * 2)
