"""The swarm's figures, each a function of the table of results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from study import figures
from study.bench.summary import published, select
from study.figures import Figure
from study.pso.quality import ZERO
from study.pso.reference import FUNCTIONS

EDGE = 5.12
STAGES = {"create": "making random numbers", "copy": "copying them", "function": "launching"}


def _of(table: pd.DataFrame, quantity: str, case: Any, *axes: str) -> pd.DataFrame:
    """A case's measured rows, with these axes even if the table has no such rows."""
    rows = select(table, quantity, case=case).dropna(subset="median")
    return rows.assign(**{axis: np.nan for axis in axes if axis not in rows})


def _numbered(prefix: str, numbers: pd.Series) -> list[str]:
    return [f"{prefix} {number:.0f}" for number in numbers]


def replication(table: pd.DataFrame) -> Figure:
    """The shares of each run's time, in the log and in its reconstruction."""
    then = published("pso").rename(columns=lambda name: name.removesuffix("_ms"))
    both, now = then.assign(machine="the log"), _of(table, "timer", "timers", "run")
    if len(now):
        now = now.pivot_table("median", ["machine", "run"], "variant", sort=False).reset_index()
        both = pd.concat([both, now], ignore_index=True)
    shares = 100 * both[list(STAGES)].div(both["total"], axis=0).rename(columns=STAGES)
    shares["everything else"] = 100 - shares.sum(axis=1)
    shares = shares.assign(machine=both["machine"], variant=_numbered("run", both["run"]))
    rows = shares.melt(["machine", "variant"], var_name="quantity", value_name="median")
    return figures.stages(rows, "% of the total time", "Where the time goes")


def traces(table: pd.DataFrame) -> Figure:
    """The log's best values, as shares of each run's first."""
    log = published("pso_traces")
    share = log["value"] / log.groupby("run")["value"].transform("first")
    rows = log.assign(median=share, variant=_numbered("run", log["run"]), machine="the log")
    labels = ("iteration", "best value ÷ first value")
    return figures.lines(rows, "iteration", labels, "The published traces", log="y")


def waiting(table: pd.DataFrame) -> Figure:
    rows = figures.scaled(_of(table, "timer", "waiting", "coordinates"), 1e6)
    labels = ("coordinates", "µs by the host's clock")
    return figures.lines(rows, "coordinates", labels, "Timing one launch")


def _per_iteration(table: pd.DataFrame, case: Any) -> pd.DataFrame:
    rows = _of(table, "time", case, "run", "particles", "dimensions", "iterations")
    sizes = [f"{n:,.0f} × {d:,.0f}" for n, d in rows[["particles", "dimensions"]].to_numpy()]
    return figures.scaled(rows, 1e6 / rows["iterations"]).assign(size=sizes)


def ladder(table: pd.DataFrame) -> Figure:
    rows = _per_iteration(table, "log")
    runs = _numbered("run", rows["run"])
    panels = [f"{m}\n{r}: {s}" for m, r, s in zip(rows["machine"], runs, rows["size"], strict=True)]
    return figures.bars(rows.assign(machine=panels), "µs an iteration", "The ladder", log=True)


def race(table: pd.DataFrame) -> Figure:
    rows = _per_iteration(table, ["race", "cpu"])
    rows = rows.assign(variant=[f"{s}: {v}" for s, v in rows[["size", "variant"]].to_numpy()])
    title = "Rastrigin's function in float32, beside the peers"
    return figures.bars(rows, "µs an iteration", title, log=True)


def convergence(table: pd.DataFrame) -> Figure:
    """Seeds do not depend on the machine, so the first that has them is drawn."""
    rows = _of(table, "band", "convergence", "function", "iterations")
    rows = rows[rows["machine"].isin(rows["machine"][:1])]
    rows = rows.assign(**{name: rows[name].clip(lower=ZERO) for name in ("median", "low", "high")})
    title = "The median seed, in a band from the 10th to the 90th percentile"
    return figures.lines(rows, "iterations", ("iteration", "error"), title, by="function")


def _heights(pixels: int) -> np.ndarray:
    """Rastrigin's function on its box, from 0 to 1."""
    axis = np.linspace(-EDGE, EDGE, pixels)
    heights = FUNCTIONS["rastrigin"](np.stack(np.meshgrid(axis, axis), -1))
    return heights / heights.max()


def landscape(swarms: Mapping[str, Any]) -> Figure:
    """Particles on Rastrigin's function in two dimensions, where low is dark."""
    pictures, extent = dict.fromkeys(swarms, _heights(160)), (-EDGE, EDGE, -EDGE, EDGE)
    options: Any = {"extent": extent, "origin": "lower", "cmap": "magma", "label": "height"}
    figure = figures.fields(pictures, limits=(0, 1), **options)
    for panel, positions in zip(figure.axes, swarms.values(), strict=False):
        panel.scatter(
            positions[:, 0], positions[:, 1], s=16, c="white", edgecolors="black", linewidths=0.5
        )
    return figure


def frame(positions: Any, pixels: int = 160) -> np.ndarray:
    """The same as a bare field, for an animation: a dim landscape and a bright dot a particle."""
    picture = 0.6 * _heights(pixels)
    for x, y in np.rint((positions + EDGE) / (2 * EDGE) * (pixels - 1)).astype(int):
        picture[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = 1
    return picture[::-1]


CHARTS = {f.__name__: f for f in (replication, traces, waiting, ladder, race, convergence)}
