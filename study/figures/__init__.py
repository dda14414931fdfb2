"""One style and a few kinds of chart, shared by every notebook."""

from study.figures.kinds import bars, fields, lines, scaled, stages
from study.figures.notebook import animation, explore, source, table, timings
from study.figures.style import COLOURS, Figure, logarithmic, number, panels, styled

__all__ = [
    "COLOURS",
    "Figure",
    "animation",
    "bars",
    "explore",
    "fields",
    "lines",
    "logarithmic",
    "number",
    "panels",
    "scaled",
    "source",
    "stages",
    "styled",
    "table",
    "timings",
]
