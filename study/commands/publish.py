"""``study publish``: make this machine's results the clone's reference."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from study import catalogue, files, overview
from study.bench import records
from study.commands import draw, quote
from study.commands.executing import execute, without_transients
from study.commands.run import require_ready


def _remove(folder: Path) -> None:
    """Hide a folder in one step before emptying it, so that half of it is never seen."""
    shutil.rmtree(folder.rename(files.draft_of(folder)))


def promote(name: str, out: Path) -> None:
    """Copy the latest records of unmodified presets, and remove those that they supersede."""
    local = records.find(out / "runs", name)
    standard = records.latest(each for each in local if not each.provenance["overrides"])
    for record in records.latest(local):
        if changed := ", ".join(record.provenance["overrides"]):
            print(f"{record.path} is not published: its run changed the preset's {changed}")
    dates = {each.slot: each.provenance["created"] for each in records.find(files.REFERENCE, name)}
    for record in standard:
        if record.provenance["created"] > dates.get(record.slot, ""):
            print(f"Published {records.write(record, files.REFERENCE).relative_to(files.ROOT)}")
    reference = records.find(files.REFERENCE, name)
    current = [each.path for each in records.latest(reference)]
    for each in reference:
        if each.path and each.path not in current:
            _remove(each.path)


def refresh(notebook: Path, result: NotebookNode) -> None:
    """Give a notebook the outputs of a standard run, unless its code has changed since."""
    source, given = nbformat.read(notebook, as_version=4), result.metadata.papermill.parameters
    if set(given) - {"preset", "out"} or given.get("preset") == "large":
        print(f"{notebook.name} keeps its outputs: its last run was large or had overrides")
        return
    own = [cell for cell in source.cells if cell.cell_type == "code"]
    ran = [cell for cell in result.cells if cell.cell_type == "code"]
    ran = [cell for cell in ran if "injected-parameters" not in cell.metadata.get("tags", ())]
    if [cell.source for cell in own] != [cell.source for cell in ran]:
        print(f"{notebook.name} keeps its outputs: its code has changed since it was run")
        return
    for count, (cell, done) in enumerate(zip(own, ran, strict=True), 1):
        cell.outputs = without_transients(done.outputs)
        for holder in (cell, *cell.outputs):
            if "execution_count" in holder:
                holder.execution_count = count
    files.write(notebook, nbformat.writes(source) + "\n")


def _overview(out: Path) -> None:
    """Execute the overview afresh, with no ``out``, so that it shows data/ alone."""
    notebook = files.NOTEBOOKS / overview.NOTEBOOK
    outcome = execute(notebook, {})
    if outcome.error:
        outcome.keep(notebook, out)
    refresh(notebook, outcome.notebook)
    draw.headline(files.ROOT / "figures")


def publish(names: Sequence[str], out: Path) -> None:
    """Promote records, then refresh the figures, the notebooks' outputs and the quoted tables."""
    if files.ROOT == files.PACKAGE:
        raise ValueError("publishing changes the repository, so it needs a clone")
    notebooks = catalogue.notebooks()
    for name in names:
        catalogue.require_known("experiment", name, notebooks)
    require_ready(list(notebooks), out)
    for name in names or notebooks:
        promote(name, out)
        if (executed := out / "notebooks" / notebooks[name].name).exists():
            refresh(notebooks[name], nbformat.read(executed, as_version=4))
        draw.draw([name], files.ROOT / "figures")
    _overview(out)
    quote.rewrite()
