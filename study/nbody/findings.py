"""The N-body speed targets and published claims, from one machine's table."""

import math
from typing import Any

import pandas as pd

from study import logs
from study.bench.summary import select, value
from study.bench.verdicts import Claim, Target
from study.nbody.experiment import LOG_SIZES

PLAIN: dict[str, Any] = {"case": "forces", "dtype": "float32", "masses": "equal"}


def published(table: pd.DataFrame | None = None) -> pd.DataFrame:
    """The log's seconds, with those imported beside this table, under the kernels' names."""
    log = logs.comparison("nbody", table)
    return log.assign(variant=log["variant"].str.removeprefix("Test: "))


def targets(table: pd.DataFrame) -> list[Target]:
    def worst(label: str, goal: float, least: int, **form: Any) -> Target:
        """The smallest lead over CUDA C, among the sizes from ``least`` on."""
        case = PLAIN | form
        sizes = select(table, variant="accelerations", **case).dropna(subset="median").get("n", ())
        leads = {
            n: value(table, variant="CUDA C", n=n, **case)
            / value(table, variant="accelerations", n=n, **case)
            for n in sizes
            if n >= least
        }
        n = min(leads, key=leads.__getitem__, default=None)
        where = f"{label}, the worst N from {least:,}" + (f" ({n:,.0f})" if n else "")
        return Target(where, goal, leads.get(n, math.nan), "× CUDA C")

    def on_cpu(goal: float, dtype: str, peer: str) -> Target:
        ours, theirs = (
            value(table, case="cpu", n=8192, dtype=dtype, variant=v) for v in ("CPU pairs", peer)
        )
        return Target(f"CPU, N = 8,192, {dtype}", goal, theirs / ours, f"× {peer}")

    step = 1e6 / value(table, "rate", case="steps", n=1024, variant="simulate")
    return [
        worst("equal masses", 1.8, 131_072),
        worst("unequal masses", 1.5, 131_072, masses="unequal"),
        worst("float64", 1.5, 131_072, dtype="float64"),
        worst("float64, unequal masses", 1.5, 131_072, dtype="float64", masses="unequal"),
        worst("equal masses", 1.3, 16_384),
        Target("a step of simulate, N = 1,024", 8, step, "µs", at_most=True),
        on_cpu(6, "float32", "CPU JAX"),
        on_cpu(2, "float64", "REBOUND"),
    ]


def claims(table: pd.DataFrame) -> list[Claim]:
    """Each kernel's whole sweep. The peer and the ceiling count its forces alone."""

    def sweep(variant: str) -> float:
        return 10 * sum(value(table, case="replay", variant=variant, n=n) for n in LOG_SIZES)

    def forces(variant: str, column: str) -> float:
        return 10 * sum(value(table, column, variant=variant, n=n, **PLAIN) for n in LOG_SIZES)

    then = published().groupby("variant", sort=False)["value"].median()
    others = sweep("accelerations"), forces("CUDA C", "median"), forces("accelerations", "floor")
    found = []
    for name, seconds in then.items():
        gains = then["Original"] / seconds, sweep("Original") / sweep(name)
        verdict = "holds" if (gains[0] > 1) == (gains[1] > 1) else "reversed"
        verdict += ": {:.2f} × Original's speed then, {:.2f} × now".format(*gains)
        verdict = "the baseline" if name == "Original" else verdict
        found.append(Claim(name, "s", False, seconds, sweep(name), *others, verdict))
    return found
