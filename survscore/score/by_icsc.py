"""ICSc, eq. 3 and 4: the mean of many solutions, or the one at the settings that the user names."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from survscore.hinge.path import late_quantiles, paths_of
from survscore.hinge.program import Setting, Solution
from survscore.inputs.options import ICSc, Run, ScoreOptions
from survscore.inputs.sample import Sample
from survscore.score.constraints import with_missing
from survscore.score.icsc_problem import Problem, Trial
from survscore.score.rounding import Rounding
from survscore.score.size import best_setting, choose_size, sizes_of
from survscore.tuning.plan import Plan
from survscore.tuning.search import Search

Pose = Callable[[Sample], Problem]

#: A default path of mu rises by this ratio, over this many solutions.
_TUNED_RATIO, _TUNED_LENGTH = 1.5, 13
_AVERAGED_RATIO, _AVERAGED_LENGTH = 2.0, 8
_LONGEST_DELAY = 30  # settings before the first step enters
#: The mean also takes the quantiles at these shares of the event rate, which see early events.
_EARLY = (0.2, 0.6)
_SPARSEST = 0.25  # it leaves out solutions with under this share of their path's most steps
_LEAST_BUDGET = 10  # a short score is cut from the same mean as one of the usual length


def fit_icsc(
    sample: Sample, icsc: ICSc, options: ScoreOptions, plan: Plan, run: Run
) -> tuple[Rounding, Search]:
    pose = partial(Problem, icsc=icsc, options=options, missing=with_missing(sample), n=sample.n)
    fit = _averaged if _leaves_all_open(icsc) else _tuned
    rounding, search = fit(sample, icsc, pose, plan, run)
    settings = {**search.settings, "time_scale": icsc.time_scale, "solver": icsc.solver}
    return rounding, replace(search, settings=settings)


def _leaves_all_open(icsc: ICSc) -> bool:
    """Whether no program is named, no list is to be tuned, and a solution may be cut down."""
    lists = (icsc.gamma, icsc.a, icsc.epsilon, icsc.reweightings)
    tuned = any(isinstance(values, tuple) and len(values) > 1 for values in lists)
    return icsc.mu is None and icsc.quantile is None and icsc.overshoot > 1 and not tuned


def _averaged(
    sample: Sample, icsc: ICSc, pose: Pose, plan: Plan, run: Run
) -> tuple[Rounding, Search]:
    """Each solution is a noisy view of one index, and their mean is steadier than the best."""
    pilot = pose(plan.sample)
    options, outcome = pilot.options, pilot.program.outcome
    early = [max(round(share * outcome.event_rate, 3), 0.001) for share in _EARLY]
    quantiles = [*early, *late_quantiles(outcome)]
    most_steps = icsc.overshoot * max(options.max_steps, _LEAST_BUDGET)
    paths = []
    for path in _paths(pilot, replace(icsc, quantile=quantiles), _AVERAGED_RATIO, _AVERAGED_LENGTH):
        trials = pilot.follow(path, _AVERAGED_LENGTH, most_steps)
        paths.append([t for t in trials if t.size >= _SPARSEST * max(t.size for t in trials)])
    settings, sizes = [[t.setting for t in path] for path in paths], sizes_of(sample, options)

    problem, solved = pilot, [[trial.solution for trial in path] for path in paths]
    if plan.sample is not sample:
        problem = pose(sample)
        solved = [problem.solve(path) for path in settings]
    rungs = _cut_from_mean(problem, solved, sizes)
    ladder = partial(_ladder, pose, settings, sizes)
    scores, chosen = choose_size(rungs, ladder, sample, options, plan, run)

    # The middle solution of the middle path stands for them all.
    k = len(paths) // 2
    middle, solution = settings[k][len(paths[k]) // 2], solved[k][len(paths[k]) // 2]
    columns = {name: np.full(len(sizes), value) for name, value in middle._asdict().items()}
    described = {"solutions": sum(map(len, paths)), **middle._asdict()}
    tuning = plan.tuning({**columns, "steps": sizes}, scores, chosen)
    return rungs[chosen], Search(described, tuning, solution.objective, by_size=True)


def _ladder(
    pose: Pose, settings: list[list[Setting]], sizes: np.ndarray, sample: Sample
) -> list[Rounding]:
    problem = pose(sample)
    return _cut_from_mean(problem, [problem.solve(path) for path in settings], sizes)


def _cut_from_mean(
    problem: Problem, solved: list[list[Solution]], sizes: np.ndarray
) -> list[Rounding]:
    """Each path's mean is scaled to unit variance, so that every quantile has an equal say."""
    risk = np.zeros(problem.program.x.first_cell[-1])
    for path in solved:
        mean = np.mean([problem.risk(solution) for solution in path], axis=0)
        spread = problem.program.x.per_patient(mean).std()
        risk += mean / spread if spread > 1e-9 else 0
    candidates, _ = problem.candidates(risk)
    choices = candidates.path(int(sizes[-1]))
    return [Rounding(candidates, choices[size]) for size in sizes]


def _tuned(sample: Sample, icsc: ICSc, pose: Pose, plan: Plan, run: Run) -> tuple[Rounding, Search]:
    """One program, chosen by the cross-validated C of the rounded score."""
    pilot = pose(plan.sample)
    max_steps, paths = pilot.options.max_steps, list[list[Trial]]()
    for path in _paths(pilot, icsc, _TUNED_RATIO, _TUNED_LENGTH):
        if icsc.mu:
            paths.append([pilot.trial(setting) for setting in path])
        else:
            paths.append(pilot.follow(path, _TUNED_LENGTH, icsc.overshoot * max_steps))
    tried = [trial for path in paths for trial in path]
    settings = [[trial.setting for trial in path] for path in paths]
    scores = plan.scores(partial(_held_out_totals, pose, settings), run)
    sizes = np.array([min(trial.size, max_steps) for trial in tried])
    chosen = best_setting(scores, sizes, plan)
    setting, solution, _ = tried[chosen]
    problem = pilot
    if plan.sample is not sample:
        problem = pose(sample)
        (solution,) = problem.solve([setting])
    columns = {
        name: np.array([getattr(t.setting, name) for t in tried]) for name in Setting._fields
    }
    tuning = plan.tuning({**columns, "steps": sizes}, scores, chosen)
    return problem.rounding(solution), Search(setting._asdict(), tuning, solution.objective)


def _paths(problem: Problem, icsc: ICSc, ratio: float, length: int) -> Iterator[list[Setting]]:
    return paths_of(icsc, problem.program, ratio, length + _LONGEST_DELAY, problem.growth)


def _held_out_totals(
    pose: Pose, paths: list[list[Setting]], train: Sample, test: Sample
) -> Iterator[np.ndarray]:
    problem = pose(train)
    for path in paths:
        for solution in problem.solve(path):
            yield problem.rounding(solution).totals(test, problem.options.max_points)
