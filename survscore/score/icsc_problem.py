"""Eq. 3 on the interval coding of one sample, and its solutions as steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from survscore.hinge.path import SOLVERS, default_quantiles, solve_path
from survscore.hinge.program import Program, Setting, Solution, on_scale
from survscore.inputs.options import ICSc, ScoreOptions
from survscore.inputs.sample import Sample
from survscore.score.coding import Coding
from survscore.score.rounding import Rounding
from survscore.score.selection import Candidates, Choice

PARTS = 10
_TRACE = 1e-10  # enough to give a step a direction, and too little to count as an effect


class Trial(NamedTuple):
    setting: Setting
    solution: Solution
    size: int


class Problem:
    """Eq. 3 on one sample, standing for a whole sample of `n` patients."""

    def __init__(
        self, sample: Sample, icsc: ICSc, options: ScoreOptions, missing: list[str], n: int
    ) -> None:
        self.sample, self.options, self.growth = sample, options, n / sample.n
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

    def follow(self, path: Sequence[Setting], length: int, most_steps: float) -> list[Trial]:
        """Along rising mu, until there are `length` solutions or one has over `most_steps` steps.

        The ranking term and harsh reweighting delay the first step, so one setting from before it
        is kept, however many there are.
        """
        trials: list[Trial] = []
        for setting in path:
            trial = self.trial(setting)
            if len(trials) == 1 and not (trial.solution.steps * self.penalised).any():
                continue
            if trials and trial.size > most_steps:
                break
            trials.append(trial)
            if len(trials) == length:
                break
        return trials

    def trial(self, setting: Setting) -> Trial:
        (solution,) = self.solve([setting])
        return Trial(setting, solution, len(self._own_steps(self.risk(solution))[1].steps))

    def risk(self, solution: Solution) -> np.ndarray:
        """The solution's value in each cell, on the scale of risk."""
        return -(self.program.x.basis @ solution.steps)

    def candidates(self, risk: np.ndarray) -> tuple[Candidates, list[int]]:
        """The steps towards `risk`, and the variables in keep() that have no effect in it.

        Even unpenalised, their step stayed at 0. A trace of the crude trend gives it a direction.
        """
        x, parts = self.program.x, self.coding.split(risk.copy())
        idle = [v for v in self.kept if np.ptp(parts[v][:-1]) == 0]
        if idle:
            crude = -self.sample.follow_up.pairs.hinge(np.zeros(len(self.sample))).gradient
            patients = np.maximum(x.per_cell(np.ones(len(crude))), 1)
            pull = self.coding.split(x.per_cell(crude) / patients)
            for v in idle:
                parts[v][:-1] += _TRACE * pull[v][:-1] / max(np.abs(pull[v]).max(), 1e-9)
        return Candidates(self.coding, np.concatenate(parts), self.options.max_variables), idle

    def _own_steps(self, risk: np.ndarray) -> tuple[Candidates, Choice]:
        """The steps that `risk` has, with one for each variable in keep()."""
        candidates, idle = self.candidates(risk)
        if not idle:
            return candidates, candidates.own_steps()
        real = [s for s in candidates.own_steps().steps if candidates.x.variable[s] not in idle]
        forced = [s for s in candidates.required().steps if candidates.x.variable[s] in idle]
        return candidates, candidates.fit(real + forced)

    def rounding(self, solution: Solution) -> Rounding:
        """A solution that breaks the limits is cut down to its closest allowed steps."""
        candidates, choice = self._own_steps(self.risk(solution))
        if not candidates.allows(choice, self.options.max_steps):
            choice = candidates.path(self.options.max_steps)[-1]
        return Rounding(candidates, choice)
