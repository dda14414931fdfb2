"""``study figures``: draw everything again from records and imports. Nothing is measured."""

from pathlib import Path

from study import catalogue
from study.commands import draw, importing


def redraw(out: Path) -> None:
    draw.draw(catalogue.notebooks(), out / "figures", out)
    draw.headline(out / "figures", out)
    importing.draw_unmatched(out)
