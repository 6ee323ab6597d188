"""The one way in which a cohort is read for a rule that exists already."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from survscore.caution import Caution, note
from survscore.errors import listed
from survscore.inputs.completion import completed
from survscore.inputs.options import Options
from survscore.inputs.outcome import Outcome
from survscore.inputs.reading import replay_sample
from survscore.inputs.sample import Sample
from survscore.inputs.study import Study
from survscore.inputs.variables import Variable


def read_cohort(
    variables: Sequence[Variable],
    needed: Sequence[str],
    outcome: Outcome,
    tables: Sequence[pd.DataFrame],
    options: Options,
    study: Study,
) -> Sample:
    """The rows with an outcome and all that is `needed`, weighed and completed as `options` say."""
    here = replace(study.possible_in(tables[0]), weights=options.weights, imputations=0)
    sample = replay_sample(outcome, variables, tables[0], needed, options.missing, here)
    cautions = (*sample.intake.cautions, *_other_design(study, here, tables[0]))
    sample = replace(sample, intake=replace(sample.intake, cautions=cautions))
    return completed(sample, tables, options.imputations, options.seed)


def _other_design(before: Study, here: Study, table: pd.DataFrame) -> Iterator[Caution]:
    if before.weights in table.columns and here.weights is None:
        yield Caution(
            f"The model was weighted by '{before.weights}', but these patients are not. If "
            f"they were sampled too, give weights='{before.weights}'."
        )
    if before.strata != here.strata:
        yield note(
            f"This cohort has no {listed(before.strata)}, so C compares patients across strata."
        )
