"""The wave solver's speed targets and published claims, from one machine's table."""

import math
from typing import Any

import pandas as pd

from study.bench.summary import published, select, value
from study.bench.verdicts import Claim, Target, lead
from study.wave.experiment import CPU_TARGETS, GRAPH, STAGES, TARGETS

GOALS = dict(zip(TARGETS, (2, 3, 2, 2), strict=True))
VERDICTS = {
    "window_function": "includes compiling the kernel",
    "create_vector_field": "vertices for drawing, not velocities",
}


def _axes(shape: Any) -> dict[str, Any]:
    return dict(zip(("nz", "nx", "ny"), shape, strict=True))


def _name(shape: Any) -> str:
    return " × ".join(f"{n:.0f}" for n in shape)


def targets(table: pd.DataFrame) -> list[Target]:
    """Whole calls. A graph is no rival here: it can neither take nor return a new array."""
    calls = table[table["variant"] != GRAPH.name]

    def against_peer(label: str, goal: float, variant: str, case: str, shape: Any) -> Target:
        return lead(calls, label, goal, variant, case=case, **_axes(shape))

    def against_plain(shape: Any, goal: float) -> Target:
        plain = calls[calls["variant"] != "CuPy, tuned"]
        label = f"{_name(shape)}, untuned peers"
        return lead(plain, label, goal, "potential", case="size", **_axes(shape))

    rows = select(calls, case=["size", "plane"], variant="potential").dropna(subset="median")
    others = [(row.case, (row.nz, row.nx, row.ny)) for row in rows.itertuples()]
    others = [(case, shape) for case, shape in others if shape not in GOALS]
    swept = [
        against_peer(
            f"the worst of {len(others)} others ({_name(shape)})", 1, "potential", case, shape
        )
        for case, shape in others
    ]
    return [
        *(
            against_peer(_name(shape), goal, "potential", "size", shape)
            for shape, goal in GOALS.items()
        ),
        *(against_plain(shape, goal) for shape, goal in GOALS.items()),
        *sorted(swept, key=lambda target: target.measured)[:1],
        *(against_peer(f"CPU, {_name(s)}", 1.5, "CPU potential", "cpu", s) for s in CPU_TARGETS),
    ]


def claims(table: pd.DataFrame) -> list[Claim]:
    """The three stages that compute φ, together; then each stage on its own."""
    then = published("wave").set_index("stage")["microseconds"]
    shape, nan = _axes(TARGETS[0]), math.nan
    now = {
        s: 1e6 * value(table, quantity=s, case="log", backend="cuda", **shape) for s in then.index
    }
    calls, solving = table[table["variant"] != GRAPH.name], list(STAGES[:3])
    best = 1e6 * value(calls, variant="potential", case="size", **shape)
    peer = 1e6 * value(calls, role="peer", case="size", **shape)
    totals = float(then[solving].sum()), sum(now[stage] for stage in solving)
    whole = Claim(
        "potential", "µs", False, *totals, best, peer, nan, "wrong field: −11.75 × Airy's"
    )
    return [whole] + [
        Claim(s, "µs", False, then[s], now[s], nan, nan, nan, VERDICTS.get(s, "replayed"))
        for s in then.index
    ]
