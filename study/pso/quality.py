"""How good the answers are: Bratton and Kennedy's trial, over many seeds."""

import math
from typing import Any

import numpy as np
import pandas as pd

from study.bench import Run
from study.bench.summary import published, select
from study.pso import minimize

DIMENSIONS = 30
ZERO = 1e-8  # a smaller error counts as none, as the paper's zero for the sphere must
BAND = (0.1, 0.5, 0.9)


def trial(function: str, seeds: Any, maxiter: int = 6000, **options: Any) -> Any:
    """A swarm for each seed, started in a corner of the box that is far from the minimum."""
    setting = published("pso_quality").set_index("function").loc[function]
    bounds = [(-setting["bound"], setting["bound"])] * DIMENSIONS
    corner = [(setting["start_low"], setting["start_high"])] * DIMENSIONS
    return minimize(function, bounds, init_bounds=corner, maxiter=maxiter, seed=seeds, **options)


def mean_error(errors: Any) -> tuple[float, float]:
    """The mean, and its standard error."""
    errors = np.where(errors < ZERO, 0, errors)
    return errors.mean(), errors.std(ddof=1) / len(errors) ** 0.5 if len(errors) > 1 else math.nan


def measure(run: Run) -> None:
    """Note each function's final errors, and a band over the seeds along the way."""
    p = run.parameters
    seeds = range(p.seed, p.seed + p.seeds)
    for function in published("pso_quality")["function"] if p.seeds else ():
        for topology in ("ring", "global"):
            result = trial(function, seeds, p.maxiter, topology=topology, progress=False)
            axes = {"function": function, "seeds": p.seeds, "iterations": p.maxiter}
            for name, value in zip(("mean", "spread"), mean_error(result.fun), strict=True):
                run.note("quality", topology, name, value, **axes)
            for t in np.unique(np.geomspace(1, p.maxiter, 24).round().astype(int)):
                band = np.quantile(result.history[:, t], BAND)
                run.note("convergence", topology, "band", band, function=function, iterations=t)


def table(results: pd.DataFrame) -> pd.DataFrame:
    """Mean errors beside the paper's. "No worse" allows two standard errors."""
    if (rows := select(results, "mean", case="quality", variant="ring")).empty:
        return pd.DataFrame()
    keys = ["machine", "preset", "function"]
    shown = rows[[*keys, "seeds"]].astype({"seeds": int})
    shown["paper"] = rows["function"].map(
        published("pso_quality").set_index("function")["mean_error"]
    )
    for heading, quantity, topology in [
        ("ring", "mean", "ring"),
        ("±", "spread", "ring"),
        ("global", "mean", "global"),
    ]:
        other = select(results, quantity, case="quality", variant=topology)
        shown[heading] = rows[keys].merge(other, "left", keys)["median"].to_numpy()
    shown["ring is no worse"] = shown["ring"] <= shown["paper"] + 2 * shown["±"].fillna(0)
    return shown.drop(columns="preset")
