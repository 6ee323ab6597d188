"""Design matrices for Cox and the SVMs: learned once through formulaic, then replayed."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from survscore.errors import SurvscoreError
from survscore.inputs import limits
from survscore.inputs.variables import Values, Variable


@dataclass(frozen=True)
class Part:
    """A variable's value, whether it has one `level`, or whether it is `missing`."""

    variable: str
    level: int | None = None
    missing: bool = False


@dataclass(frozen=True)
class Design:
    """Each column is a product of parts. `fill` stands in for a variable's missing values."""

    variables: tuple[Variable, ...]
    columns: tuple[tuple[Part, ...], ...]
    fill: dict[str, float]

    @classmethod
    def learn(
        cls, variables: Sequence[Variable], terms: Sequence[tuple[str, ...]], values: Values
    ) -> "Design":
        """Treatment contrasts against each category's first level, as in R."""
        import formulaic

        sizes = {v.name: len(v.domain.levels) for v in variables}
        if sum(np.prod([sizes[name] or 1.0 for name in term]) for term in terms) > limits.TERMS:
            raise SurvscoreError(f"The model has over {limits.TERMS:,} columns, the limit.")
        names = list(sizes)
        frame = pd.DataFrame(
            {
                f"f{k}": pd.Categorical([0], range(n)) if n else [0.0]
                for k, n in enumerate(sizes.values())
            }
        )
        algebra = ["1", *(":".join(f"f{names.index(name)}" for name in term) for term in terms)]
        matrix = formulaic.Formula(algebra).get_model_matrix(frame, output="numpy")
        aliases = dict(zip(frame.columns, names, strict=True))
        columns: list[tuple[Part, ...]] = []
        for entry in (matrix.model_spec.structure or [])[1:]:
            for scoped in entry.scoped_terms:
                choices = []
                for factor in scoped.factors:
                    name = aliases[factor.factor.expr]
                    levels = range(1 if factor.reduced else 0, sizes[name])
                    choices.append([Part(name, k) for k in levels] if sizes[name] else [Part(name)])
                # As in R, the first factor's levels change fastest.
                columns += [parts[::-1] for parts in itertools.product(*choices[::-1])]
        return cls._with_missing(variables, columns, values)

    @classmethod
    def plain(cls, variables: Sequence[Variable], values: Values) -> "Design":
        """One column per variable, with a category as its level's position."""
        return cls._with_missing(variables, [(Part(v.name),) for v in variables], values)

    @classmethod
    def _with_missing(
        cls, variables: Sequence[Variable], columns: list[tuple[Part, ...]], values: Values
    ) -> "Design":
        fill = {}
        for variable in variables:
            absent = np.isnan(values[variable.name])
            if absent.any():
                seen = values[variable.name][~absent]
                fill[variable.name] = (
                    float(seen.mean()) if variable.is_number and len(seen) else 0.0
                )
                columns.append((Part(variable.name, missing=True),))
        return cls(tuple(variables), tuple(columns), fill)

    @property
    def needed(self) -> list[str]:
        return [variable.name for variable in self.variables if variable.name not in self.fill]

    @property
    def names(self) -> list[str]:
        levels = {variable.name: variable.domain.levels for variable in self.variables}

        def name(part: Part) -> str:
            if part.missing:
                return f"{part.variable}[missing]"
            level = "" if part.level is None else f"[{levels[part.variable][part.level]}]"
            return part.variable + level

        return [":".join(map(name, column)) for column in self.columns]

    def matrix(self, values: Values, n: int) -> np.ndarray:
        """(n, columns), with NaN where a value is missing and has no stand-in."""
        x = np.ones((len(self.columns), n))
        for row, parts in zip(x, self.columns, strict=True):
            for part in parts:
                column = values[part.variable]
                if part.missing:
                    row *= np.isnan(column)
                    continue
                if part.variable in self.fill:
                    column = np.nan_to_num(column, nan=self.fill[part.variable])
                row *= column if part.level is None else (column == part.level) + 0 * column
        return np.ascontiguousarray(x.T)
