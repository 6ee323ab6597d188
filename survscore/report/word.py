"""Blocks as a Word document, through the optional python-docx."""

import io
import re
from collections.abc import Sequence
from typing import Any

from survscore.errors import SurvscoreError
from survscore.report.blocks import Block, Bullets, Grid, Heading, Paragraph, paged
from survscore.report.plots.canvas import rendered


def as_word(title: str, blocks: Sequence[Block]) -> bytes:
    try:
        import docx
        from docx.shared import Inches
    except ImportError as error:
        raise SurvscoreError(
            "A Word report needs python-docx: pip install python-docx. Or write an .html report."
        ) from error
    document = docx.Document()
    properties = document.core_properties
    properties.title, properties.author, properties.comments = _clean(title)[:255], "", ""
    document.sections[0].left_margin = document.sections[0].right_margin = Inches(1)
    document.add_heading(_clean(title), 0)
    for block in paged(blocks, width=92):
        if isinstance(block, Heading):
            document.add_heading(_clean(block.text), 1)
        elif isinstance(block, Paragraph):
            document.add_paragraph(_clean(block.text))
        elif isinstance(block, Bullets):
            _caption(document, block.title)
            for item in block.items:
                document.add_paragraph(_clean(item), style="List Bullet")
        elif isinstance(block, Grid):
            _caption(document, block.title)
            _table(document, block)
            _write(document.add_paragraph(), " ".join(block.notes), 8)
        else:
            shape = document.add_picture(io.BytesIO(rendered(block, "png")))
            scale = min(0.85, Inches(8) / shape.height)
            shape.width, shape.height = int(shape.width * scale), int(shape.height * scale)
            document.paragraphs[-1].paragraph_format.keep_with_next = True
            _write(document.add_paragraph(), block.caption, 9)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def _clean(text: str) -> str:
    """XML cannot hold control characters."""
    return re.sub(r"[\x00-\x1f]", " ", text)


def _write(paragraph: Any, text: str, size: float) -> Any:
    from docx.shared import Pt

    run = paragraph.add_run(_clean(text))
    run.font.size = Pt(size)
    return run


def _caption(document: Any, text: str) -> None:
    paragraph = document.add_paragraph()
    paragraph.paragraph_format.keep_with_next = True
    _write(paragraph, text, 10).bold = True


def _table(document: Any, grid: Grid) -> None:
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Inches

    table = document.add_table(0, len(grid.header), "Light List")
    table.autofit = False
    needs = [
        4 + max([*map(len, name.split()), *(min(len(row[k]), 34) for row in grid.rows), 1])
        for k, name in enumerate(grid.header)
    ]
    for column, need in zip(table.columns, needs, strict=True):
        column.width = Inches(6.5 * need / sum(needs))
    for number, row in enumerate([grid.header, *grid.rows]):
        for k, (cell, text) in enumerate(zip(table.add_row().cells, row, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph.paragraph_format.keep_with_next = len(grid.rows) <= 35
            paragraph.alignment = (
                WD_ALIGN_PARAGRAPH.LEFT if k < grid.left else WD_ALIGN_PARAGRAPH.RIGHT
            )
            _write(paragraph, text, 9).bold = number == 0
