"""The functions that users call. `develop` is Algorithm 1 of the paper."""

from typing import Any, TypeVar

import numpy as np
import pandas as pd

from survscore.curves.family import fit_curves
from survscore.curves.overlay import Overlay
from survscore.errors import SurvscoreError
from survscore.fits.fit import Fit
from survscore.fits.score_fit import ScoreFit
from survscore.fits.scorecard import Scorecard
from survscore.fits.svm_fit import SvmFit
from survscore.inputs import checks
from survscore.inputs.columns import as_table
from survscore.inputs.formula import parse_formula
from survscore.inputs.options import ICSc, Options, Run, ScoreOptions, SvmOptions
from survscore.inputs.outcome import Outcome, read_vectors
from survscore.inputs.sample import Sample, learn_sample
from survscore.model.development import record_of
from survscore.model.frames import warn_of_unknown
from survscore.model.given import GivenRule
from survscore.model.labels import Labels
from survscore.model.model import Model, Rule, sample_for
from survscore.model.record import Developed, LabelledRule
from survscore.results.curves import OrderedSurvival
from survscore.score.fit import fit_card
from survscore.score.points_rule import PointsRule
from survscore.score.typed import with_sources
from survscore.storage import saved
from survscore.storage.files import PathLike
from survscore.storage.fingerprints import recognises
from survscore.svm.kernels import check_rows
from survscore.svm.rule import SvmRule, fit_index

Result = TypeVar("Result", bound=Fit)


def develop(sample: Sample, options: Options, rule: Rule | None, run: Run | None = None) -> Model:
    """Step 1 finds a rule, unless one is given. Steps 2 to 4 add groups and curves around it."""
    if isinstance(options.method, ScoreOptions):
        card, unrounded, search = fit_card(sample, options.method, options, run or Run())
        return Model.around(card, sample, options, search, unrounded)
    if isinstance(options.method, SvmOptions):
        index, search = fit_index(sample, options.method, options, run or Run())
        return Model.around(index, sample, options, search)
    assert rule is not None
    return Model.around(rule, sample, options)


def fit_ics(
    formula: str,
    data: Any,
    *,
    method: str | ICSc = "icsc",
    max_steps: int = 10,
    max_points: int | None = 5,
    max_variables: int | None = None,
    direction: str = "risk",
    grouping: Any = "micsc",
    max_groups: int = 6,
    min_group_events: int = 10,
    horizons: Any = None,
    order: str = "curves",
    missing: str = "drop",
    cv: int = 10,
    seed: int = 0,
    n_jobs: int = 1,
    progress: bool | None = None,
) -> ScoreFit:
    """Learn a point score with its thresholds, risk groups and survival curves.

    Parameters
    ----------
    formula : str
        As in R: `"Surv(time, status) ~ age + factor(stage)"`. The markers `cuts(x, [50, 65])`,
        `increasing(x)`, `decreasing(x)` and `keep(x)` constrain a variable, and nest.
    data : table
        It is never changed.
    method : {"icsc", "pairs"} or ICSc
        The paper's method, or the more accurate and faster one built on all pairs of patients.
    max_steps, max_points, max_variables : int
        The most steps (thresholds or contrasts), points in one step, and variables.
    direction : {"risk", "survival"}
        With "risk" each variable's best row has 0 points. With "survival" its first row has, and
        more points mean longer survival.
    grouping : {"micsc", "concordance"}, ICSc or list
        Eq. 5, the groups that lose least concordance, eq. 5 with these settings, or the totals at
        which a new group starts.
    max_groups, min_group_events : int
        Limits on groups that are learned; smaller ones are merged.
    horizons : float or list, optional
        Where survival is reported and calibration is judged. By default, two round times.
    order : {"curves", "jumps"}
        Keep the groups' curves in order, or, as eq. 10 is printed, each of their jumps.
    missing : {"drop", "raise", "category"}
        With "category", a missing predictor gets its own row, which counts as a step.
    cv, seed, n_jobs : int
        Folds, their seed, and processes. The result does not depend on `n_jobs`.
    progress : bool, optional
        By default a progress bar shows on a terminal or in a notebook.

    Returns
    -------
    ScoreFit

    Examples
    --------
    >>> from survscore import datasets
    >>> fit = fit_ics("Surv(time, event) ~ age + stage", datasets.simulate(), max_steps=2)
    >>> fit.points["condition"].tolist()
    ['< 60', '>= 60', 'I or II', 'III']
    """
    score = ScoreOptions.checked(method, max_steps, max_points, max_variables, direction)
    options = Options(
        score, grouping, max_groups, min_group_events, horizons, order, missing, cv, seed
    )
    run = Run.checked(n_jobs, progress)
    return _fitted(ScoreFit, _learn(formula, as_table(data), options), options, None, run)


def fit_svm(
    formula: str,
    data: Any,
    *,
    alpha: Any = None,
    rank_ratio: float | None = None,
    kernel: str = "linear",
    loss: str = "pairs",
    scale: bool = True,
    gamma: float | None = None,
    degree: int = 3,
    grouping: Any = "micsc",
    max_groups: int = 6,
    min_group_events: int = 10,
    horizons: Any = None,
    order: str = "curves",
    missing: str = "drop",
    cv: int = 10,
    seed: int = 0,
    n_jobs: int = 1,
    progress: bool | None = None,
) -> SvmFit:
    """Fit a survival support vector machine, and give it risk groups and survival curves.

    Parameters
    ----------
    alpha : float or list, optional
        The weight of the loss against the penalty. A list, by default powers of 4, is tuned.
    rank_ratio : float, optional
        1 for ranking alone and 0 for regression on log time. By default 1, and 0.5 for
        `loss="neighbours"`.
    kernel : {"linear", "rbf", "polynomial", "clinical", "precomputed"}
        With "precomputed", the predictors are the kernel's columns, one per row of `data`.
    loss : {"pairs", "neighbours"}
        The squared hinge over all comparable pairs, or eq. 1.
    scale : bool
        Standardise each column first. The clinical kernel has its own scaling.
    gamma, degree
        The kernels are `exp(-gamma |x - z|²)` and `(1 + gamma x'z)^degree`. By default `gamma` is
        1 / columns.
    formula, data, grouping, max_groups, min_group_events, horizons, order, missing, cv, seed
        As for `fit_ics`, like `n_jobs` and `progress`. The formula may have interactions.

    Returns
    -------
    SvmFit

    Examples
    --------
    >>> from survscore import datasets
    >>> fit = fit_svm("Surv(time, status) ~ karno + age", datasets.veteran(), alpha=0.01)
    >>> bool(fit.coef["karno"] < 0)
    True
    """
    svm = SvmOptions.checked(alpha, rank_ratio, kernel, loss, scale, gamma, degree)
    options = Options(
        svm, grouping, max_groups, min_group_events, horizons, order, missing, cv, seed
    )
    table, run = as_table(data), Run.checked(n_jobs, progress)
    check_rows(len(table), svm)
    return _fitted(SvmFit, _learn(formula, table, options), options, None, run)


def fit_groups(
    formula: str,
    data: Any,
    *,
    score: Scorecard | None = None,
    direction: str | None = None,
    grouping: Any = "micsc",
    max_groups: int = 6,
    min_group_events: int = 10,
    horizons: Any = None,
    order: str = "curves",
    missing: str = "drop",
    cv: int = 10,
    seed: int = 0,
) -> Any:
    """Risk groups and curves (steps 2 to 4) for an index that you already have.

    Parameters
    ----------
    formula : str
        `"Surv(time, status) ~ index"`, or with a `score` just `"Surv(time, status)"`.
    score : Scorecard, optional
        A published score, whose totals are then the index.
    direction : {"risk", "survival"}, optional
        What a higher index means. By default the data decide, and the result says which.
    data, grouping, max_groups, min_group_events, horizons, order, missing, cv, seed
        As for `fit_ics`.

    Returns
    -------
    Fit, or ScoreFit with a `score`

    Examples
    --------
    >>> from survscore import datasets
    >>> fit = fit_groups("Surv(time, status) ~ karno", datasets.veteran(), grouping=[50, 80])
    >>> fit.groups["min_index"].tolist()
    [80.0, 50.0, -inf]
    """
    checks.one_of("missing", missing, ["drop", "raise"])
    options = Options(
        None, grouping, max_groups, min_group_events, horizons, order, missing, cv, seed
    )
    if score is None:
        sample = _learn(formula, as_table(data), options)
        return _fitted(Fit, sample, options, GivenRule.of(sample, direction), Run())
    if not isinstance(score, Scorecard) or direction not in (None, score._card.direction):
        raise SurvscoreError("score must be a Scorecard, and takes its direction in from_frame().")
    card = with_sources(score._card, as_table(data))
    sample = sample_for(card, Outcome.parse(formula), as_table(data), missing)
    return _fitted(ScoreFit, sample, options, card, Run(), score._labels)


def ordered_survival(
    time: Any,
    event: Any,
    group: Any,
    *,
    order: str = "curves",
    horizons: Any = None,
    solver: str = "direct",
    cv: int = 10,
    seed: int = 0,
) -> OrderedSurvival:
    """Survival curves that never cross (steps 3 and 4) for groups that you already have.

    Parameters
    ----------
    time, event : array-like
    group : array-like
        Numbers or an ordered Categorical; higher is riskier.
    solver : {"direct", "cvxpy"}
        Isotonic regression and least squares, or eq. 10 and 13 as convex programs.
    order, horizons, cv, seed
        As for `fit_ics`.

    Returns
    -------
    OrderedSurvival

    Examples
    --------
    >>> curves = ordered_survival([1, 4, 2, 4], [1, 0, 1, 0], [1, 1, 2, 2])
    >>> curves.survival([1], kind="step").to_numpy().tolist()
    [[0.75, 0.75]]
    """
    options = Options(None, (), 1, 0, horizons, order, "drop", cv, seed)
    follow_up, (column,) = read_vectors(time, event, group=group)
    column = checks.ordered_groups(column)
    rows = np.lexsort((column.values, follow_up.censored, follow_up.time))
    follow_up, group = follow_up.take(rows).renumbered(), column.values[rows].astype(np.intp)
    solver = checks.one_of("solver", solver, ["direct", "cvxpy"])
    curves = fit_curves(follow_up, group, options, solver)
    return OrderedSurvival(curves, Overlay.of_curves(curves, follow_up, group), column.levels)


def load(path: PathLike, *, data: Any = None) -> Any:
    """Read what `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    data : table, optional
        The table that the model was fitted on, which `compare_cox` and `bootstrap` need.

    Returns
    -------
    ScoreFit, SvmFit, Fit or Scorecard

    Examples
    --------
    >>> import tempfile
    >>> from survscore import datasets
    >>> fit = fit_groups("Surv(time, status) ~ karno", datasets.veteran())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     load(fit.save(f"{folder}/karno.json")).n
    137
    """
    content = saved.load(path)
    if isinstance(content, LabelledRule):
        return Scorecard(content.card, content.labels)
    kind = {PointsRule: ScoreFit, SvmRule: SvmFit}.get(type(content.model.rule), Fit)
    return kind(content, None if data is None else _training_rows(content, as_table(data)), develop)


def _learn(formula: str, table: pd.DataFrame, options: Options) -> Sample:
    method = options.method
    screen = method is not None and getattr(method, "kernel", None) != "precomputed"
    return learn_sample(
        parse_formula(formula, table), table, options.missing, unused=None if screen else {}
    )


def _fitted(
    kind: type[Result],
    sample: Sample,
    options: Options,
    rule: Rule | None,
    run: Run,
    labels: Labels | None = None,
) -> Result:
    model = develop(sample, options, rule, run)
    warn_of_unknown(model.horizons, model.horizons[:, None] > model.risk.last_time)
    record = record_of(model, sample, options, "fitted" if rule is None else "given")
    return kind(Developed(model, record, labels or Labels()), sample, develop)


def _training_rows(fit: Developed, table: pd.DataFrame) -> Sample:
    record = fit.record
    if record.origin == "fitted":
        # The file says what was left out, whatever this release would think of those columns.
        formula = parse_formula(record.intake.formula, table)
        sample = learn_sample(formula, table, record.options.missing, unused=record.intake.left_out)
    else:
        sample = sample_for(fit.model.rule, record.intake.outcome, table)
    if not recognises(record.fingerprint, sample):
        raise SurvscoreError(
            f"This is not the table that the model was fitted on, which had {record.cohort.n:,} "
            f"usable rows; this one has {len(sample):,}, and they differ. To use other patients, "
            f"call validate() or recalibrate()."
        )
    return sample
