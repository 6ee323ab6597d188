"""mICSc, eq. 5: the hinge program with the index as its one variable and monotone steps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from survscore.groups.levels import Levels
from survscore.hinge.path import (
    SOLVERS,
    paths_of,
    solve_path,
)
from survscore.hinge.program import Program, Setting, on_scale
from survscore.inputs.options import ICSc, Options, Run
from survscore.inputs.sample import Sample
from survscore.intervals.matrix import IntervalMatrix, staircase
from survscore.tuning.plan import Plan
from survscore.tuning.search import Search

#: C only rises with more groups, so the fewest that come this close to the best are taken.
CLOSE = 0.004
_DEFAULT = ICSc(a=5.0, epsilon=0.0005, reweightings=5)
_RATIO, _LENGTH = 1.3, 30  # of the default path of mu


class _Problem:
    """Eq. 5 on one sample, standing for a whole sample of `n` rows."""

    def __init__(self, sample: Sample, size: int, options: Options, n: int) -> None:
        given = options.grouping if isinstance(options.grouping, ICSc) else None
        self.icsc, self.options, self.growth = given or _DEFAULT, options, n / len(sample)
        level = sample.values["level"]
        self.levels = Levels.of(level, size, sample.follow_up)
        # The program models survival, so its steps run from the riskiest level to the safest.
        x = IntervalMatrix.of((size - 1 - level)[:, None].astype(np.int32), [staircase(size)])
        outcome = on_scale(sample.follow_up, self.icsc.time_scale)
        self.program = Program(x, outcome, np.ones(size - 1))
        self.solver = SOLVERS[given.solver if given else "chain"](self.program)

    def solve(self, setting: Setting) -> tuple[list[int], float]:
        """The grouping before any merge, and the objective."""
        size = self.levels.size
        (solution,) = solve_path(self.solver, [setting], np.ones(size - 1), self.growth)
        return (size - 1 - np.flatnonzero(solution.steps))[::-1].tolist(), solution.objective

    def merged(self, starts: list[int], max_groups: int) -> list[int]:
        least = self.options.min_group_events / self.growth
        return self.levels.merged(starts, max_groups, least)[0]


def fit_micsc(
    level: np.ndarray, size: int, sample: Sample, options: Options
) -> tuple[list[int], Search]:
    """A grouping of the `size` levels, before small groups are merged."""
    sample = replace(sample, values={"level": level})
    plan = Plan.of(sample, options)
    pose = partial(_Problem, size=size, options=options, n=len(sample))
    pilot = pose(plan.sample)
    tried = _distinct_groupings(pilot)
    settings, n_groups = [t[0] for t in tried], np.array([t[1] for t in tried])
    scores = plan.scores(partial(_held_out_groups, pose, settings), Run())
    mean = scores.mean(axis=1)
    # With few events the folds are noisy, so the whole sample must not speak against the choice.
    loss = np.array([t[2] for t in tried])
    coarse = loss > loss.min() + 2 * CLOSE
    chosen = int(np.lexsort((-mean, n_groups, coarse, mean < mean.max() - CLOSE))[0])
    columns = dict(zip(Setting._fields, np.array(settings).T, strict=True))
    tuning = plan.tuning({**columns, "groups": n_groups}, scores, chosen)
    # The pilot's thresholds stand, so that the number of groups is the one that was chosen.
    starts, objective = pilot.solve(settings[chosen])
    return starts, Search(settings[chosen]._asdict(), tuning, objective, plan.cautions)


def _distinct_groupings(problem: _Problem) -> list[tuple[Setting, int, float]]:
    """For each different grouping along the paths, a setting, its size, and its loss of C."""
    icsc, most = problem.icsc, problem.options.max_groups
    tried = []
    for path in paths_of(icsc, problem.program, _RATIO, _LENGTH, problem.growth):
        found: dict[tuple[int, ...], list[Setting]] = {}
        for setting in path:
            starts = problem.merged(problem.solve(setting)[0], problem.levels.size)
            found.setdefault(tuple(starts), []).append(setting)
            if len(starts) >= most and not icsc.mu:
                break
        for key, same in found.items():
            starts = problem.merged(list(key), most)
            tried.append((same[len(same) // 2], len(starts) + 1, problem.levels.cost(starts)))
    return tried


def _held_out_groups(
    pose: partial[_Problem], settings: list[Setting], train: Sample, test: Sample
) -> Iterator[np.ndarray]:
    problem = pose(train)
    for setting in settings:
        starts = problem.merged(problem.solve(setting)[0], problem.options.max_groups)
        yield np.searchsorted(starts, test.values["level"], "right")
