"""A published score, typed in."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from survscore.curves.family import default_horizons
from survscore.inputs import checks
from survscore.inputs.columns import as_table, as_tables
from survscore.inputs.options import Options
from survscore.inputs.outcome import Outcome
from survscore.inputs.study import Study
from survscore.model import frames
from survscore.model.cohorts import read_cohort
from survscore.model.labels import Labels
from survscore.model.record import LabelledRule
from survscore.report.blocks import Block
from survscore.report.scale import Scale
from survscore.report.tables import score as score_tables
from survscore.results.printable import Axes, Printable
from survscore.results.validation import CardValidation
from survscore.score.points_rule import PointsRule
from survscore.score.typed import card_from_frame, with_sources
from survscore.storage import saved
from survscore.storage.files import PathLike
from survscore.studies import validation


@dataclass(frozen=True, repr=False)
class Scorecard(Printable):
    """A point score without a cohort. `fit_groups(..., score=card)` gives it groups and curves.

    Tables: "points".
    """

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

        Returns
        -------
        Scorecard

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
        """Add up each patient's points.

        Parameters
        ----------
        new : table

        Returns
        -------
        DataFrame
            `points`, under `new`'s index.
        """
        table = as_table(new)
        return pd.DataFrame(
            {"points": frames.index_column(self._card, table)[1]}, table.index.copy()
        )

    def validate(
        self,
        new: Any,
        times: Any = None,
        *,
        outcome: str,
        weights: str | None = None,
        missing: str = "drop",
        imputations: int = 20,
    ) -> CardValidation:
        """How well the totals order a cohort. Points alone have no calibration to judge.

        Parameters
        ----------
        new : table
        times : float or list, optional
            By default, two round times.
        outcome : str
            Such as "Surv(time, status)".
        weights, missing, imputations
            As for `Fit.validate`.

        Returns
        -------
        CardValidation
        """
        checks.one_of("missing", missing, ["drop", "raise", "impute"])
        options = Options(weights=weights, missing=missing, imputations=imputations)
        tables = as_tables(new)
        card = with_sources(self._card, tables[0])
        sample = read_cohort(
            card.variables, card.needed, Outcome.parse(outcome), tables, options, Study()
        )
        if times is None:
            times = default_horizons(sample.follow_up, np.inf)
        times = np.array(checks.horizons("times", times))
        return validation.of_card(self._card, self._labels, sample, times)

    def with_labels(
        self,
        variables: Any = None,
        *,
        units: Any = None,
        levels: Any = None,
        time: str | None = None,
    ) -> "Scorecard":
        """Use your own words in tables and figures.

        Parameters
        ----------
        variables, units, levels, time
            As for `Fit.with_labels`.

        Returns
        -------
        Scorecard
        """
        return replace(
            self, _labels=self._labels.updated(self._card.variables, variables, units, levels, time)
        )

    def plot_points(self, *, ax: "Axes | None" = None) -> Axes:
        """The score as a chart of points.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from survscore.report.plots.score import plot_points

        return plot_points(self._card, Scale(self._labels), ax)

    def save(self, path: PathLike) -> Path:
        """Write JSON that `load` reads.

        Parameters
        ----------
        path : str or Path

        Returns
        -------
        Path
        """
        return saved.save(LabelledRule(self._card, self._labels), path)

    def _blocks(self) -> list[Block]:
        return [score_tables.points(self._card, None, Scale(self._labels))]
