"""The experiments' findings side by side. Everything here is read from records."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from study import catalogue, figures, files
from study.bench import records, summary, verdicts
from study.figures import COLOURS, Figure, number

NOTEBOOK = "00_overview.ipynb"
HEADINGS = {
    "then": "published",
    "now": "same algorithm today",
    "best": "this study",
    "peer": "fastest peer",
    "ceiling": "ceiling",
}
MARKS: dict[str, dict[str, Any]] = {  # how each of a claim's values is drawn
    "now": {"marker": "o", "color": COLOURS["log"], "markersize": 9},
    "peer": {"marker": "D", "color": COLOURS["peer"], "markersize": 5.5},
    "best": {"marker": "o", "color": COLOURS["ours"], "markersize": 6.5},
    "ceiling": {"marker": "|", "color": "black", "markersize": 9, "markeredgewidth": 1.5},
}


def _collect(finding: str, columns: Iterable[str], out: Path | None) -> pd.DataFrame:
    rows = []
    for name in catalogue.notebooks():
        find = getattr(catalogue.room(name, "findings"), finding)
        table = verdicts.by_machine(summary.gather(name, out), find)
        rows += table.assign(experiment=name).to_dict("records")
    return pd.DataFrame(rows, columns=["experiment", "machine", *columns])


def targets() -> pd.DataFrame:
    """Every speed goal beside what the reference machines measured."""
    return _collect("targets", ["case", "goal", "measured", "unit", "met"], None)


def claims(out: Path | None = None) -> pd.DataFrame:
    """Every published figure beside today's, for the reference machines and any in ``out``."""
    rows = _collect("claims", verdicts.Claim._fields, out)
    return rows.astype(dict.fromkeys(HEADINGS, float) | {"higher_is_better": bool})


def gain(rows: pd.DataFrame, of: str, over: str) -> pd.Series:
    """How many times faster one of each claim's values is than another."""
    return (rows[of] / rows[over]).where(rows["higher_is_better"], rows[over] / rows[of])


def on_cards(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the reference machines that have no GPU, unless no reference machine has one."""
    has_gpu = {r.slot[0]: bool(r.provenance["gpu"]) for r in records.find(files.REFERENCE)}
    if not any(has_gpu.values()):
        return rows
    return rows[[has_gpu.get(machine, True) for machine in rows["machine"]]] if len(rows) else rows


def headline(rows: pd.DataFrame) -> pd.DataFrame:
    """Each experiment's widest and narrowest lead over a peer, so neither is picked to flatter.

    Where several published figures answer to one result, the fastest of them stands for all.
    An experiment with no peer on its published figures shows the largest of them.
    """
    rows = on_cards(rows)
    rows = rows.assign(lead=gain(rows, "best", "peer"), gain=gain(rows, "best", "then"))
    distinct = rows.sort_values("gain", kind="stable")
    distinct = distinct.drop_duplicates(["machine", "experiment", "unit", "best"]).sort_index()
    chosen = set()
    for _, part in distinct.groupby(["machine", "experiment"]):
        leads = part["lead"].dropna()
        chosen |= {leads.idxmax(), leads.idxmin()} if len(leads) else {part["then"].idxmax()}
    return rows.loc[sorted(chosen)]


def readable(rows: pd.DataFrame, *, verdict: bool = True) -> pd.DataFrame:
    """Claims under headings for a reader. The machine is named only if there are several."""
    shown = rows.assign(**{"× peer": gain(rows, "best", "peer")}).rename(columns=HEADINGS)
    columns = ["experiment", "figure", "unit", *HEADINGS.values(), "× peer"]
    return shown[["machine"] * (rows["machine"].nunique() > 1) + columns + ["verdict"] * verdict]


def machines() -> pd.DataFrame:
    """The hardware and the versions of the reference records, a column for each machine."""
    found = records.latest(records.find(files.REFERENCE))
    rows = []
    for facts in sorted((record.provenance for record in found), key=lambda f: not f["gpu"]):
        row = {"GPU": "none", "CPU": f"{facts['cpu']['name']}, {facts['cpu']['threads']} threads"}
        if card := facts["gpu"]:
            size = f"{card['multiprocessors']} multiprocessors, {card['memory'] / 2**30:.0f} GiB"
            row["GPU"] = f"{card['name']}, {size}"
            row["driver"] = "{}, CUDA {}.{}".format(card["driver"] or "unknown", *card["cuda"])
        row |= {"system": f"{facts['system']} {facts['cpu']['architecture']}"}
        row |= {"presets": facts["preset"], "date": facts["created"][:10], **facts["versions"]}
        rows += [(facts["machine"], fact, value) for fact, value in row.items()]
    table = pd.DataFrame(rows, columns=["machine", "", "value"]).drop_duplicates()
    table = table.pivot_table("value", "", "machine", "; ".join, fill_value="–", sort=False)
    return table.rename_axis(columns=None).reset_index()


def _against_the_log(panel: Axes, rows: pd.DataFrame) -> None:
    """A line from the published figure to the same algorithm today, and on to the study's best."""
    at, gains = np.arange(len(rows)), {value: gain(rows, value, "then") for value in MARKS}
    panel.axvline(1, color=COLOURS["published"], label=HEADINGS["then"])
    panel.hlines(at, 1, gains["now"], COLOURS["log"], linewidth=2.5)
    panel.hlines(at, gains["now"].fillna(1), gains["best"], COLOURS["ours"], linewidth=2.5)
    for value, mark in MARKS.items():
        panel.plot(gains[value], at, linestyle="", label=HEADINGS[value], **mark)
    best = gains["best"].fillna(gains["now"])
    _label(panel, best, best, (0, 9), ha="center", fontsize=8.5, color=COLOURS["ours"])
    panel.set(xlabel="times the published speed")
    figures.logarithmic(panel, "x")


def _against_the_peer(panel: Axes, rows: pd.DataFrame) -> None:
    at, lead = np.arange(len(rows)), gain(rows, "best", "peer")
    panel.barh(at, lead - 1, 0.55, left=1, color=COLOURS["ours"])
    panel.axvline(1, color=COLOURS["peer"])
    _label(panel, lead, lead.clip(lower=1), (5, 0))
    ends = [1, 2, *lead.dropna()]
    figures.logarithmic(panel, "x")
    panel.set(xlabel="times the fastest peer's speed", xlim=(0.8 * min(ends), 2 * max(ends)))


def _label(panel: Axes, values: pd.Series, ends: pd.Series, offset: Any, **font: Any) -> None:
    for y, (value, end) in enumerate(zip(values, ends, strict=True)):
        if np.isfinite(value):
            text = f"{number(value)}×"
            panel.annotate(text, (end, y), offset, textcoords="offset points", va="center", **font)


@figures.styled
def chart(rows: pd.DataFrame, title: str = "Published GPU results, then and now") -> Figure:
    """A row for each claim: its gain since publication, and its lead over the fastest peer."""
    groups = [part for _, part in rows.groupby("machine", sort=False)]
    if not groups:
        return figures.panels(0, title, height=1.5)[0]
    heights = [0.7 + 0.38 * len(part) for part in groups]
    figure = Figure(figsize=(11, 0.8 + sum(heights)))
    figure.suptitle(title, x=0.01, horizontalalignment="left")
    axes = figure.subplots(
        len(groups), 2, sharey="row", squeeze=False, width_ratios=(5, 2), height_ratios=heights
    )
    for (left, right), part in zip(axes, groups, strict=True):
        _against_the_log(left, part)
        _against_the_peer(right, part)
        left.set_yticks(range(len(part)), part["experiment"] + ": " + part["figure"])
        left.set(title=part["machine"].iloc[0], ylim=(len(part) - 0.6, -0.6))
        starts = np.flatnonzero(part["experiment"] != part["experiment"].shift())
        for panel in (left, right):
            panel.grid(axis="x")
            panel.tick_params(axis="y", length=0)
            for first, last in list(zip(starts, [*starts[1:], len(part)], strict=True))[::2]:
                panel.axhspan(first - 0.6, last - 0.6, color="#f4f4f4", zorder=0)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
