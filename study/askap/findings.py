"""The gridder's speed targets and published claims, from one machine's table."""

from typing import Any

import pandas as pd

from study import logs
from study.askap import workload
from study.bench.summary import value
from study.bench.verdicts import Claim, Target

SIZE = 2 * workload.SUPPORT + 1
POINTS = workload.SAMPLES * SIZE**2
LOG: dict[str, Any] = {"case": "log", "data": "log", "count": workload.SAMPLES, "size": SIZE}
LOG["side"] = workload.SIDE
ORIGINAL = {"gridding": "many launches", "degridding": "a reduction a row"}
# The peer, how many times faster the solver should be, and the rate that this implies.
GOALS = {"gridding": ("CUDA C atomics", 3, 330), "degridding": ("CUDA C shuffles", 2, 460)}


def operation_of(variant: str) -> str:
    """``"gridding"`` for the log's ``"Processing: Gridding"``."""
    return variant.removeprefix("Processing: ").lower()


def targets(table: pd.DataFrame) -> list[Target]:
    found = []
    for operation, (peer, ratio, rate) in GOALS.items():
        ours, theirs = (
            value(table, "rate", operation=operation, variant=name, **LOG)
            for name in ("solver", peer)
        )
        case = f"{operation}, sort included"
        found.append(Target(case, ratio, ours / theirs, f"× {peer}"))
        found.append(Target(case, rate, ours / 1e9, "10⁹ points/s"))
    return found


def claims(table: pd.DataFrame) -> list[Claim]:
    found = []
    for row in logs.comparison("askap").itertuples():
        operation = operation_of(row.variant)
        keys = {"operation": operation, **LOG}
        seconds = (
            value(table, variant=ORIGINAL[operation], **keys),
            value(table, variant=["solver", "CPU threaded"], **keys),
            value(table, role="peer", **keys),
            value(table, "floor", variant="solver", **keys),
        )
        now, best, peer, ceiling = (POINTS / 1e6 / each for each in seconds)
        verdict = f"plausible, to ±{0.01 * row.value * 1e6 / POINTS:.0%}: a 10 ms clock"
        figure = f"{operation}, {row.system}"
        found.append(Claim(figure, "Mpoints/s", True, row.value, now, best, peer, ceiling, verdict))
    return found
