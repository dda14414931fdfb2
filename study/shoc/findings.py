"""SHOC's scores, speed targets and published claims, from the table of results."""

from typing import Any

import pandas as pd

from study import logs
from study.bench.summary import select, speedup, value
from study.bench.verdicts import Claim, Target

UNITS = {
    "Triad": "GB/s",
    "FFT SP": "GFLOPS",
    "MD5 Hash": "GHash/s",
    "Max SP Flops": "GFLOPS",
    "Bus Speed Download": "GB/s",
    "Bus Speed Readback": "GB/s",
    "Texture Read Bandwidth": "GB/s",
}
VERDICTS = {
    "Triad": "a rate of the bus, with both directions added; not of device memory",
    "FFT SP": "so small a batch that the launch is most of the time",
    "MD5 Hash": "sound for full hashing; a search needs 43 of the 64 steps",
    "Max SP Flops": "sound: FMA chains reach the arithmetic ceiling",
    "Bus Speed Download": "sound: the rate of the bus",
    "Bus Speed Readback": "sound: the rate of the bus",
    "Texture Read Bandwidth": "a rate of the caches, counting 16 bytes where 4 are fetched",
}


def published(table: pd.DataFrame | None = None) -> pd.DataFrame:
    """The log's rows with their ``target`` and ``case``. Given a table, imported rows follow."""
    rows = logs.comparison("shoc", table)
    return rows.join(
        rows["variant"].str.extract("Target: (?P<target>.+) - Benchmark: (?P<case>.+)")
    )


def measured(table: pd.DataFrame, *cases: str) -> pd.DataFrame:
    """The timings of these cases. A machine's ``published`` run supersedes its ``quick`` one."""
    rows = select(table, case=cases).dropna(subset="median")
    complete = rows.loc[rows["preset"] == "published", "machine"]
    return rows[(rows["preset"] != "quick") | ~rows["machine"].isin(complete)]


def scores(table: pd.DataFrame, size_class: int = 1) -> pd.DataFrame:
    """A row for each machine, test and variant, in the log's units.

    ``score`` is SHOC's own figure, the best sample at any size. ``median`` is the best size's
    median, and ``ceiling`` what the card would allow there.
    """
    rows = measured(table, *UNITS)
    if "size_class" in rows:
        rows = rows[rows["size_class"].isna() | (rows["size_class"] == size_class)]
    rows = rows[rows["preset"] != "large"].astype({"median": float, "best": float, "floor": float})
    work, keys = 1e-9 * rows["work"].astype(float), ["machine", "case", "variant"]
    rows = rows[[*keys, "role", "backend"]].assign(
        score=work / rows["best"], median=work / rows["median"], ceiling=work / rows["floor"]
    )
    groups = rows.groupby(keys, sort=False)
    return rows.assign(score=groups["score"].transform("max")).loc[groups["median"].idxmax()]


def as_logged(results: pd.DataFrame, system: str = "this-run") -> str:
    """One machine's scores in the layout of the log."""
    title, blocks = published()["test"].iloc[0], []
    rows = scores(results).query("role == 'log' and variant != 'CUDA, from Python'")
    for row in rows.sort_values("backend", kind="stable").itertuples():
        blocks.append(
            f"{title}\nTarget: {row.variant} - Benchmark: {row.case}\n"
            f"{UNITS[row.case]} > Higher Is Better\n{system} . {row.score:.2f} |{'=' * 40}"
        )
    return "\n\n".join(blocks)


def targets(table: pd.DataFrame) -> list[Target]:
    def rate(**equal: Any) -> float:
        """The best median, over whatever sizes are left open."""
        return 1e-9 * float(select(table, **equal)["rate"].astype(float).max())

    def beside_c(case: str) -> Target:
        ratio = rate(case=case, variant="CUDA") / rate(case=case, variant="CUDA C")
        return Target(case, 0.97, ratio, "× CUDA C")

    search = rate(case="MD5 search", variant="md5_search", size_class=4)
    hashing = rate(case="MD5 Hash", variant="balanced", size_class=4)
    fft: dict[str, Any] = {"case": "FFT kernel", "transforms": 65536}
    copy = value(table, "rate", case="ceiling", variant="copy")
    moved = 2 * 65536 * 512 * 8 / value(table, variant="CUDA", **fft)
    return [
        Target("MD5 search, class 4", 150, search, "GHash/s"),
        Target("MD5 full hashing, class 4", 78, hashing, "GHash/s"),
        Target("FFT, class 4, kernel time", 0.95, moved / copy, "× the device copy rate"),
        Target("FFT, class 4, beside cuFFT", 1, speedup(table, "CUDA", **fft)[0], "× cuFFT"),
        *map(beside_c, ("Max SP Flops", "Bus Speed Download", "Bus Speed Readback")),
        Target("Triad", 65, rate(case="Triad", variant="CUDA"), "GB/s"),
    ]


def claims(table: pd.DataFrame) -> list[Claim]:
    """Each test and target at size class 1: the log's better system, and SHOC's figure today."""
    rows, found = scores(table), []
    for (target, case), then in published().groupby(["target", "case"], sort=False)["value"]:
        test = rows[rows["case"] == case]
        own = test[test["variant"] == target]
        ours = own if target == "OpenCL" else test.query("role != 'peer' and backend != 'opencl'")
        peers = test[(test["role"] == "peer") & (target == "CUDA")]
        now, best, peer = (float(part["score"].max()) for part in (own, ours, peers))
        figures = then.max(), now, best, peer, float(own["ceiling"].max())
        found.append(Claim(f"{case}, {target}", UNITS[case], True, *figures, VERDICTS[case]))
    return found
