"""The wave solver's figures, each a function of the table of results."""

from typing import Any

import numpy as np
import pandas as pd

from study import figures
from study.bench.summary import published, select
from study.figures import Figure

AXES = ("nz", "nx", "ny", "steepness")


def _rows(table: pd.DataFrame, quantity: str = "time", **equal: Any) -> pd.DataFrame:
    """Measured rows, with every axis as a column, and the shape as a label."""
    rows = select(table, quantity, **equal)
    rows = rows[rows["median"].notna() | (rows["status"] == "failed")]
    rows = rows.assign(**{axis: np.nan for axis in AXES if axis not in rows})
    sizes = rows[["nz", "nx", "ny"]].to_numpy(float)
    shapes = [" × ".join(f"{n:.0f}" for n in each) for each in sizes]
    return rows.assign(shape=pd.Series(shapes, rows.index, dtype=str))


def replication(table: pd.DataFrame) -> Figure:
    """The log's stages beside the same stages today."""
    log = published("wave")
    then = log.assign(median=log["microseconds"], role="published", machine="2017, an AMD card")
    parts = [_rows(table[table["preset"] != "large"], each, case="log") for each in log["stage"]]
    now = figures.scaled(pd.concat(parts).sort_index(), 1e6)
    on_gpu = now.loc[now["backend"] == "cuda", "machine"]
    now = now[(now["backend"] == "cuda") | ~now["machine"].isin(on_gpu)]
    now = now.assign(stage=now["quantity"], machine=now["machine"] + ": " + now["variant"])
    title = "The log's stages, then and now"
    return figures.bars(pd.concat([then, now]), "µs", title, name="stage", log=True)


def ladder(table: pd.DataFrame) -> Figure:
    """Every variant and peer, on the CPU's shapes and the GPU's first four."""
    rows = _rows(table[table["preset"] != "large"], case=["size", "cpu"])
    rank = rows.groupby(["machine", "case"])["shape"].transform(lambda each: each.factorize()[0])
    rows = rows[rank < 4]
    rows = rows.assign(machine=rows["machine"] + "\n" + rows["shape"])
    rows = rows.assign(machine=rows["machine"] + np.where(rows["case"] == "cpu", ", CPU", ""))
    return figures.bars(figures.scaled(rows, 1e6), "µs a call", "Whole calls, float64", across=2)


def speedups(table: pd.DataFrame) -> Figure:
    """Each case's gain over the fastest peer that, like the solver, takes and returns arrays."""
    rows = _rows(table, case=["size", "cpu"]).dropna(subset="median")
    rows = rows.assign(shape=rows["shape"] + np.where(rows["case"] == "cpu", ", CPU", ""))
    rivals = rows[(rows["role"] == "peer") & ~rows["variant"].str.contains("graph")]
    fastest = rivals.groupby(["machine", "shape"], as_index=False)["median"].min()
    ours = rows[rows["variant"].isin(["potential", "CPU potential"])]
    ours = ours.merge(fastest.rename(columns={"median": "rival"}), on=["machine", "shape"])
    gains = figures.scaled(ours.assign(work=ours["rival"], floor=np.nan), rate=True)
    figure = figures.bars(gains, "× the fastest peer", "Speed-up by shape", name="shape")
    for panel in figure.axes:
        panel.axvline(1, color="black", linewidth=0.8)
    return figure


def scaling(table: pd.DataFrame) -> Figure:
    rows = _rows(table, case=["plane", "size", "cpu"])
    usual = rows["nz"] == rows["nz"].where(rows["case"] == "plane").max()
    on_gpu = rows["machine"].isin(rows.loc[rows["case"] == "plane", "machine"])
    square = usual & (rows["nx"] == rows["ny"]) & (rows["case"] != "cpu")
    rows = rows[square | (~on_gpu & (rows["case"] == "cpu"))]
    rows = figures.scaled(rows.assign(points=rows["nx"] * rows["ny"]), 1e-9, rate=True)
    labels = ("points in a plane", "10⁹ points a second")
    return figures.lines(rows, "points", labels, "Scaling with the plane, float64")


def steepness(table: pd.DataFrame) -> Figure:
    rows = _rows(table[table["preset"] != "large"], "error", case="steepness")
    labels = ("steepness, kH/2", "relative error of (u, w) on the surface")
    return figures.lines(rows, "steepness", labels, "Error against Fenton's waves", log="y")


CHARTS = {f.__name__: f for f in (replication, ladder, speedups, scaling, steepness)}
