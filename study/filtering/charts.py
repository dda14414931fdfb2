"""The filter's figures, each a function of the table of results."""

import numpy as np
import pandas as pd

from study import figures
from study.bench.summary import published, select, value
from study.figures import Figure
from study.filtering.replay import STAGES


def _titled(rows: pd.DataFrame, split: bool = True) -> pd.DataFrame:
    """A panel for each machine and length, with the CPU apart from the GPU."""
    if rows.empty:
        return rows
    side = np.where(split & (rows["backend"] == "cpu"), ": CPU", "")
    return rows.assign(machine=rows["machine"] + side + rows["n"].map("\nn = {:,.0f}".format))


def _timed(table: pd.DataFrame, case: str) -> pd.DataFrame:
    return figures.scaled(select(table, case=case).query("status != 'skipped'"), 1e3)


def _stages(table: pd.DataFrame, kind: str, shown: tuple[str, ...]) -> Figure:
    log = published("filter")
    then = log.assign(quantity=log["stage"], median=log["ms"], variant=log["device"])
    then = then.assign(machine="The log", n=log["values"], backend="")
    now = table[(table["case"] == "replay") & (table["preset"] != "large")]
    rows = pd.concat([then, figures.scaled(now, 1e3)])
    rows = rows[rows["variant"].str.startswith(kind) & rows["quantity"].isin(shown)]
    title = f"The log's stages on a {kind}, then and now. Each panel has its own scale"
    return figures.stages(_titled(rows), "ms", title)


def stages(table: pd.DataFrame) -> Figure:
    return _stages(table, "GPU", STAGES)


def cpu_stages(table: pd.DataFrame) -> Figure:
    return _stages(table, "CPU", ("alloc", "filter", "free"))


def ladder(table: pd.DataFrame) -> Figure:
    return figures.bars(_titled(_timed(table, "log")), "ms", "The ladder", log=True)


def transfers(table: pd.DataFrame) -> Figure:
    rows = _titled(_timed(table, "transfer"))
    return figures.bars(rows, "ms", "From host memory and back", log=True, across=2)


def sizes(table: pd.DataFrame) -> Figure:
    labels, title = ("values", "ms"), "Time against size"
    return figures.lines(_timed(table, "size"), "n", labels, title, limit="correlate")


def passes(table: pd.DataFrame) -> Figure:
    rows, title = _titled(_timed(table, "passes"), split=False), "Time against passes"
    return figures.lines(rows, "passes", ("passes", "ms"), title, limit="correlate")


def filters(table: pd.DataFrame) -> Figure:
    """For each filter, the solver and the fastest peer."""
    rows = _titled(_timed(table, "filters").dropna(subset="median").query("variant != 'folded'"))
    if len(rows):
        signs = np.where(rows["signs"] == "positive", "", ", ±")
        label = rows["taps"].map("{:.0f} taps".format) + rows["passes"].map(" × {:.0f}".format)
        rows = rows.assign(label=label + signs)
        rows = rows.loc[rows.groupby(["machine", "label", "role"], sort=False)["median"].idxmin()]
        library = rows["variant"].str.removeprefix("CPU ")
        rows = rows.assign(variant=rows["label"].where(rows["role"] == "ours", library))
    return figures.bars(rows, "ms", "Other filters, each above its fastest peer", log=True)


def several_cards(table: pd.DataFrame) -> Figure:
    """A model, from one card's measurements: work divides evenly, and the halos cost nothing."""
    modelled = []
    for machine, own in table.groupby("machine", sort=False):
        moved = select(own, case="transfer", variant="pinned, overlapped").dropna(subset="median")
        for row in moved.nlargest(1, "n").itertuples() if len(moved) else ():
            kernel = value(own, case=["size", "log"], variant="correlate", n=row.n)
            for cards in range(1, 5):
                seconds = {
                    "pinned, one bus for all": row.median,
                    "pinned, a bus each": row.median / cards,
                    "data already on the cards": kernel / cards,
                }
                where = {"machine": f"{machine}\nn = {row.n:,.0f}", "cards": cards}
                modelled += [where | {"variant": k, "median": 1e3 * v} for k, v in seconds.items()]
    rows = pd.DataFrame(modelled, columns=["machine", "cards", "variant", "median"])
    title = "A model of several GPUs. Only the points at one card are measured"
    figure = figures.lines(rows, "cards", ("cards", "ms, modelled"), title, log="y")
    for panel in figure.axes:
        panel.set_xticks(range(1, 5))
    return figure


CHARTS = {
    f.__name__: f
    for f in (stages, cpu_stages, ladder, transfers, sizes, passes, filters, several_cards)
}
