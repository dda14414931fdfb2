"""The stencil's speed targets and published claims, from one machine's table."""

import math
from typing import Any

import pandas as pd

from study.bench.summary import published, select, value
from study.bench.verdicts import Claim, Target, lead

LOG: dict[str, Any] = {"case": "log", "n": 1024, "steps": 23173, "dtype": "float64"}


def targets(table: pd.DataFrame) -> list[Target]:
    sizes = select(table, case="size", variant="simulate").dropna(subset="median")
    swept = [
        lead(
            table, f"the worst of {len(sizes)} sizes (n = {n:.0f})", 2, "simulate", case="size", n=n
        )
        for n in sizes.get("n", ())
    ]
    first = value(table, quantity="compile", variant="resident", **LOG)
    return [
        lead(table, "n = 1024, T = 100", 2.5, "simulate", **LOG),
        lead(table, "n = 8192", 3.5, "simulate", case="size", n=8192),
        *sorted(swept, key=lambda target: target.measured)[:1],
        lead(table, "CPU, n = 400", 3, "CPU threaded", case="cpu", n=400),
        lead(table, "CPU, n = 2048", 3, "CPU threaded", case="cpu", n=2048),
        Target("compiling for n = 1024", 10, first, "s", at_most=True),
    ]


def claims(table: pd.DataFrame) -> list[Claim]:
    """The serial run, and each of the four variants at its best block size."""
    log, found = published("stencil"), []
    best = value(table, variant="simulate", **LOG), value(table, role="peer", **LOG)
    ceiling = value(table, "floor", variant="simulate", **LOG)
    for family, runs in log[log["variant"].str.match(r"v\d")].groupby(log["variant"].str[:2]):
        now = value(table, variant=list(runs["variant"]), **LOG)
        cause = "its tile is misindexed" if family == "v4" else "an edge is never updated"
        then = runs["seconds"].min()
        found.append(Claim(family, "s", False, then, now, *best, ceiling, f"wrong field: {cause}"))
    opening = {"variant": "CPU serial", "case": "log", "n": LOG["n"]}  # timed on the first steps
    a_step = value(table, **opening) / value(table, "steps", **opening)
    serial = a_step * LOG["steps"], value(table, variant="CPU threaded", **LOG)
    then = log["seconds"].iloc[0]
    verdict = "wrong field: no reaction term; today's time is scaled from the opening steps"
    return [Claim("serial", "s", False, then, *serial, math.nan, math.nan, verdict), *found]
