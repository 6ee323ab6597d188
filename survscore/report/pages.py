"""Blocks as HTML: a fragment for a notebook, or a whole page that needs no other file."""

import base64
from collections.abc import Sequence
from functools import cache
from typing import Any

from survscore.report.blocks import Block, Picture, legible, paged


@cache
def template(name: str) -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("survscore.report"),
        autoescape=True,
        finalize=lambda value: legible(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(kind=lambda block: type(block).__name__, image=_image)
    return environment.get_template(name)


def _image(picture: Picture, narrow: bool = False) -> str:
    """An SVG whose text stays text, so that the reader's own fonts draw any script."""
    from survscore.report.plots.canvas import rendered

    return (
        "data:image/svg+xml;base64," + base64.b64encode(rendered(picture, "svg", narrow)).decode()
    )


def as_html(blocks: Sequence[Block]) -> str:
    return template("blocks.html").render(blocks=blocks, page=False)


def as_page(title: str, blocks: Sequence[Block]) -> bytes:
    return (
        template("report.html")
        .render(title=title, blocks=paged(blocks, width=110), page=True)
        .encode()
    )
