"""From samples to the table that figures and findings are drawn from."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from study import catalogue, files, tables
from study.bench import records
from study.bench.records import Record

THIS_MACHINE = "this machine"
DERIVED = ("median", "low", "high", "best", "samples", "rate", "share")
ORIGIN = ("machine", "preset", "reference")
RESERVED = (*records.COLUMNS, *DERIVED, *ORIGIN)  # every column but the axes


def interval(values: Sequence[float]) -> tuple[float, float]:
    """Order statistics that hold the true median with 95% confidence; with few, the range."""
    ordered, n = sorted(values), len(values)
    tails = np.cumsum([math.comb(n, k) / 2**n for k in range(n)])
    outside = max(0, int(np.sum(tails <= 0.025)) - 1)
    return ordered[outside], ordered[-1 - outside]


def summarise(record: Record, *, reference: bool = False) -> pd.DataFrame:
    """A row for each case, variant and quantity, with its median, interval, rate and share."""
    samples = record.samples
    rows = samples[samples["sample"] == 0].drop(columns=["sample", "value"]).reset_index(drop=True)
    values = samples["value"].astype(float).groupby((samples["sample"] == 0).cumsum().to_numpy())
    bounds = np.array([interval(list(group)) for _, group in values]).reshape(-1, 2)
    rows["median"], rows["low"], rows["high"] = values.median().to_numpy(), *bounds.T
    rows["best"], rows["samples"] = values.min().to_numpy(), values.count().to_numpy()
    seconds = rows["median"].where(rows["quantity"] == "time")
    rows["rate"], rows["share"] = rows["work"] / seconds, rows["floor"] / seconds
    machine, _, preset = record.slot
    label = machine if reference else f"{machine} ({THIS_MACHINE})"
    return rows.assign(machine=label, preset=preset, reference=reference)


def _of_notebook(root: Path, experiment: str) -> list[Record]:
    found = records.find(root, experiment)
    return [each for each in found if not each.slot[2].startswith(catalogue.UNTUNED)]


def gather(experiment: str, out: Path | None = None, live: Iterable[Record] = ()) -> pd.DataFrame:
    """The reference results, with the latest of this machine's beside them.

    Reference records from machines with no GPU are left out when there are local ones.
    """
    stored = _of_notebook(out / "runs", experiment) if out else []
    local = records.latest([*stored, *live])
    reference = records.latest(_of_notebook(files.REFERENCE, experiment))
    reference.sort(key=lambda record: (not record.provenance["gpu"], record.slot[2] == "large"))
    parts = [
        summarise(record, reference=True).query("role != 'yours'")
        for record in reference
        if record.provenance["gpu"] or not local
    ]
    parts += [summarise(record) for record in local]
    empty = pd.DataFrame(columns=list(RESERVED))
    table = pd.concat(parts, ignore_index=True) if parts else empty
    table.attrs["out"] = out  # where a chart finds the logs that the user has imported
    return table


def select(table: pd.DataFrame, quantity: str = "time", **equal: Any) -> pd.DataFrame:
    """The rows of one quantity whose columns have these values, or one of a list of values."""
    chosen = table["quantity"] == quantity
    for column, value in equal.items():
        options = value if isinstance(value, list | tuple) else [value]
        chosen &= table[column].isin(options) if column in table else False
    return table[chosen]


def labels(rows: pd.DataFrame) -> list[str]:
    """Each row's axes as text. An axis reads back as floats where some cases lack it."""
    axes = sorted(column for column in rows if column not in RESERVED)
    return [
        " ".join(
            f"{axis}={row[axis]:.12g}" if isinstance(row[axis], float) else f"{axis}={row[axis]}"
            for axis in axes
            if pd.notna(row[axis])
        )
        for row in rows.to_dict("records")
    ]


def value(table: pd.DataFrame, column: str = "median", quantity: str = "time", **equal: Any) -> Any:
    """A column of the chosen row with the smallest median: the fastest. NaN if there is none."""
    rows = select(table, quantity, **equal).dropna(subset="median")
    return rows.loc[rows["median"].idxmin(), column] if len(rows) else math.nan


def speedup(table: pd.DataFrame, variant: str, **equal: Any) -> tuple[float, str]:
    """How many times faster a variant is than the fastest peer on one case, and that peer."""
    peers = {**equal, "role": "peer"}
    ratio = value(table, **peers) / value(table, variant=variant, **equal)
    return ratio, value(table, "variant", **peers)


def published(name: str, text: Sequence[str] = ()) -> pd.DataFrame:
    """A log's figures, from ``data/published/NAME.csv``."""
    return tables.read_csv(files.PUBLISHED / f"{name}.csv", text)
