"""ICSc, eq. 3 and 4: the hinge program on the interval coding, tuned within the step budget."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from survscore.hinge.path import (
    SOLVERS,
    default_quantiles,
    paths_of,
    solve_path,
)
from survscore.hinge.program import Program, Setting, Solution, on_scale
from survscore.inputs.options import ICSc, Run, ScoreOptions
from survscore.inputs.sample import Sample
from survscore.score.coding import Coding
from survscore.score.constraints import with_missing
from survscore.score.rounding import Rounding
from survscore.score.selection import Candidates, Choice
from survscore.tuning.plan import Plan
from survscore.tuning.search import Search
from survscore.tuning.size import best_size

PARTS = 10
_RATIO, _LENGTH, _LONGEST_DELAY = 1.5, 13, 30  # of the default path of mu


class _Problem:
    """Eq. 3 on one sample, standing for a whole sample of `n` rows."""

    def __init__(
        self, sample: Sample, icsc: ICSc, options: ScoreOptions, missing: list[str], n: int
    ) -> None:
        self.sample, self.options, self.growth = sample, options, n / len(sample)
        self.coding = Coding.learn(sample, PARTS, missing)
        x = self.coding.matrix()
        outcome = on_scale(sample.follow_up, icsc.time_scale)
        self.program = Program(x, outcome, -self.coding.trends(x))
        self.solver = SOLVERS[icsc.solver if x.n_steps else "highs"](self.program)
        # keep() lifts the penalty from the variable's most promising step.
        self.penalised = np.ones(x.n_steps)
        self.kept = [v for v, bins in enumerate(self.coding.bins) if bins.variable.keep]
        for v in self.kept:
            steps = np.arange(
                x.first_step[v], x.first_step[v + 1] - self.coding.bins[v].has_missing
            )
            if len(steps):
                gain = self.program.entry_gain(default_quantiles(outcome)[0])
                self.penalised[steps[gain[steps].argmax()]] = 0

    def solve(self, path: Sequence[Setting]) -> list[Solution]:
        return solve_path(self.solver, path, self.penalised, self.growth)

    def steps_of(self, solution: Solution) -> tuple[Candidates, Choice]:
        """The solution as steps on the scale of risk, with one for each variable in keep()."""
        x = self.program.x
        risk = -(x.basis @ solution.steps)
        candidates = Candidates(self.coding, risk, self.options.max_variables)
        choice = candidates.own_steps()
        parts = self.coding.split(risk)
        idle = [v for v in self.kept if np.ptp(parts[v][:-1]) == 0]
        if not idle:
            return candidates, choice
        # Even unpenalised, its step stayed at 0. A trace of the crude trend gives it a direction.
        crude = -self.sample.follow_up.pairs.hinge(np.zeros(len(self.sample))).gradient
        pull = self.coding.split(x.per_cell(crude) / np.maximum(x.per_cell(np.ones(len(crude))), 1))
        for v in idle:
            parts[v][:-1] += 1e-10 * pull[v][:-1] / max(np.abs(pull[v]).max(), 1e-9)
        candidates = Candidates(self.coding, np.concatenate(parts), self.options.max_variables)
        real = [s for s in candidates.own_steps().steps if candidates.x.variable[s] not in idle]
        forced = [s for s in candidates.required().steps if candidates.x.variable[s] in idle]
        return candidates, candidates.fit(real + forced)

    def rounding(self, solution: Solution) -> Rounding:
        """A solution that breaks the limits is cut down to its closest allowed steps."""
        candidates, choice = self.steps_of(solution)
        if not candidates.allows(choice, self.options.max_steps):
            choice = candidates.path(self.options.max_steps)[-1]
        return Rounding(candidates, choice)


def fit_icsc(
    sample: Sample, icsc: ICSc, options: ScoreOptions, plan: Plan, run: Run
) -> tuple[Rounding, Search]:
    """Settings are tuned by the cross-validated C of the rounded score."""
    pose = partial(
        _Problem, icsc=icsc, options=options, missing=with_missing(sample), n=len(sample)
    )
    pilot = pose(plan.sample)
    paths = _paths(pilot, icsc)
    tried = [trial for path in paths for trial in path]
    settings = [[setting for setting, _, _ in path] for path in paths]
    scores = plan.scores(partial(_held_out_totals, pose, settings), run)
    sizes = np.array([min(size, options.max_steps) for _, _, size in tried])
    chosen = best_size(scores, sizes, plan.n_events)
    setting, solution, _ = tried[chosen]
    problem = pilot
    if plan.sample is not sample:
        problem = pose(sample)
        (solution,) = problem.solve([setting])
    columns = {name: np.array([getattr(t[0], name) for t in tried]) for name in Setting._fields}
    tuning = plan.tuning({**columns, "steps": sizes}, scores, chosen)
    described = {**setting._asdict(), "time_scale": icsc.time_scale, "solver": icsc.solver}
    return problem.rounding(solution), Search(described, tuning, solution.objective)


def _paths(problem: _Problem, icsc: ICSc) -> list[list[tuple[Setting, Solution, int]]]:
    """The settings worth cross-validating, each with its solution and its number of steps.

    The ranking term and harsh reweighting delay the first step, so a default path keeps one
    setting from before it, however many there are, and takes its length from there.
    """
    paths = []
    for path in paths_of(icsc, problem.program, _RATIO, _LENGTH + _LONGEST_DELAY, problem.growth):
        trials: list[tuple[Setting, Solution, int]] = []
        for setting in path:
            (solution,) = problem.solve([setting])
            size = len(problem.steps_of(solution)[1].steps)
            if trials and not icsc.mu:
                if len(trials) == 1 and not (solution.steps * problem.penalised).any():
                    continue
                if size > icsc.overshoot * problem.options.max_steps:
                    break
            trials.append((setting, solution, size))
            if len(trials) == _LENGTH and not icsc.mu:
                break
        paths.append(trials)
    return paths


def _held_out_totals(
    pose: partial[_Problem], paths: list[list[Setting]], train: Sample, test: Sample
) -> Iterator[np.ndarray]:
    problem = pose(train)
    cells = problem.coding.cells_of(test.values)
    for path in paths:
        for solution in problem.solve(path):
            yield problem.rounding(solution).points(problem.options.max_points)[cells].sum(axis=1)
