"""The results that a user has imported, and the experiments that they belong beside."""

import hashlib
import re
from pathlib import Path

import pandas as pd

from study import files, tables
from study.logs import cardiac
from study.logs.rows import TEXT, Row

FOLDER = "imported"
EXPERIMENTS = ("stencil", "nbody", "shoc", "askap")  # those whose logs have a reader
LABELS = (*TEXT, "source")
VERSION = re.compile(r" \d{4}-\d\d-\d\d$")  # a text export has it in the title; XML does not


def store(rows: pd.DataFrame, source: str, out: Path) -> Path:
    """Keep a file's rows. The name comes from their content, so importing twice adds nothing."""
    name = hashlib.sha256(tables.to_csv(rows).encode()).hexdigest()[:16]
    path = out / FOLDER / f"{name}.csv"
    files.write(path, tables.to_csv(rows.assign(source=source)))
    return path


def _load(path: Path) -> pd.DataFrame:
    try:
        rows = tables.read_csv(path, LABELS)[[*Row._fields, "source"]]
        return rows.astype({"value": float})
    except (KeyError, ValueError) as error:
        raise ValueError(f"{path} is damaged; delete it and import its source again") from error


def imported(out: Path | None) -> pd.DataFrame:
    """Every imported row. ``system`` also names the file, so that no two sources share one."""
    parts = [_load(path) for path in sorted((out / FOLDER).glob("[!.]*.csv"))] if out else []
    if not parts:
        return pd.DataFrame(columns=[*Row._fields, "source"]).astype(dict.fromkeys(LABELS, str))
    rows = pd.concat(parts, keys=range(len(parts)), names=["file"]).reset_index("file")
    rows = rows.reset_index(drop=True).sort_values("source", kind="stable")
    twin = rows.groupby(["system", "source"])["file"].rank(method="dense").astype(int)
    origin = rows["source"] + (", " + twin.astype(str)).where(twin > 1, "")
    return rows.assign(system=rows["system"] + " (" + origin + ")").drop(columns="file")


def _published(name: str) -> pd.DataFrame:
    return tables.read_csv(files.PUBLISHED / f"{name}.csv", LABELS)


def _keys(rows: pd.DataFrame) -> list[tuple[str, str, str]]:
    tests = [VERSION.sub("", test) for test in rows["test"]]
    return list(zip(tests, rows["variant"], rows["unit"], strict=True))


def belonging(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that measure what one of this experiment's published figures measures."""
    if name == "stencil":
        return rows[rows["test"].str.fullmatch(cardiac.SIZE)]
    log = _published(name)
    titles = dict(zip(_keys(log), log["test"], strict=True))
    return rows.assign(test=[titles.get(key) for key in _keys(rows)]).dropna(subset="test")


def unmatched(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that belong to no experiment."""
    for name in EXPERIMENTS:
        rows = rows.drop(belonging(name, rows).index)
    return rows


def comparison(name: str, table: pd.DataFrame | None = None) -> pd.DataFrame:
    """An experiment's published figures, then the imported ones, told apart by ``imported``.

    ``table`` is the one that a chart is given, which knows the folder it was gathered from. The
    columns are those of ``data/published/NAME.csv``.
    """
    log = _published(name).assign(imported=False)
    extra = belonging(name, imported(None if table is None else table.attrs.get("out")))
    if name == "stencil":
        log, extra = log.assign(system=""), extra[extra["unit"] == "Seconds"]
        size = extra["test"].str.extract(cardiac.SIZE).astype(int)
        extra = extra[["system", "variant", "source"]].assign(seconds=extra["value"], **size)
    return pd.concat([log, extra.assign(imported=True)], ignore_index=True) if len(extra) else log
