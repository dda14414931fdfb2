"""The tables that the README and the docs quote, generated from the reference records."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from study import catalogue, files
from study.bench import summary, verdicts
from study.figures import number

BLOCK = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def markdown(table: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "**no**"
        return number(value) if isinstance(value, float) else str(value).replace("|", r"\|")

    rows = [list(table), ["---"] * table.shape[1], *table.astype(object).to_numpy().tolist()]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows)


def targets() -> str:
    """Each experiment's speed goals beside what the reference machines measured."""
    sections = []
    for name in catalogue.notebooks():
        table = verdicts.by_machine(summary.gather(name), catalogue.room(name, "findings").targets)
        if len(table):
            sections.append(f"### {name}\n\n{markdown(table)}")
    return "\n".join(sections)


TABLES: dict[str, Callable[[], str]] = {"targets": targets}


def pages() -> dict[Path, str]:
    """Each page as it should read, with its generated blocks up to date."""
    return {
        path: BLOCK.sub(lambda m: f"{m[1]}\n{TABLES[m[2]]()}\n{m[3]}", path.read_text("utf-8"))
        for path in [files.ROOT / "README.md", *(files.ROOT / "docs").rglob("*.md")]
    }


def rewrite() -> None:
    for path, text in pages().items():
        if text != path.read_text("utf-8"):
            files.write(path, text)
