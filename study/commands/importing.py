"""``study import``: keep a file's results, and draw them beside the study's own."""

import sys
import textwrap
import warnings
from pathlib import Path

import pandas as pd

from study import figures, files, logs
from study.commands import draw
from study.figures import Figure
from study.logs import library

PANELS, PAGES = 12, 20  # tests on a page, and pages
BARS = 50  # in a panel


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 42, max_lines=3, placeholder="…")


def _shortened(label: str) -> str:
    return label if len(label) <= 45 else f"{label[:22]}…{label[-22:]}"


def _page(tests: list[pd.DataFrame]) -> Figure:
    parts = [
        rows.assign(panel=i, name=rows["system"].map(_shortened)) for i, rows in enumerate(tests)
    ]
    rows = pd.concat(parts).rename(columns={"value": "median"}).assign(role="published")
    figure = figures.bars(rows, "", "Imported results", name="name", by="panel", across=2)
    for panel, part in zip(figure.axes, tests, strict=True):
        first = part.iloc[0]
        better = "higher" if first["higher_is_better"] else "lower"
        title = "\n".join(_wrapped(text) for text in (first["test"], first["variant"]) if text)
        panel.set_title(title)
        panel.set_xlabel(_wrapped(f"{first['unit']} ({better} is better)"))
    return figure


@figures.styled
def draw_unmatched(out: Path) -> list[Path]:
    """Draw the imported tests that belong to no experiment, as figures/imported-N.png."""
    rows = library.unmatched(library.imported(out))
    groups = rows.groupby(["test", "variant", "unit", "higher_is_better"], sort=False)
    panels = groups.ngroup() * len(rows) + groups.cumcount() // BARS
    shown = rows[panels.rank(method="dense") <= PANELS * PAGES]
    if len(shown) < len(rows):
        print(f"The figures have room for {len(shown)} of {len(rows)} values", file=sys.stderr)
    tests = [part for _, part in shown.groupby(panels)]
    paths: list[Path] = []
    for start in range(0, len(tests), PANELS):
        paths.append(out / "figures" / f"imported-{len(paths) + 1}.png")
        files.write(paths[-1], _page(tests[start : start + PANELS]).png())
    for stale in set((out / "figures").glob("imported-*.png")) - set(paths):
        stale.unlink()
    return paths


def add(path: Path, out: Path) -> None:
    """Store a file's results under ``out``, and redraw the figures that they belong in."""
    try:
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            rows = logs.read(path)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    for note in notes:
        print(f"{path}: {note.message}", file=sys.stderr)
    print(f"Imported {len(rows)} values into {library.store(rows, path.name, out)}")
    for name in library.EXPERIMENTS:
        if count := len(library.belonging(name, rows)):
            draw.draw([name], out / "figures", out)
            print(f"{count} of them are drawn in {out / 'figures' / name}-replication.png")
    if count := len(library.unmatched(rows)):
        pages = ", ".join(map(str, draw_unmatched(out)))
        print(f"{count} of them match no experiment, and are drawn in {pages}")
