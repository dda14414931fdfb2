"""The tables that the README and the docs quote, generated from the reference records."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from study import catalogue, files, overview
from study.bench import ratios, records
from study.figures import number

BLOCK = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
NOTHING = "The reference records hold no such measurement.\n"


def cell(value: object) -> str:
    """A value as Markdown, in which a label stays plain text."""
    if isinstance(value, bool):
        return "yes" if value else "**no**"
    if isinstance(value, float):
        return number(value)
    return re.sub(r"[\\|<*\[$`]", r"\\\g<0>", " ".join(str(value).split()))


def markdown(table: pd.DataFrame) -> str:
    if table.empty:
        return NOTHING
    rule = ["---:" if pd.api.types.is_float_dtype(kind) else "---" for kind in table.dtypes]
    rows = [list(table), rule, *table.astype(object).to_numpy().tolist()]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows)


def _by_experiment(table: pd.DataFrame) -> str:
    parts = table.groupby("experiment", sort=False)
    sections = [f"### {name}\n\n{markdown(p.drop(columns='experiment'))}" for name, p in parts]
    return "\n".join(sections) or NOTHING


def headline() -> str:
    rows = overview.headline(overview.claims())
    table = markdown(overview.readable(rows, verdict=False))
    if rows.empty:
        return table
    return (
        f"{table}\nMeasured on {cell(' and '.join(rows['machine'].unique()))}. The rows are each "
        "experiment's widest and narrowest lead over a peer.\n"
    )


def _untuned() -> pd.DataFrame:
    return ratios.ratios(records.find(files.REFERENCE))


def untuned() -> str:
    table = _untuned()
    return markdown(ratios.readable(table).assign(machine=table["machine"]))


TABLES: dict[str, Callable[[], str]] = {
    "headline": headline,
    "claims": lambda: _by_experiment(overview.readable(overview.on_cards(overview.claims()))),
    "targets": lambda: _by_experiment(overview.targets()),
    "untuned": untuned,
    "untuned-totals": lambda: markdown(ratios.totals(_untuned())),
    "machines": lambda: markdown(overview.machines()),
}


def pages() -> list[Path]:
    """The README and the manual."""
    return [*files.ROOT.glob("README.md"), *sorted(files.ROOT.glob("docs/**/*.md"))]


def regenerated(text: str) -> str:
    """A page as it should read, with its generated blocks up to date."""

    def fill(block: re.Match[str]) -> str:
        catalogue.require_known("generated table", block[2], TABLES)
        if "<!-- generated:" in block[0][len(block[1]) :]:  # or the prose between would be lost
            raise ValueError(f"the generated table {block[2]!r} has no <!-- end -->")
        return f"{block[1]}\n{TABLES[block[2]]()}\n{block[3]}"

    return BLOCK.sub(fill, text)


def rewrite() -> None:
    for path in pages():
        text = path.read_text("utf-8")
        if (fresh := regenerated(text)) != text:
            files.write(path, fresh)
