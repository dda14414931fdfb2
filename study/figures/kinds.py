"""The few kinds of chart that every experiment draws its table with."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from study.figures.style import COLOURS, ROLES, Figure, logarithmic, number, panels, styled

DASHES = {"log": ":", "peer": "--"}


def scaled(rows: pd.DataFrame, factor: Any = 1.0, *, rate: bool = False) -> pd.DataFrame:
    """Put ``median``, ``low``, ``high`` and ``floor`` in the unit to be drawn.

    They become seconds × factor or, with ``rate``, work / seconds × factor.
    """
    times = rows[["median", "low", "high", "floor"]].astype(float)
    if rate:
        times = times.rdiv(rows["work"], axis=0).rename(columns={"low": "high", "high": "low"})
    return rows.assign(**{name: times[name] * factor for name in times})


def _facets(
    rows: pd.DataFrame, by: str, title: str, **size: Any
) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]]]:
    groups = list(rows.groupby(by, sort=False))
    figure, axes = panels(len(groups), title, **size)
    for panel, (name, _) in zip(axes, groups, strict=True):
        panel.set_title(str(name))
    return figure, zip(axes, (group for _, group in groups), strict=True)


def _drawable(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows with a value, and peers that failed their check, with the optional columns filled."""
    rows = rows.assign(**{c: np.nan for c in ("low", "high", "floor", "status") if c not in rows})
    return rows[rows["median"].notna() | (rows["status"] == "failed")]


@styled
def bars(
    rows: pd.DataFrame,
    label: str,
    title: str = "",
    *,
    name: str = "variant",
    by: str = "machine",
    log: bool = False,
    across: int = 3,
) -> Figure:
    """A bar for each row's ``median``, coloured by ``role``, in a panel for each value of ``by``.

    ``low`` and ``high`` give whiskers, and ``floor`` a tick where the ceiling lies.
    """
    rows = _drawable(rows)
    most = rows.groupby(by).size().max() if len(rows) else 1
    figure, facets = _facets(rows, by, title, height=1.5 + 0.24 * most, across=across)
    for panel, part in facets:
        at, values = np.arange(len(part)), part["median"].to_numpy(float)
        ends = part[["median", "high"]].astype(float).max(axis=1)
        panel.barh(at, values, color=[COLOURS[role] for role in part["role"]])
        panel.hlines(at, part["low"].to_numpy(float), part["high"].to_numpy(float), "#333333")
        panel.plot(part["floor"].to_numpy(float), at, "k|", markersize=11, markeredgewidth=1.5)
        for y, (value, end) in enumerate(zip(values, ends, strict=True)):
            if np.isnan(value):
                panel.text(0.01, y, "failed its check", transform=panel.get_yaxis_transform())
            else:
                offset: Any = {"xytext": (4, 0), "textcoords": "offset points", "va": "center"}
                backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.4}  # over a tick
                panel.annotate(number(value), (end, y), bbox=backing, **offset)
        panel.set_yticks(at, [str(each) for each in part[name]])
        panel.set(xlabel=label, ylim=(most - 0.4, -0.6), xmargin=0.16)
        panel.grid(axis="x")
        logarithmic(panel, "x" * (log and len(part) > 1))  # a lone bar would span no tick
    keys: list[Any] = [Patch(color=COLOURS[r], label=ROLES[r]) for r in rows["role"].unique()]
    if rows["floor"].notna().any():
        keys += figure.axes[0].plot([], [], "k|", markersize=11, label="measured ceiling")
    if keys:
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    return figure


@styled
def lines(
    rows: pd.DataFrame,
    x: str,
    labels: tuple[str, str],
    title: str = "",
    *,
    name: str = "variant",
    by: str = "machine",
    log: str = "xy",
    limit: str | None = None,
    across: int = 3,
) -> Figure:
    """``median`` against ``x``, a line and a band for each ``name``.

    ``limit`` names the line whose ``floor`` is drawn as the ceiling.
    """
    rows = _drawable(rows).dropna(subset="median")
    colours = {each: f"C{i}" for i, each in enumerate(rows[name].unique())}
    figure, facets = _facets(rows, by, title, height=4.6, across=across)
    for panel, part in facets:
        for each, line in part.groupby(name, sort=False):
            at, middle, low, high, floor = (
                line.sort_values(x)[[x, "median", "low", "high", "floor"]].to_numpy(float).T
            )
            dash = DASHES.get(line["role"].iloc[0], "-") if "role" in line else "-"
            marker = "o" if len(line) < 30 else ""
            panel.plot(at, middle, dash, marker=marker, color=colours[each], label=str(each))
            panel.fill_between(at, low, high, color=colours[each], alpha=0.18, linewidth=0)
            if each == limit:
                panel.plot(at, floor, color="black", linewidth=1, label="measured ceiling")
        panel.set(xlabel=labels[0], ylabel=labels[1])
        panel.grid()
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, columnspacing=1)
        logarithmic(panel, log)
    return figure


@styled
def stages(
    rows: pd.DataFrame, label: str, title: str = "", *, name: str = "variant", by: str = "machine"
) -> Figure:
    """A bar for each ``name``, made of a segment for each ``quantity``, with its total."""
    rows = _drawable(rows).dropna(subset="median")
    order = list(rows["quantity"].unique())
    most = rows.groupby(by)[name].nunique().max() if len(rows) else 1
    figure, facets = _facets(rows, by, title, height=1.6 + 0.35 * most)
    for panel, part in facets:
        table = part.pivot_table("median", name, "quantity", sort=False).reindex(columns=order)
        at, total = np.arange(len(table)), np.zeros(len(table))
        for i, stage in enumerate(order):
            length = table[stage].fillna(0).to_numpy(float)
            segments = panel.barh(at, length, left=total, color=f"C{i}")
            total = total + length
        panel.bar_label(segments, [number(each) for each in total], padding=4)
        panel.set_yticks(at, [str(each) for each in table.index])
        panel.set(xlabel=label, xlim=(0, 1.15 * total.max()), ylim=(most - 0.4, -0.6))
    if keys := [Patch(color=f"C{i}", label=stage) for i, stage in enumerate(order)]:
        figure.legend(handles=keys, loc="outside lower center", ncols=min(len(keys), 6))
    return figure


@styled
def fields(
    pictures: Mapping[str, Any],
    title: str = "",
    *,
    limits: Sequence[float] | None = None,
    label: str = "",
    across: int = 4,
    **imshow: Any,
) -> Figure:
    """2-D arrays side by side. With ``limits`` they share one colour scale."""
    figure, axes = panels(len(pictures), title, width=2.9, height=3.1, across=across)
    for panel, (name, values) in zip(axes, pictures.items(), strict=True):
        image = panel.imshow(values, **imshow)
        panel.set_title(name)
        if "extent" not in imshow:
            panel.set(xticks=[], yticks=[])
        if limits:
            image.set_clim(*limits)
        if not limits or panel is axes[-1]:
            figure.colorbar(image, ax=axes if limits else panel, label=label, shrink=0.75)
    return figure
