"""Step 1 for a point score, by either method."""

from collections.abc import Callable
from dataclasses import replace

from survscore.errors import SurvscoreError, listed
from survscore.inputs.options import ICSc, Options, PairsMethod, Run, ScoreOptions
from survscore.inputs.sample import Sample
from survscore.score.by_icsc import fit_icsc
from survscore.score.by_pairs import fit_pairs
from survscore.score.constraints import check_feasible, forced_cautions
from survscore.score.points_rule import PointsRule
from survscore.score.rounding import Rounding
from survscore.tuning.plan import Plan
from survscore.tuning.search import Search, chance_caution

#: Each takes the sample, its own settings, the score's limits, the folds and how to run.
_METHODS: dict[type, Callable[..., tuple[Rounding, Search]]] = {
    ICSc: fit_icsc,
    PairsMethod: fit_pairs,
}


def fit_card(
    sample: Sample, score: ScoreOptions, options: Options, run: Run
) -> tuple[PointsRule, PointsRule, Search]:
    """The integer card, the same steps before rounding (as risk), and the search behind them."""
    for term in sample.intake.terms:
        if len(term) > 1:
            written = {variable.name: variable.expression for variable in sample.variables}
            raise SurvscoreError(
                f"A point score adds up single variables, so it cannot hold the interaction of "
                f"{listed(term)}. Write the combination that you have in mind as one condition, "
                f"such as I({written[term[0]]} >= 4 & {written[term[1]]} == 1), or use fit_svm."
            )
    check_feasible(sample, score)
    plan = Plan.of(sample, options)
    rounding, search = _METHODS[type(score.method)](sample, score.method, score, plan, run)
    card = rounding.coding.card(rounding.points(score.max_points), sample.variables)
    unrounded = rounding.coding.card(rounding.unrounded(), sample.variables)
    cautions = (*plan.cautions, *chance_caution(search.tuning), *forced_cautions(card, unrounded))
    return card.oriented(score.direction), unrounded, replace(search, cautions=cautions)
