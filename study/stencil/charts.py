"""The stencil's figures, each a function of the table of results."""

from typing import Any

import numpy as np
import pandas as pd

from study import figures, logs
from study.bench.summary import select, value
from study.figures import Figure


def _log_rows(table: pd.DataFrame, **equal: Any) -> pd.DataFrame:
    rows = select(table, case="log", **equal)
    rows = rows.reindex(columns=rows.columns.union(["n", "steps", "dtype"], sort=False))
    size = rows["n"].map("{:.0f}".format).astype(str)
    return rows.assign(machine=rows["machine"].astype(str) + ", n = " + size)


def _per_step(rows: pd.DataFrame) -> pd.DataFrame:
    return figures.scaled(rows, 1e6 / rows["steps"])


def replication(table: pd.DataFrame) -> Figure:
    """The log's fourteen runs beside the same variants today."""
    log = logs.comparison("stencil", table)
    origin = log["system"].where(log["imported"], "2015, card not named")
    log["machine"] = origin + ", n = " + log["n"].map("{:.0f}".format)
    then = log.assign(median=1e6 * log["seconds"] / log["steps"], role="published")
    rows = _log_rows(table[table["preset"] != "large"], dtype="float64")
    now = rows[rows["variant"].isin([*log["variant"], "CPU serial"])]
    now = now.sort_values("backend", kind="stable")
    both = pd.concat([then, _per_step(now)])
    title = "The log's variants, then and now"
    return figures.bars(both.assign(floor=np.nan), "µs a step", title, log=True)


def ladder(table: pd.DataFrame) -> Figure:
    """Every rung and peer, with only the best block size of each of the log's variants."""
    rows = _log_rows(table, dtype="float64").dropna(subset="median")
    family = rows["variant"].str.replace(r" \d+×\d+$", "", regex=True)
    best = rows.loc[rows.groupby(["machine", family], sort=False)["median"].idxmin()]
    return figures.bars(_per_step(best), "µs a step", "The ladder, float64", log=True)


def precision(table: pd.DataFrame) -> Figure:
    rows = _log_rows(table[table["preset"] != "large"]).dropna(subset="median")
    rows = rows[rows.groupby(["machine", "variant"])["dtype"].transform("nunique") == 2]
    rows = rows.sort_values(["backend", "role", "variant"], kind="stable")
    rows = rows.assign(variant=rows["variant"] + ", " + rows["dtype"])
    return figures.bars(_per_step(rows), "µs a step", "float32 beside float64", log=True)


def scaling(table: pd.DataFrame) -> Figure:
    rows = select(table, case=["size", "cpu"])
    rows = rows.assign(machine=rows["machine"] + np.where(rows["case"] == "cpu", ": CPU", ""))
    rows = figures.scaled(rows, 1e-9, rate=True)
    labels = ("n", "10⁹ cell updates a second")
    return figures.lines(rows, "n", labels, "Scaling with n, float64", limit="default kernel")


@figures.styled
def roofline(table: pd.DataFrame) -> Figure:
    """The largest grid of each machine, where the state cannot stay in a cache."""
    moved = select(table, "copy demand", dtype="float64").query("median > 0")
    moved = moved[moved["n"] == moved.groupby("machine")["n"].transform("max")]
    figure, axes = figures.panels(moved["machine"].nunique(), "Roofline, float64", height=4)
    for panel, (machine, part) in zip(axes, moved.groupby("machine", sort=False), strict=True):
        own = table[(table["machine"] == machine) & (table["preset"] == part["preset"].iloc[0])]
        copy, peak = (value(own, "rate", case="ceiling", variant=v) for v in ("copy", "fp64"))
        span = np.array([0.2, peak / copy, 30])
        panel.plot(span, 1e-12 * np.minimum(copy * span, peak), "k", label="measured ceilings")
        for row in part.itertuples():
            keys = {"case": row.case, "variant": row.variant, "n": row.n}
            work = value(own, quantity="fp64 demand", **keys)
            panel.plot(work / row.median, 1e-12 * work / value(own, **keys), "o", label=row.variant)
        panel.set(title=f"{machine}, n = {row.n:.0f}", xlabel="useful instructions a byte")
        panel.set_ylabel("10¹² useful instructions a second")
        figures.logarithmic(panel, "xy")
        panel.grid()
        panel.legend()
    return figure


CHARTS = {f.__name__: f for f in (replication, ladder, precision, scaling, roofline)}
