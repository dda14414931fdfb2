"""CSV in which labels stay text, in pandas and in a spreadsheet."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

# What a spreadsheet would take for a formula or a number, and the apostrophe that prevents it.
NOT_PLAIN = re.compile(r"[=+\-@'\t\r]|[\d.,:/eE%\s-]*\d[\d.,:/eE%\s-]*$")


def _protect(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and NOT_PLAIN.match(value) else value


def to_csv(table: pd.DataFrame) -> str:
    """The table as CSV text, with an apostrophe before any label that needs one."""
    safe = table.copy()
    for name in table.select_dtypes(exclude="number"):
        safe[name] = table[name].map(_protect)
    return safe.to_csv(index=False, float_format="%.12g", lineterminator="\n")


def read_csv(path: Path, text: Collection[str] = ()) -> pd.DataFrame:
    """Read what ``to_csv`` wrote. Columns named in ``text`` hold strings, empty ones included."""
    kinds = dict.fromkeys(text, str)
    table = pd.read_csv(
        path, dtype=kinds, keep_default_na=False, na_values=[""], encoding="utf-8-sig"
    )
    for name in table:
        if name in kinds:
            table[name] = table[name].fillna("")
        if pd.api.types.is_string_dtype(table[name].dropna()):
            table[name] = table[name].str.removeprefix("'")
    return table
