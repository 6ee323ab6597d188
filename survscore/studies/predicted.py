"""What a model says about the patients of a study."""

import numpy as np

from survscore.inputs.sample import Sample
from survscore.model.model import Model


class Predicted:
    """What a model says about a sample. Risks are (patients, times)."""

    def __init__(self, model: Model, sample: Sample, times: np.ndarray) -> None:
        index = model.rule.index(sample)
        self.order, self.group = model.rule.risk_sign * index, model.groups.assign(index)
        self.risk = np.minimum(1 - model.risk.survival(index, times), 1 - 1e-12)
        self.group_risk = 1 - model.group_survival(self.group, times)
