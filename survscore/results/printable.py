"""Values that print as text, show as HTML in a notebook, and export to Markdown and LaTeX."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from survscore.inputs import checks
from survscore.report import formats, pages
from survscore.report.blocks import Block, Grid

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"


class Printable:
    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def _grids(self) -> list[Grid]:
        return [block for block in self._blocks() if isinstance(block, Grid)]

    def __repr__(self) -> str:
        return formats.as_text(self._blocks())

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """An HTML fragment."""
        return pages.as_html(self._blocks())

    def to_markdown(self) -> str:
        """Markdown, with pipe tables."""
        return formats.as_markdown(self._blocks())

    def to_latex(self) -> str:
        """LaTeX for the `booktabs` package. Non-Latin text needs XeLaTeX and a font that has it."""
        return formats.as_latex(self._blocks())

    def table(self, name: str) -> "Table":
        """One of the tables on its own, to print or export. A wrong name lists the right ones."""
        grids = {grid.key: grid for grid in self._grids()}
        return Table(grids[checks.one_of("The table's name", name, list(grids))])


@dataclass(frozen=True, repr=False)
class Table(Printable):
    """One table: `print` it, or call `to_markdown`, `to_latex` or `to_html`."""

    _grid: Grid

    def _blocks(self) -> list[Block]:
        return [self._grid]
