"""A published score, typed in."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from survscore.curves.family import default_horizons
from survscore.inputs import checks
from survscore.inputs.columns import as_table
from survscore.inputs.outcome import Outcome
from survscore.model import frames
from survscore.model.labels import Labels
from survscore.model.model import sample_for
from survscore.model.record import LabelledRule
from survscore.report.blocks import Block, Heading, cautions
from survscore.report.tables import score as score_tables
from survscore.report.tables import validation as validation_tables
from survscore.results.printable import Axes, Printable
from survscore.score.points_rule import PointsRule
from survscore.score.typed import card_from_frame
from survscore.storage import saved
from survscore.storage.files import PathLike
from survscore.studies import validation


@dataclass(frozen=True, eq=False, repr=False)
class CardValidation(Printable):
    """What `Scorecard.validate()` returns: `metrics` of discrimination, and `cautions`."""

    metrics: pd.DataFrame
    cautions: tuple[str, ...]
    _tables: tuple[Block, ...]

    def _blocks(self) -> list[Block]:
        return [Heading("Validation (external)"), *self._tables, *cautions(self.cautions)]


@dataclass(frozen=True, repr=False)
class Scorecard(Printable):
    """A point score without a cohort. `fit_groups(..., score=card)` gives it groups and curves."""

    _card: PointsRule
    _labels: Labels

    @classmethod
    def from_frame(cls, table: Any, *, direction: str = "risk", counts: Any = ()) -> "Scorecard":
        """Take a typed-in table, and refuse it if its rows leave gaps or overlap.

        Parameters
        ----------
        table : DataFrame or dict
            `variable` and `points`, with `lower` and `upper` (`lower <= x < upper`; blank or
            infinite for an open end) or `levels` (one or a tuple). Include the rows worth 0.
        direction : {"risk", "survival"}
            What more points mean.
        counts : list of str
            Variables that are counts, whose rows then read "2-3".

        Examples
        --------
        >>> rows = {"variable": ["age", "age"], "lower": [None, 65], "upper": [65, None]}
        >>> card = Scorecard.from_frame({**rows, "points": [0, 2]})
        >>> card.predict({"age": [64, 65]})["points"].tolist()
        [0, 2]
        """
        direction = checks.one_of("direction", direction, ["risk", "survival"])
        counted = [counts] if isinstance(counts, str) else list(() if counts is None else counts)
        return cls(card_from_frame(as_table(table), direction, counted), Labels())

    @property
    def points(self) -> pd.DataFrame:
        """The checked table: `variable, condition, lower, upper, levels, points`."""
        return frames.points_frame(self._card, None, self._labels)

    def predict(self, new: Any) -> pd.DataFrame:
        """Each row's `points`, under `new`'s index."""
        table = as_table(new)
        return pd.DataFrame(
            {"points": frames.index_column(self._card, table)[1]}, table.index.copy()
        )

    def validate(self, new: Any, times: Any = None, *, outcome: str) -> CardValidation:
        """How well the totals order a cohort, for an `outcome` such as "Surv(time, status)".

        Points alone predict no survival, so there is no calibration to judge.
        """
        sample = sample_for(self._card, Outcome.parse(outcome), as_table(new))
        if times is None:
            times = default_horizons(sample.follow_up, np.inf)
        metrics, cohort, notes = validation.of_card(
            self._card, sample, np.array(checks.horizons("times", times))
        )
        tables = (
            validation_tables.cohorts(self._labels, self._card.variables, {"Validation": cohort}),
            validation_tables.measures(self._labels, {"Score": metrics}, "external"),
        )
        return CardValidation(metrics, notes, tables)

    def with_labels(
        self,
        variables: Any = None,
        *,
        units: Any = None,
        levels: Any = None,
        time: str | None = None,
    ) -> "Scorecard":
        """A copy that uses these words, as `Fit.with_labels` describes."""
        return replace(
            self, _labels=self._labels.updated(self._card.variables, variables, units, levels, time)
        )

    def plot_points(self, *, ax: "Axes | None" = None) -> Axes:
        """The score as a chart of points."""
        from survscore.report.plots.score import plot_points

        return plot_points(self._card, self._labels, ax)

    def save(self, path: PathLike) -> Path:
        """Write JSON that `load` reads."""
        return saved.save(LabelledRule(self._card, self._labels), path)

    def _blocks(self) -> list[Block]:
        return [score_tables.points(self._card, None, self._labels)]
