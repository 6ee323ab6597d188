"""The user's words for variables, levels and time. They change what is shown, nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from survscore.caution import times_text
from survscore.errors import SurvscoreError, listed
from survscore.inputs.columns import Level, as_level, level_key
from survscore.inputs.variables import Variable, sources_of
from survscore.intervals.text import number_text


@dataclass(frozen=True)
class LevelLabel:
    level: Level
    label: str


@dataclass(frozen=True)
class Labels:
    variables: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    levels: dict[str, tuple[LevelLabel, ...]] = field(default_factory=dict)
    time: str = ""

    def updated(
        self, known: Sequence[Variable], variables: Any, units: Any, levels: Any, time: Any
    ) -> "Labels":
        domains = {entry.name: entry.domain for entry in sources_of(known)}
        domains.update({variable.name: variable.domain for variable in known})
        variables, units, levels = (
            _mapping(part, list(domains)) for part in (variables, units, levels)
        )
        named = {}
        for name, words in levels.items():
            named[name] = tuple(LevelLabel(as_level(k), str(v)) for k, v in _mapping(words).items())
            keys = [level_key(level) for level in domains[name].levels]
            strangers = [
                entry.level
                for entry in named[name]
                if (
                    level_key(entry.level) not in keys
                    if keys
                    else isinstance(level_key(entry.level), str)
                )
            ]
            if strangers:
                raise SurvscoreError(f"'{name}' has no level {listed(strangers)} to label.")
        return Labels(
            {**self.variables, **{name: str(text) for name, text in variables.items()}},
            {**self.units, **{name: str(text) for name, text in units.items()}},
            {**self.levels, **named},
            self.time if time is None else str(time),
        )

    def variable(self, name: str) -> str:
        label = self.variables.get(name, name)
        return f"{label} ({self.units[name]})" if self.units.get(name) else label

    def level(self, name: str, level: Level) -> str:
        words = {level_key(entry.level): entry.label for entry in self.levels.get(name, ())}
        return words.get(level_key(level), str(level))

    def at(self, time: float) -> str:
        """`5 years`, or `time 5` without a unit."""
        return times_text((time,), self.time)

    def short(self, time: float) -> str:
        """`5 years`, or `5` without a unit."""
        return self.at(time) if self.time else number_text(float(f"{time:.6g}"))

    def timed(self, text: str) -> str:
        return f"{text} ({self.time})" if self.time else text


def _mapping(value: Any, names: list[str] | None = None) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping | None):
        raise SurvscoreError(f"Labels are given as a dict, not as {listed([value])}.")
    unknown = [key for key in value or {} if names is not None and key not in names]
    if unknown:
        raise SurvscoreError(
            f"There is no variable {listed(unknown)} to label. There are {listed(names or [], 12)}."
        )
    return value or {}
