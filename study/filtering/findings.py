"""The filter's speed targets and published claims, from one machine's table."""

import math
from collections import defaultdict
from typing import Any

import pandas as pd

from study.bench.summary import published, select, value
from study.bench.verdicts import Claim, Target, lead
from study.filtering.experiment import WIDE_REACH

SMALL, LARGE = 1 << 22, 1 << 28
DEFAULT: dict[str, Any] = {"taps": 3, "passes": 100, "signs": "positive"}
KEYS = ("case", "n", "taps", "passes", "signs")


def _against_peer(table: pd.DataFrame, label: str, goal: float, **equal: Any) -> Target:
    backend = equal.pop("backend", "cuda")
    variant = "CPU correlate" if backend == "cpu" else "correlate"
    return lead(table, label, goal, variant, backend=backend, **equal)


def _worst(kind: str, found: list[Target]) -> Target:
    worst = min(found, key=lambda target: target.measured)
    return worst._replace(case=f"the worst of {len(found)} {kind} ({worst.case})")


def _sweeps(table: pd.DataFrame) -> list[Target]:
    copy, fma = (value(table, "rate", case="ceiling", variant=v) for v in ("copy", "fp32"))
    rows = select(table, case=["size", "passes", "filters"], variant="correlate")
    groups: dict[str, list[Target]] = defaultdict(list)
    for row in rows.dropna(subset="median").itertuples():
        label = f"n = {row.n:,.0f}, {row.taps:.0f} taps × {row.passes:.0f}"
        reach, equal = (row.taps - 1) * row.passes, {key: getattr(row, key) for key in KEYS}
        race = _against_peer(table, label, 2, **equal)
        if row.passes == 1 and row.taps <= 9 and row.n == LARGE:
            share = 100 * 8 * row.n / row.median / copy
            groups["single passes"].append(Target(label, 85, share, "% of the copy rate"))
        if reach <= WIDE_REACH:
            kind = "other lengths" if row.signs == "positive" else "filters of mixed sign"
            brief = row.n * (reach + 64) < 100 * SMALL  # Python's call outlasts the kernel
            groups["brief calls" if brief else kind].append(race)
        elif row.case == "filters":
            share = 100 * row.n * (reach + 1) / value(table, variant="folded", **equal) / fma
            groups["wider direct sums"].append(Target(label, 70, share, "% of the FMA ceiling"))
            groups["wider filters"].append(race._replace(goal=1))
    return [_worst(kind, found) for kind, found in groups.items()]


def targets(table: pd.DataFrame) -> list[Target]:
    def race(label: str, goal: float, **equal: Any) -> Target:
        return _against_peer(table, label, goal, **DEFAULT, **equal)

    return [
        race("2²² values, 3 taps × 100", 4, case="log", n=SMALL),
        race("2²⁸ values, 3 taps × 100", 4, case=["log", "size"], n=LARGE),
        *_sweeps(table),
        race("NumPy in and out, 2²⁸ values", 2, case="transfer", n=LARGE),
        race("CPU, 2²² values, 3 taps × 100", 2, case="log", n=SMALL, backend="cpu"),
    ]


def claims(table: pd.DataFrame) -> list[Claim]:
    """Each stage of the log, taking the best of its four cards."""
    log, same = published("filter"), {"n": SMALL, **DEFAULT}
    nothing = (math.nan, math.nan, math.nan)
    then = log.groupby([log["device"].str[:3], "stage"])["ms"].min()

    def now(device: str, stage: str) -> float:
        parts = ("load", "filter", "unload") if stage == "run" else (stage,)
        equal = {"case": "replay", "variant": "GPU 0" if device == "GPU" else device, **same}
        return 1e3 * sum(value(table, "median", part, **equal) for part in parts)

    def race(case: str, variant: str, backend: str) -> tuple[float, float, float]:
        equal = {"case": case, "backend": backend, **same}
        best, floor = (value(table, c, variant=variant, **equal) for c in ("median", "floor"))
        return 1e3 * best, 1e3 * value(table, role="peer", **equal), 1e3 * floor

    def bus(way: str) -> tuple[float, float, float]:
        return math.nan, math.nan, 4e3 * SMALL / value(table, "rate", case="ceiling", variant=way)

    guess, unit = "reconstructed: its weights are unknown", "consistent, but its GB/s are GiB/s"
    rows = [
        ("CPU", "alloc", nothing, "replayed"),
        ("CPU", "filter", race("log", "CPU correlate", "cpu"), guess),
        ("CPU", "free", nothing, "replayed"),
        ("GPU", "alloc", nothing, "replayed"),
        ("GPU", "load", bus("upload"), unit),
        ("GPU", "filter", race("log", "correlate", "cuda"), guess),
        ("GPU", "unload", bus("download"), unit),
        ("GPU", "run", race("transfer", "correlate", "cuda"), "each card did the whole array"),
        ("GPU", "free", nothing, "replayed"),
    ]
    return [
        Claim(f"{kind} {stage}", "ms", False, then[kind, stage], now(kind, stage), *today, verdict)
        for kind, stage, today, verdict in rows
    ]
