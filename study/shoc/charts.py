"""SHOC's figures, each a function of the table of results."""

import numpy as np
import pandas as pd

from study import figures
from study.bench.summary import select
from study.figures import Figure
from study.shoc.benchmarks.fft import FLOPS
from study.shoc.findings import UNITS, measured, published, scores
from study.shoc.model import HASH_STEPS, SEARCH_STEPS


def _rates(table: pd.DataFrame, *cases: str) -> pd.DataFrame:
    """In 10⁹ a second. The axes are present even if no such case was measured."""
    rows = measured(table, *cases)
    axes = ("kib", "transforms", "side", "chains", "operation", "size_class")
    rows = rows.assign(**{axis: np.nan for axis in axes if axis not in rows})
    return figures.scaled(rows, 1e-9, rate=True)


def _with_ceiling(rows: pd.DataFrame, table: pd.DataFrame, name: str, scale: float) -> pd.DataFrame:
    """Set each row's ``floor`` to a ceiling of its machine, also where a cache may beat it."""
    ceilings = select(table, case="ceiling", variant=name).groupby("machine")["rate"].max()
    return rows.assign(floor=1e-9 * scale * rows["machine"].map(ceilings).astype(float))


def _labels(rows: pd.DataFrame, template: str) -> list[str]:
    """Text for each row. Adding columns of text would fail where they are empty."""
    return [template.format_map(row) for row in rows.to_dict("records")]


def _short(machine: pd.Series) -> pd.Series:
    return machine.str.replace(r"^NVIDIA |\(R\)|\(TM\)|, \d+ threads", "", regex=True)


def replication(table: pd.DataFrame) -> Figure:
    """Every published and imported figure, beside SHOC's figure today."""
    log, now = published(table), scores(table)
    then = log.assign(median=log["value"], role="published")
    then = then.assign(name=_labels(log, "{system}: {target}"))
    now = now[now["role"].eq("log") | now["backend"].eq("cpu")]
    now = now[now["variant"] != "CUDA, from Python"]
    now = now.assign(median=now["score"], machine=_short(now["machine"]))
    now = now.assign(name=_labels(now, "{machine}: {variant}"))
    rows = pd.concat([part[["case", "name", "median", "role"]] for part in (then, now)])
    rows = rows.assign(panel=[f"{case}, {UNITS[case]}" for case in rows["case"]])
    title = "The log's seven tests, then and now: the best sample, size class 1"
    figure = figures.bars(rows, "", title, name="name", by="panel", across=2)
    figure.set_figwidth(2 * (3.6 + 0.075 * min(80, rows["name"].str.len().max())))  # room for names
    return figure


def opencl(table: pd.DataFrame) -> Figure:
    """OpenCL's figure as a share of CUDA's, on each system that ran both."""
    log = published(table).rename(columns={"system": "machine", "value": "score"})
    now = scores(table).rename(columns={"variant": "target"})
    rows = pd.concat([log.assign(role="published"), now.assign(role="log")])
    keys = ["machine", "case", "role"]
    cuda, other = (rows.loc[rows["target"] == t, [*keys, "score"]] for t in ("CUDA", "OpenCL"))
    both = cuda.merge(other, on=keys)
    both = both.assign(median=100 * both["score_y"] / both["score_x"])
    both = both.sort_values("case", key=lambda case: case.map(list(UNITS).index), kind="stable")
    return figures.bars(both, "% of CUDA's figure", "OpenCL beside CUDA", name="case")


def triad(table: pd.DataFrame) -> Figure:
    labels, title = ("chunk, KiB", "GB/s"), "Triad, transfers included"
    return figures.lines(_rates(table, "Triad"), "kib", labels, title, log="x", limit="CUDA")


def memory(table: pd.DataFrame) -> Figure:
    rows = _with_ceiling(_rates(table, "Triad in memory"), table, "copy", 1)
    labels = ("each array, KiB", "GB/s")
    return figures.lines(rows, "kib", labels, "Triad in memory", log="x", limit="CUDA")


def bus(table: pd.DataFrame) -> Figure:
    rows = _rates(table, "Bus Speed Download", "Bus Speed Readback")
    rows = rows.assign(machine=_labels(rows, "{machine}: {case}"))
    return figures.lines(
        rows, "kib", ("KiB", "GB/s"), "Bus speeds", log="x", limit="CUDA", across=2
    )


def fft(table: pd.DataFrame) -> Figure:
    rows = _with_ceiling(_rates(table, "FFT kernel"), table, "copy", FLOPS / (2 * 8 * 512))
    labels, title = ("transforms", "effective GFLOPS"), "512-point FFTs, kernel time"
    return figures.lines(rows, "transforms", labels, title, log="x", limit="CUDA")


def md5(table: pd.DataFrame) -> Figure:
    rows = _rates(table, "MD5 Hash", "MD5 search")
    rows = rows.assign(steps=np.where(rows["case"] == "MD5 Hash", HASH_STEPS, SEARCH_STEPS))
    rows = rows.assign(
        machine=_labels(rows, "{machine}, class {size_class:.0f}"),
        variant=_labels(rows, "{variant}, {steps} steps"),
    )
    return figures.bars(rows, "GHash/s", "MD5: full hashing, and search", across=2)


def flops(table: pd.DataFrame) -> Figure:
    rows = _rates(table, "Max SP Flops")
    rows = rows.assign(machine=_labels(rows, "{machine}: {operation}"))
    labels = ("independent chains", "GFLOPS")
    figure = figures.lines(rows, "chains", labels, "Max SP Flops", log="", limit="CUDA")
    for panel in figure.axes:
        panel.set(ylim=(0, 1.08 * panel.dataLim.ymax), xticks=rows["chains"].unique())
    return figure


def texture(table: pd.DataFrame) -> Figure:
    rows = _rates(table, "Texture Read Bandwidth", "Texture, four channels")
    read = np.where(rows["case"] == "Texture Read Bandwidth", "one channel", "four channels")
    rows = rows.assign(variant=_labels(rows.assign(read=read), "{variant}, {read}"))
    labels, title = ("side, texels", "GB/s, at 16 bytes a fetch"), "Texture reads"
    return figures.lines(rows, "side", labels, title, log="x")


CHARTS = {
    f.__name__: f for f in (replication, opencl, triad, memory, bus, fft, md5, flops, texture)
}
