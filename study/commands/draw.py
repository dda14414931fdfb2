"""Draws the charts of records into files."""

from collections.abc import Iterable
from pathlib import Path

from study import catalogue, files, overview
from study.bench import summary


def draw(names: Iterable[str], folder: Path, out: Path | None = None) -> None:
    """Draw the reference records, beside those in ``out`` if given, as NAME-CHART.png."""
    for name in names:
        table = summary.gather(name, out)
        if len(table):
            for chart, make in catalogue.room(name, "charts").CHARTS.items():
                files.write(folder / f"{name}-{chart}.png", make(table).png())


def headline(folder: Path, out: Path | None = None) -> None:
    """Draw the figure that sums the study up, as overview.png."""
    rows = overview.headline(overview.claims(out))
    files.write(folder / "overview.png", overview.chart(rows).png())
