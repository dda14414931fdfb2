"""From the records of ``study bench`` to ratios over the peers, and what they add up to."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from study import catalogue
from study.bench import records, summary
from study.bench.summary import value

WAY = ["function", "options", "on", "arrays", "dtype"]
DRAW = [*WAY, "kind", "size"]
COSTS = ["cold call", "host memory", "device memory", "data"]
COLUMNS = ["machine", "experiment", *DRAW, "ratio", "seconds", "peer", "peer share", "work", *COSTS]
NEAR_CEILING = 0.5  # a peer above this share of a ceiling cannot be beaten twice over


def _ratio(rows: pd.DataFrame) -> dict[str, Any]:
    seconds = value(rows, role="ours")
    return {
        "ratio": value(rows, role="peer") / seconds,
        "seconds": seconds,
        "peer": value(rows, "variant", role="peer"),
        "peer share": value(rows, "share", role="peer"),
        "work": value(rows, "work", role="ours"),
    } | {cost: value(rows, quantity=cost) for cost in COSTS}


def ratios(found: Iterable[records.Record]) -> pd.DataFrame:
    """A row for each draw in the latest of these records, the worst ratio first."""
    rows = []
    for record in records.latest(found):
        machine, experiment, preset = record.slot
        if preset.startswith(catalogue.UNTUNED):
            table = summary.summarise(record).query("case != 'ceiling'")
            table = table.rename(columns={"case": "function"})
            labels = table.reindex(columns=DRAW).astype(object).fillna("").astype(str)
            for key, part in table.groupby([labels[name] for name in DRAW], sort=False):
                draw = dict(zip(DRAW, key, strict=True))
                if draw["kind"] == "notebook" and "peer" not in set(part["role"]):
                    continue  # the notebook raced nothing on this back end
                rows.append({"machine": machine, "experiment": experiment} | draw | _ratio(part))
    return pd.DataFrame(rows, columns=COLUMNS).sort_values("ratio", ignore_index=True)


def _growth(rows: pd.DataFrame) -> tuple[float, float]:
    """How much faster than the job itself time and memory grow, at worst, at ten times the size."""
    rows = rows.assign(memory=rows["host memory"] + rows["device memory"])
    small, large = (rows[rows["kind"] == kind].set_index(WAY) for kind in ("base", "tenfold"))
    measures = ["seconds", "work", "memory", "data"]
    grown = large[measures].astype(float) / small[measures].astype(float)
    job = grown[["work", "data"]].max(axis="columns")
    return (grown["seconds"] / grown["work"]).max(), (grown["memory"] / job).max()


def _geometric_mean(values: pd.Series) -> float:
    return math.exp(np.log(values.astype(float)).mean())


def totals(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each machine, solver and back end."""
    rows = []
    for key, part in table.groupby(["machine", "on", "experiment"]):
        far = part[~(part["peer share"] > NEAR_CEILING)]
        time, memory = _growth(part)
        rows.append(
            dict(zip(["machine", "on", "experiment"], key, strict=True))
            | {"cases": len(part), "behind": int((part["ratio"] < 1).sum())}
            | {"worst": part["ratio"].min(), "geometric mean": _geometric_mean(far["ratio"])}
            | {"mean of all": _geometric_mean(part["ratio"])}
            | {"slowest first call, s": part["cold call"].max()}
            | {"time growth": time, "memory growth": memory}
        )
    return pd.DataFrame(rows)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """The ratios under headings for a reader."""

    def joined(*names: str) -> list[str]:
        return [", ".join(filter(None, parts)) for parts in table[list(names)].to_numpy()]

    return pd.DataFrame(
        {
            "× peer": table["ratio"],
            "call": table["experiment"] + ": " + table["function"],
            "job": joined("kind", "size", "options"),
            "way in": joined("on", "arrays", "dtype"),
            "ms": 1e3 * table["seconds"],
            "fastest peer": table["peer"].fillna("none"),
            "its % of a ceiling": (100 * table["peer share"].astype(float)).round(),
            "first call, s": table["cold call"],
            "host MB": table["host memory"] / 1e6,
            "device MB": table["device memory"].where(table["on"] == "GPU") / 1e6,
        }
    )
