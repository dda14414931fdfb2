"""What each experiment's ``findings.py`` reports, given one machine's table."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from study.bench.summary import speedup


class Target(NamedTuple):
    """A speed goal and what was measured. NaN means that the records do not hold the case."""

    case: str
    goal: float
    measured: float
    unit: str  # names the baseline, as in "× CUDA C graph"
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.measured <= self.goal if self.at_most else self.measured >= self.goal


def lead(table: pd.DataFrame, label: str, goal: float, variant: str, **equal: Any) -> Target:
    """A variant's speed over that of the fastest peer on one case, as a target that names it."""
    ratio, peer = speedup(table, variant, **equal)
    return Target(label, goal, ratio, f"× {peer}")


class Claim(NamedTuple):
    """One published figure beside today's, all in the log's unit. NaN where there is none."""

    figure: str
    unit: str
    higher_is_better: bool
    then: float
    now: float  # the log's algorithm on this machine
    best: float  # the study's best
    peer: float
    ceiling: float
    verdict: str  # on the log's claim


def by_machine(
    table: pd.DataFrame, find: Callable[[pd.DataFrame], Sequence[Target] | Sequence[Claim]]
) -> pd.DataFrame:
    """An experiment's ``targets`` or ``claims`` for each machine, without the unmeasured ones."""
    rows = []
    for machine, part in table.groupby("machine", sort=False):
        for item in find(part):
            row = {"machine": machine, **item._asdict()}
            if isinstance(item, Target) and not math.isnan(item.measured):
                goal = f"{'≤' if row.pop('at_most') else '≥'} {item.goal:g}"
                rows.append(row | {"goal": goal, "met": item.met})
            elif isinstance(item, Claim) and not (math.isnan(item.now) and math.isnan(item.best)):
                rows.append(row)
    return pd.DataFrame(rows)
