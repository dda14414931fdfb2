"""The swarm's speed targets and published claims, from one machine's table."""

import math
from typing import Any

import pandas as pd

from study.bench.summary import published, select, value
from study.bench.verdicts import Claim, Target, lead

GOALS = {(64, 30): 4, (1024, 30): 2.5, (65536, 100): 2.5, (10000, 10000): 2}
OWN = ("own loop", "own NumPy")  # the notebook's two spellings of Rastrigin's function


def targets(table: pd.DataFrame) -> list[Target]:
    def against_peer(size: Any, goal: float, variant: str, prefix: str = "") -> Target:
        case = "cpu" if variant.startswith("CPU") else "race"
        label = f"{prefix}{size[0]:.0f} × {size[1]:.0f}"
        return lead(table, label, goal, variant, case=case, particles=size[0], dimensions=size[1])

    rows = select(table, case="race", variant="minimize").reindex(
        columns=["particles", "dimensions"]
    )
    others = [size for size in rows.itertuples(index=False, name=None) if size not in GOALS]
    return [
        *(against_peer(size, goal, "minimize") for size, goal in GOALS.items()),
        *(against_peer(size, 2, "minimize") for size in others),
        *(
            against_peer(size, 2, variant, f"{variant}, ")
            for variant in OWN
            for size in ((1024, 30), (65536, 100))
        ),
        against_peer((1024, 30), 2, "CPU minimize", "CPU, "),
    ]


def claims(table: pd.DataFrame) -> list[Claim]:
    """Each run's total, and the last run's other timers."""
    log, found = published("pso").set_index("run"), []

    def claim(run: int, timer: str, figure: str, verdict: str, best: float = math.nan) -> Claim:
        now = 1e3 * value(table, quantity="timer", case="timers", variant=timer, run=run)
        then, label = log.loc[run, f"{timer}_ms"], f"run {run}, {figure}"
        return Claim(label, "ms", False, then, now, best, math.nan, math.nan, verdict)

    for run in log.index:
        best = 1e3 * value(table, case="log", run=run, role="ours")
        found.append(claim(run, "total", "total", "plausible; the size is inferred", best))
    return [
        *found,
        claim(3, "create", "random numbers", "holds: the host dominates"),
        claim(3, "copy", "copying them", "plausible"),
        claim(3, "function", "GPU function", "too short: launches only"),
        claim(3, "kernel", "kernel", "impossible: needs 23 TB/s"),
    ]
