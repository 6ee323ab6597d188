"""From a user's arguments to the samples and assessments that they ask for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from survscore.errors import SurvscoreError
from survscore.inputs import checks
from survscore.inputs.columns import Column, as_table, find_column, read_column
from survscore.inputs.options import Options, Run
from survscore.inputs.outcome import Outcome
from survscore.inputs.sample import Sample, replay_sample
from survscore.model.model import Model, Rule, sample_for
from survscore.model.record import Developed
from survscore.results.comparison import Comparison
from survscore.studies import comparison, simplifying, validation
from survscore.tuning.plan import Plan

#: `fitting.develop`, which results are handed so that they can repeat it.
Develop = Callable[[Sample, Options, Rule | None], Model]


def horizons(fit: Developed, times: Any) -> np.ndarray:
    return fit.model.horizons if times is None else np.array(checks.horizons("times", times))


def new_sample(fit: Developed, new: Any, outcome: str | None = None) -> Sample:
    given = fit.record.intake.outcome if outcome is None else Outcome.parse(outcome)
    return sample_for(fit.model.rule, given, as_table(new), _missing(fit))


def subgroup_columns(new: Any, names: Any) -> list[Column]:
    if getattr(names, "ndim", 0) and not isinstance(names, pd.Index):
        raise SurvscoreError(
            "subgroups takes the names of columns, such as 'sex', not their values."
        )
    names = [] if names is None else [str(name) for name in checks.each("subgroups", names)]
    return [
        checks.few_levels(read_column(find_column(as_table(new), name), name)) for name in names
    ]


def refit(fit: Developed, develop: Develop) -> simplifying.Refit:
    """The whole procedure again, at the same horizons."""
    options = replace(fit.record.options, horizons=fit.model.curves.horizons)
    return partial(_refit, develop, options, None if options.method else fit.model.rule)


def compare(
    fit: Developed,
    develop: Develop,
    training: Sample,
    new: Any,
    times: np.ndarray,
    cv: int,
    run: Run,
) -> Comparison:
    model, options = fit.model, fit.record.options
    samples = (
        {"training": training}
        if new is None
        else {"training": training, "new": new_sample(fit, new)}
    )
    bases = {name: validation.basis_of(model, sample) for name, sample in samples.items()}
    found = comparison.compare(model, options, samples, bases, times)
    ladder, notes = None, list[str]()
    try:
        if new is not None:
            needed = [
                name for name, values in training.values.items() if not np.isnan(values).any()
            ]
            complete = replay_sample(
                training.intake.outcome, training.variables, as_table(new), needed
            )
            ladder, notes = simplifying.on_new_data(model, training, complete, times, bases["new"])
        elif cv:
            plan = Plan.of(training, replace(options, cv=cv), len(training))
            ladder, notes = simplifying.cross_validated(refit(fit, develop), plan, times, run)
    except SurvscoreError as error:
        notes = [f"The cost of simplifying could not be measured. {error}"]
    of_new = samples["new"].intake.cautions if "new" in samples else ()
    return Comparison(fit, found, ladder, (*found.cautions, *notes, *of_new))


def _refit(develop: Develop, options: Options, rule: Rule | None, sample: Sample) -> Model:
    return develop(sample, options, rule)


def _missing(fit: Developed) -> str:
    return "raise" if fit.record.options.missing == "raise" else "drop"
