"""``study run``: check the parameters, then execute notebooks through Papermill."""

import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from study import catalogue, files, gpu, overview
from study.bench import parameters, records, timing
from study.commands import draw
from study.commands.executing import RunFailed, ThisPython, execute, pythons


def default_preset() -> str:
    return "published" if gpu.available() else "quick"


def require_ready(names: Sequence[str], out: Path) -> None:
    """Find now what would otherwise stop a run only once it has measured."""
    for name in names:
        records.find(out / "runs", name)
        records.find(files.REFERENCE, name)
    probe = files.draft_of(out / "runs")
    files.write(probe, "writable")
    probe.unlink()


def _experiment(
    name: str, out: Path, preset: str, overrides: Mapping[str, str], python: ThisPython
) -> None:
    """The notebook's last cell stores the record, so one that fails leaves none."""
    notebook, started = catalogue.notebooks()[name], time.perf_counter()
    values = {"preset": preset, "out": str(out.resolve()), **parameters.convert(name, overrides)}
    execute(notebook, values, python).keep(out / "notebooks" / notebook.name, out)
    print(f"{notebook.stem}: {preset}, {time.perf_counter() - started:.0f} s", file=sys.stderr)


def _overview(out: Path, python: ThisPython) -> None:
    outcome = execute(files.NOTEBOOKS / overview.NOTEBOOK, {"out": str(out.resolve())}, python)
    outcome.keep(out / "notebooks" / overview.NOTEBOOK, out)


def _draw(name: str, out: Path) -> None:
    """This runs while the next notebook begins. The lock keeps that from measuring meanwhile."""
    with timing.machine_lock():
        if name == "overview":
            draw.headline(out / "figures", out)
        else:
            draw.draw([name], out / "figures", out)


def run(names: Sequence[str], out: Path, preset: str | None, overrides: Mapping[str, str]) -> None:
    """Run these notebooks, or all. Nothing starts until every parameter has been accepted.

    One that fails does not stop the others. The overview comes last, since it reads their records.
    """
    known = [*catalogue.notebooks(), "overview"]
    for name in names:
        catalogue.require_known("experiment", name, known)
    experiments = [name for name in dict.fromkeys(names or known) if name != "overview"]
    if overrides and not experiments:
        raise ValueError("the overview takes no parameters")
    preset = default_preset() if preset is None else preset
    for name in experiments:
        parameters.resolve(name, preset, overrides)
    require_ready(experiments, out)
    order = experiments + ["overview"] * ("overview" in (names or known))
    failures, drawings = [], []
    with pythons(len(order)) as waiting, ThreadPoolExecutor(1) as artist:
        for name, python in zip(order, waiting, strict=True):
            try:
                if name == "overview":
                    _overview(out, python)
                else:
                    _experiment(name, out, preset, overrides, python)
                drawings.append(artist.submit(_draw, name, out))
            except RunFailed as error:
                failures.append(str(error))
    for drawing in drawings:
        drawing.result()
    if failures:
        raise RunFailed("\nstudy: ".join(failures))
    print(f"Records, figures and notebooks are in {out}", file=sys.stderr)
