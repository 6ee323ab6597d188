"""What a document is made of. All text is plain: each format escapes it in its own way."""

import itertools
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from survscore.caution import Caution, sentences


@dataclass(frozen=True)
class Grid:
    """A table of text. Its first `left` columns are words, and the others numbers."""

    key: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    notes: Sequence[str] = ()

    @property
    def widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    title: str
    items: Sequence[str]


@dataclass(frozen=True)
class Picture:
    """`draw(ax=...)` fills a figure of `size` inches. One of `rows` is as tall as they need."""

    caption: str
    draw: Callable[..., Any]
    size: tuple[float, float] = (6.4, 4.4)
    rows: bool = False


@dataclass(frozen=True)
class View:
    """How curves are drawn: `rising` as incidence, or as survival, or with None as suits them."""

    rising: bool | None = None


Block = Grid | Heading | Paragraph | Bullets | Picture
SQUARE = (5.0, 5.0)


def cautions(items: Sequence[Caution], unit: str = "") -> list[Block]:
    """Those that can make the numbers wrong, and then the routine ones."""
    parts = {"Cautions": [c for c in items if c.grave], "Notes": [c for c in items if not c.grave]}
    return [Bullets(title, sentences(part, unit)) for title, part in parts.items() if part]


def without_repeats(rows: Iterable[Sequence[str]], keys: Iterable[object]) -> list[Sequence[str]]:
    """Blank the first cell of each row whose key is that of the row before."""
    result: list[Sequence[str]] = []
    last = object()
    for row, key in zip(rows, keys, strict=True):
        result.append(["", *row[1:]] if key == last else row)
        last = key
    return result


def paged(blocks: Iterable[Block], width: int, height: int = 10_000) -> Iterator[Block]:
    """Tables in parts that fit a page, in characters and rows. Each repeats the leading columns."""
    for block in blocks:
        if not isinstance(block, Grid):
            yield block
            continue
        lead = list(range(max(block.left, 1)))
        needs, sets = [min(need, 40) + 2 for need in block.widths], [lead.copy()]
        for k in range(len(lead), len(needs)):
            if sets[-1] != lead and sum(needs[c] for c in [*sets[-1], k]) > width:
                sets.append(lead.copy())
            sets[-1].append(k)
        parts = list(itertools.product(sets, range(0, max(len(block.rows), 1), height)))
        for number, (columns, start) in enumerate(parts, start=1):
            yield replace(
                block,
                title=block.title + ", continued" * (number > 1),
                header=[block.header[c] for c in columns],
                rows=[[row[c] for c in columns] for row in block.rows[start : start + height]],
                notes=block.notes if number == len(parts) else (),
            )


def folded(text: str, width: int) -> str:
    """A long label, such as a row of many levels, over several lines."""
    return text if len(text) <= width else textwrap.fill(text, width, break_on_hyphens=False)


def survival_size(n_groups: int) -> tuple[float, float]:
    """A figure with room for the numbers at risk."""
    return 7.2, 4.4 + 0.17 * n_groups
