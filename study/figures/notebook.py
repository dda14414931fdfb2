"""What a notebook shows besides charts: source, tables, animations and controls."""

import functools
import inspect
import io
import os
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from IPython.display import HTML, Image, Markdown, display
from PIL import Image as Bitmap

from study.bench import summary
from study.figures.style import Figure, number


def source(*functions: Any) -> Markdown:
    """The code of functions or kernels that live in the package."""
    plain = [inspect.unwrap(getattr(each, "py_func", each)) for each in functions]
    code = "\n\n".join(textwrap.dedent(inspect.getsource(each)) for each in plain)
    return Markdown(f"```python\n{code}```")


def table(rows: pd.DataFrame) -> HTML:
    """Every row of a table, to three significant figures."""
    if rows.empty:
        return HTML("<p>The records hold no such measurement.</p>")
    return HTML(rows.to_html(index=False, float_format=number, na_rep="–", border=0))


def timings(results: pd.DataFrame, **equal: Any) -> HTML:
    """A row for each variant: its error, and its compile, transfer and run time apart."""
    rows = summary.select(results, **equal)
    axes = [name for name in rows if name not in summary.RESERVED and rows[name].notna().any()]
    keys = ["machine", "preset", "case", "variant", "backend", *axes]
    shown = rows[["variant", "backend", *(a for a in axes if rows[a].nunique() > 1)]].copy()
    for quantity, heading, factor in [
        ("error", "error", 1),
        ("compile", "compile, s", 1),
        ("transfer", "transfer, ms", 1e3),
    ]:
        other = rows[keys].merge(summary.select(results, quantity, **equal), "left", keys)
        shown[heading] = factor * other["median"].to_numpy(float)
    shown["run, ms"] = 1e3 * rows["median"]
    shown["interval"] = [
        f"{number(1e3 * low)} … {number(1e3 * high)}" if low > 0 else None
        for low, high in zip(rows["low"], rows["high"], strict=True)
    ]
    shown["slice"] = rows["slice"].where(rows["slice"] < 1)
    shown["of ceiling"] = [
        f"{share:.0%} of {name}" if name else None
        for share, name in zip(rows["share"], rows["ceiling"], strict=True)
    ]
    shown["status"] = (rows["status"] + ": " + rows["note"]).where(rows["status"] != "ok")
    return table(shown.dropna(axis="columns", how="all").fillna(np.nan))


def animation(frames: Iterable[Figure | np.ndarray], *, fps: float = 10) -> Image:
    """A looping GIF, of figures or of fields that range from 0 to 1."""
    bitmaps = []
    bitmap: Bitmap.Image
    for frame in frames:
        if isinstance(frame, Figure):
            bitmap = Bitmap.open(io.BytesIO(frame.png()))
        else:
            bitmap = Bitmap.fromarray(matplotlib.colormaps["magma"](frame, bytes=True))
        bitmaps.append(bitmap.convert("RGB").quantize(16, dither=Bitmap.Dither.NONE))
    buffer = io.BytesIO()
    bitmaps[0].save(buffer, "GIF", append_images=bitmaps[1:], duration=1000 / fps, loop=0)
    return Image(buffer.getvalue(), format="gif")


def explore(draw: Callable[..., Figure], **controls: Any) -> None:
    """Controls that redraw a figure. Each keyword is a range, a list or a widget.

    They start at the defaults of ``draw``. Under ``study run`` only that first picture is shown:
    controls are dead without their kernel, and they can hang Papermill.
    """
    first = draw()  # outside the widget, which would swallow an error
    if os.environ.get("STUDY_BATCH"):
        display(first)
        return
    import ipywidgets

    @functools.wraps(draw)
    def redraw(**values: Any) -> None:
        display(draw(**values))

    panel = ipywidgets.interactive(redraw, **controls)
    for control in panel.children:
        if hasattr(control, "continuous_update"):
            control.continuous_update = False
    display(panel)
