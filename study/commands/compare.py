"""``study compare``: two records or machines side by side."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from study import catalogue, files
from study.bench import records, summary
from study.bench.records import Record
from study.figures import number

# An interval covers the scatter within one run. Runs also drift, which no sample shows.
DRIFT = 0.02
KEYS = ["experiment", "case", "axes", "variant", "backend"]
NOISE = "within noise"


def _words(text: str) -> str:
    return re.sub(r"\((r|tm)\)|[\W_]", "", text.lower())


def _under(folder: Path) -> list[Record]:
    """The records at or below a folder, oldest first. Drafts are hidden, and are no records."""
    parts = [*folder.rglob(records.PROVENANCE), *folder.rglob(records.SAMPLES)]
    shown = {p.parent for p in parts if not p.parent.name.startswith(".")}
    return records.oldest_first(map(records.read, shown))


def choose(side: str, out: Path) -> list[Record]:
    """One machine's latest records, named by a path or by part of the machine's name."""
    path = Path(side)
    if side and path.exists():
        found = _under(path.parent if path.name in (records.PROVENANCE, records.SAMPLES) else path)
        if not found:
            raise ValueError(f"{side} holds no record")
    else:
        reference = records.find(files.REFERENCE)
        # The reference has first claim on a name, so it can be set against the same card here.
        published = {record.slot[0] for record in reference}
        every = reference + [r for r in records.find(out / "runs") if r.slot[0] not in published]
        found = [record for record in every if _words(side) == _words(record.slot[0])]
        found = found or [record for record in every if _words(side) in _words(record.slot[0])]
        if not found:
            known = list(dict.fromkeys(record.slot[0] for record in every))
            catalogue.require_known("record or machine", side, known)
    if len(machines := sorted({record.slot[0] for record in found})) > 1:
        raise ValueError(f"{side!r} could mean {' or '.join(map(repr, machines))}: name one")
    return records.latest(found)


def _timings(found: list[Record]) -> pd.DataFrame:
    """A row for each timed variant, with its axes as one label."""
    parts = []
    for record in found:
        rows = summary.select(summary.summarise(record)).dropna(subset="median")
        rows = rows.assign(
            experiment=record.slot[1], axes=pd.array(summary.labels(rows), dtype=object)
        )
        parts.append(rows[[*KEYS, "work", "median", "low", "high"]])
    return pd.concat(parts).drop_duplicates(KEYS, keep="last")


def differences(a: list[Record], b: list[Record]) -> pd.DataFrame:
    """The timings that both sides hold. ``ratio`` is how many times faster B is than A."""
    both = _timings(a).merge(_timings(b), on=KEYS, suffixes=(" a", " b"))
    both["scale"] = (both["work a"] / both["work b"]).fillna(
        1
    )  # ceilings suit their work to a card
    for column in ("median b", "low b", "high b"):
        both[column] *= both["scale"]
    both["ratio"] = both["median a"] / both["median b"]
    apart = [both[f"low {x}"] > (1 + DRIFT) * both[f"high {y}"] for x, y in ("ab", "ba")]
    return both.assign(verdict=np.select(apart, ["B is faster", "B is slower"], NOISE))


def _cell(row: dict[str, float], side: str) -> str:
    median, low, high = (number(1e3 * row[f"{name} {side}"]) for name in ("median", "low", "high"))
    scaled = "*" * (side == "b" and not np.isclose(row["scale"], 1))
    return f"{median} ({low} … {high}){scaled}"


def compare(first: str, second: str, out: Path) -> None:
    a, b = choose(first, out), choose(second, out)
    both = differences(a, b)
    if both.empty:
        raise ValueError(f"{first} and {second} have no timed case in common")
    for side, found in (("A", a), ("B", b)):
        presets = ", ".join(dict.fromkeys(record.slot[2] for record in found))
        print(f"{side}: {found[0].slot[0]}; {presets}; {found[-1].provenance['created'][:19]}")
    lines = [["", "A, ms (interval)", "B, ms (interval)", "A / B", ""]]
    for keys, part in both.groupby(KEYS[:3], sort=False):
        lines.append(["\n" + " ".join(keys).strip()])
        shared = part["variant"].duplicated(keep=False)
        for row, twin in zip(part.to_dict("records"), shared, strict=True):
            name = f"  {row['variant']}" + f" ({row['backend']})" * twin
            lines.append(
                [name, *(_cell(row, s) for s in "ab"), number(row["ratio"]), row["verdict"]]
            )
    widths = [max(len(line[i]) for line in lines if len(line) > 1) for i in range(5)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    print(f"\n{(both['verdict'] != NOISE).sum()} of {len(both)} differences exceed the noise.")
    if not np.allclose(both["scale"], 1):
        print("* B did another amount of work, and is scaled to A's.")
    if alone := len(_timings(a)) + len(_timings(b)) - 2 * len(both):
        print(f"{alone} timings are on one side only.")
