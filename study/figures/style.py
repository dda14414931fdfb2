"""The one look that every figure has."""

import io
import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib.figure
import matplotlib.style
from matplotlib import ticker
from matplotlib.axes import Axes
from PIL import Image

STYLE = Path(__file__).with_name("study.mplstyle")
# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = {
    "published": "#999999",
    "log": "#56B4E9",
    "ours": "#0072B2",
    "peer": "#E69F00",
    "yours": "#CC79A7",
}
ROLES = {
    "published": "as published",
    "log": "the log's algorithm",
    "ours": "this study",
    "peer": "peer",
    "yours": "yours",
}
P = ParamSpec("P")
R = TypeVar("R")


def styled(draw: Callable[P, R]) -> Callable[P, R]:
    """Run a drawing function in the study's style, leaving the caller's own settings alone."""

    @wraps(draw)
    def run(*args: P.args, **keywords: P.kwargs) -> R:
        with matplotlib.style.context(STYLE):
            return draw(*args, **keywords)

    return run


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows without pyplot, and that is freed like any other object."""

    @styled
    def png(self) -> bytes:
        """The picture, cut to a palette, which makes it a third of the size."""
        full, small = io.BytesIO(), io.BytesIO()
        self.savefig(full, format="png", pil_kwargs={"compress_level": 0})
        bitmap = Image.open(full).convert("RGB")
        bitmap.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
            small, "PNG"
        )
        return small.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()


@styled
def panels(
    count: int, title: str = "", *, width: float = 5.2, height: float = 3.6, across: int = 3
) -> tuple[Figure, list[Axes]]:
    """A figure of ``count`` panels, each of this size in inches."""
    columns = max(1, min(count, across))
    rows = max(1, math.ceil(count / columns))
    figure = Figure(figsize=(max(7.0, width * columns), height * rows))
    if title:
        figure.suptitle(title, x=0.01, horizontalalignment="left")
    if not count:
        figure.text(0.5, 0.5, "The records hold no such measurement.", ha="center")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def number(value: float) -> str:
    """Three significant figures, with no exponent at everyday sizes. Counts are given whole."""
    if math.isnan(value):
        return "–"
    if abs(value) < 1e7 and value == int(value):
        return f"{value:,.0f}"
    if 1000 <= abs(value) < 1e7:
        return f"{float(f'{value:.3g}'):,.0f}"
    return f"{value:.3g}"


def logarithmic(axes: Axes, which: str) -> None:
    """Make ``"x"``, ``"y"`` or ``"xy"`` logarithmic, with plain numbers as labels."""
    for name in which:
        getattr(axes, f"set_{name}scale")("log")
        axis: Any = getattr(axes, f"{name}axis")

        def between(value: float, _: Any, axis: Any = axis) -> str:
            low, high = axis.get_view_interval()
            return number(value) if high < 60 * low and f"{value:e}"[0] in "25" else ""

        axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: number(value)))
        axis.set_minor_formatter(ticker.FuncFormatter(between))
