"""The N-body figures, each a function of the table of results."""

from typing import Any

import numpy as np
import pandas as pd

from study import figures
from study.bench.summary import select
from study.figures import Figure
from study.nbody.findings import PLAIN, published

RATE = "10¹² interactions a second"
ORDER = [
    "Original",
    "SOA Data Layout",
    "Flush Denormals To Zero",
    "Cache Blocking",
    "Loop Unrolling",
]


def _rows(table: pd.DataFrame, quantity: str | list[str] = "time", **equal: Any) -> pd.DataFrame:
    """Measured rows, with every axis as a column even if there are none."""
    rows = pd.concat([select(table, each, **equal) for each in np.ravel(quantity)])
    missing = [axis for axis in ("n", "steps", "dtype", "masses") if axis not in rows]
    return rows.assign(**dict.fromkeys(missing, np.nan)).dropna(subset="median")


def _with_size(rows: pd.DataFrame, words: str = "N =") -> pd.DataFrame:
    """Name each panel after its machine and the largest N in its preset."""
    largest = rows.groupby(["machine", "preset"])["n"].transform("max")
    names = [f"{m}\n{words} {n:,.0f}" for m, n in zip(rows["machine"], largest, strict=True)]
    return rows.assign(machine=names)


def sweeps(table: pd.DataFrame) -> pd.DataFrame:
    """Seconds for each kernel's whole sweep, by machine."""
    rows = _with_size(_rows(table, case="replay"), "N up to")
    rows = figures.scaled(rows, rows["steps"])
    totals = rows.groupby(["machine", "variant", "role"], sort=False)[["median", "low", "high"]]
    return totals.sum().reset_index()


def replication(table: pd.DataFrame) -> Figure:
    """The log's twelve results beside the same sweep today."""
    log = published(table).sort_values("variant", key=lambda v: v.map(ORDER.index), kind="stable")
    then = log.assign(
        median=log["value"],
        role="published",
        variant=log["variant"] + ", " + log["system"],
        machine=np.where(log["imported"], "imported", "2015, card not named"),
    )
    both = pd.concat([then, sweeps(table)])
    return figures.bars(both, "seconds for the sweep", "The log's kernels, then and now")


def breakdown(table: pd.DataFrame) -> Figure:
    """Where the sweep's time goes. A kernel is compiled once, and the rest is done every step."""
    each_step = _rows(table, ["transfer", "kernel", "drift"], case="replay")
    once = _rows(table, "compile", case="replay")
    rows = pd.concat([once, each_step.assign(median=each_step["median"] * each_step["steps"])])
    parts = _with_size(rows, "N up to").groupby(["machine", "variant", "quantity"], sort=False)
    return figures.stages(parts["median"].sum().reset_index(), "seconds", "The sweep, part by part")


def ladder(table: pd.DataFrame) -> Figure:
    rows = figures.scaled(_with_size(_rows(table, case="ladder")), 1e-12, rate=True)
    return figures.bars(rows, RATE, "The ladder: float32, equal masses")


def scaling(table: pd.DataFrame) -> Figure:
    """The solver and its peer, with the kernel times of the log's first and fastest kernels."""
    log = _rows(table, "kernel", case="replay", variant=["Original", "Cache Blocking"])
    log = log.assign(work=log["n"] ** 2, role="log")
    rows = figures.scaled(pd.concat([_rows(table, **PLAIN), log]), 1e-12, rate=True)
    rows = rows.drop_duplicates(["machine", "variant", "n"])
    title = "Rate against N: float32, equal masses"
    return figures.lines(rows, "n", ("N", RATE), title, log="x", limit="accelerations")


def forms(table: pd.DataFrame) -> Figure:
    rows = _rows(table, case="forces")
    rows = rows[rows.groupby(["machine", "preset", "n"])["masses"].transform("nunique") == 2]
    rows = _with_size(rows).sort_values(["dtype", "masses"], kind="stable")
    names = [f"{r.variant}, {r.dtype}, {r.masses}" for r in rows.itertuples()]
    rows = figures.scaled(rows.assign(variant=names), 1e-12, rate=True)
    return figures.bars(rows, RATE, "Precision, and equal or unequal masses")


def cpu(table: pd.DataFrame) -> Figure:
    rows = _rows(table, case="cpu")
    rows = rows.assign(variant=[f"{r.variant}, {r.dtype}" for r in rows.itertuples()])
    labels = ("N", "10⁹ interactions a second")
    return figures.lines(figures.scaled(rows, 1e-9, rate=True), "n", labels, "On the CPU")


def drift(table: pd.DataFrame) -> Figure:
    rows = _rows(table[table["preset"] != "large"], "energy error", case="drift")
    labels = ("time step", "largest relative error in the energy")
    return figures.lines(rows, "dt", labels, "Energy drift in a cluster")


@figures.styled
def clusters(snapshots: Any, times: Any, reach: float = 6.0) -> Figure:
    """Snapshots seen along z, with the two halves of the bodies in two colours."""
    figure, axes = figures.panels(len(times), width=2.9, height=3.1, across=4)
    for panel, x, time in zip(axes, snapshots, times, strict=True):
        for half in np.array_split(x, 2):
            panel.plot(half[:, 0], half[:, 1], ".", markersize=1.5, alpha=0.6, markeredgewidth=0)
        panel.set(title=f"t = {time:.3g}", xlim=(-reach, reach), ylim=(-reach, reach))
        panel.set(xticks=[], yticks=[], aspect="equal")
    return figure


CHARTS = {f.__name__: f for f in (replication, breakdown, ladder, scaling, forms, cpu, drift)}
