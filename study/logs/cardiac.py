"""The log of the cardiac simulator: for each run, an optional label and a block of figures."""

import re

from study.logs.rows import Row, number

SIGN = re.compile(r"Grid Size\s*:")
END = re.compile(r"L2norm\s*:\s*\S+")
SYSTEM = "not named"
TITLE = "Cardiac simulator, n = {n}, {steps} steps"
SIZE = re.compile(TITLE.format(n=r"(?P<n>[1-9]\d*)", steps=r"(?P<steps>[1-9]\d*)"))
FIGURES = {
    "Elapsed Time (sec)": ("Seconds", False),
    "Sustained Gflops Rate": ("GFLOPS", True),
    "Sustained Bandwidth (GB/sec)": ("GB/s", True),
}


def _figure(block: str, name: str, run: int) -> float:
    if not (match := re.search(rf"{re.escape(name)}\s*:[^\S\r\n]*(\S+)", block)):
        raise ValueError(f"run {run} is truncated: it lacks {name!r}")
    return number(match[1], f"{name!r} of run {run}")


def _last_line(text: str) -> str:
    return " ".join(text.strip().splitlines()[-1].split()) if text.strip() else ""


def parse(text: str) -> list[Row]:
    """Three rows for each run: its time and its two rates. The line before it is its variant."""
    rows = []
    before, *blocks = SIGN.split(text)
    for run, block in enumerate(blocks, 1):
        if not (end := END.search(block)):
            raise ValueError(f"run {run} is truncated: it lacks its last line, Max and L2norm")
        own = "Grid Size :" + block[: end.start()]
        n, steps = (_figure(own, name, run) for name in ("Grid Size", "Number of Iterations"))
        test, variant = TITLE.format(n=int(n), steps=int(steps)), _last_line(before).rstrip(": ")
        for name, (unit, higher) in FIGURES.items():
            rows.append(Row(SYSTEM, test, variant, _figure(own, name, run), unit, higher))
        before = block[end.end() :]
    if (rest := _last_line(before)) and "Grid Size".startswith(rest):
        raise ValueError(f"run {len(blocks) + 1} is truncated in its first line")
    return rows
