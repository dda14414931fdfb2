"""The gridder's figures, each a function of the table of results."""

from typing import Any

import numpy as np
import pandas as pd

from study import figures, logs
from study.askap.findings import ORIGINAL, operation_of
from study.bench.summary import select
from study.figures import Figure

RATE = "10⁹ points a second"


def _rates(table: pd.DataFrame, **equal: Any) -> pd.DataFrame:
    """Rows in 10⁹ points a second, with a panel for each machine and operation."""
    rows = figures.scaled(select(table, **equal), 1e-9, rate=True)
    rows = rows.reindex(columns=rows.columns.union(["operation", "data", "count", "size"], False))
    rows["preset"] = ["" if each == "published" else f" ({each})" for each in rows["preset"]]
    return rows.assign(panel=[f"{r.machine}\n{r.operation}{r.preset}" for r in rows.itertuples()])


def replication(table: pd.DataFrame) -> Figure:
    """The log's figures, and any imported ones, beside the same algorithm and the solver today."""
    log = logs.comparison("askap", table)
    then = log.assign(median=log["value"] / 1e3, role="published", name=log["system"])
    then["name"] += np.where(log["imported"], "", ", 2015")
    then["operation"] = log["variant"].map(operation_of)
    variants = [*ORIGINAL.values(), "solver", "CPU threaded"]
    now = _rates(table[table["preset"] != "large"], case="log", data="log", variant=variants)
    names = [f"{row.machine}: {row.variant}{row.preset}" for row in now.itertuples()]
    now = now.assign(name=names, floor=np.nan)
    both, title = pd.concat([then, now]), "The log's figures, then and now"
    return figures.bars(both, RATE, title, name="name", by="operation", log=True, across=1)


def ladder(table: pd.DataFrame) -> Figure:
    rows = _rates(table, case="log", data="random")
    return figures.bars(rows, RATE, "The ladder, on random data", by="panel", log=True, across=2)


def _sweep(table: pd.DataFrame, axis: str, label: str, title: str) -> Figure:
    rows = _rates(table, case=axis)
    return figures.lines(rows, axis, (label, RATE), title, by="panel", limit="solver", across=2)


def stamps(table: pd.DataFrame) -> Figure:
    return _sweep(table, "size", "width of a stamp", "Scaling with the stamp")


def samples(table: pd.DataFrame) -> Figure:
    return _sweep(table, "count", "samples", "Scaling with the number of samples")


def crowding(table: pd.DataFrame) -> Figure:
    rows = _rates(table, case="spread").assign(floor=np.nan)
    title = "Samples crowded at the centre"
    return figures.bars(rows, RATE, title, by="panel", log=True, across=2)


def cpu(table: pd.DataFrame) -> Figure:
    return figures.bars(_rates(table, case="cpu"), RATE, "On the CPU", by="panel", across=2)


CHARTS = {f.__name__: f for f in (replication, ladder, stamps, samples, crowding, cpu)}
