"""``study publish``: make this machine's results the clone's reference."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import nbformat

from study import catalogue, files
from study.bench import records
from study.commands import draw, quote


def promote(name: str, out: Path) -> None:
    """Copy the latest records of unmodified presets, and remove those that they supersede."""
    standard = [r for r in records.find(out / "runs", name) if not r.provenance["overrides"]]
    for record in records.latest(standard):
        old = [each for each in records.find(files.REFERENCE, name) if each.slot == record.slot]
        if all(each.provenance["created"] < record.provenance["created"] for each in old):
            print(f"Published {records.write(record, files.REFERENCE).relative_to(files.ROOT)}")
            for each in old:
                shutil.rmtree(str(each.path))


def refresh(notebook: Path, executed: Path) -> None:
    """Give a notebook the outputs of its last standard run, unless its code has changed since."""
    source, result = (nbformat.read(path, as_version=4) for path in (notebook, executed))
    given = result.metadata.papermill.parameters
    if set(given) - {"preset", "out"} or given.get("preset") == "large":
        return
    own = [cell for cell in source.cells if cell.cell_type == "code"]
    ran = [cell for cell in result.cells if cell.cell_type == "code"]
    ran = [cell for cell in ran if "injected-parameters" not in cell.metadata.get("tags", ())]
    if [cell.source for cell in own] != [cell.source for cell in ran]:
        print(f"{notebook.name} has changed since it was run, and keeps its outputs")
        return
    for count, (cell, done) in enumerate(zip(own, ran, strict=True), 1):
        # Warnings name paths, and a finished progress bar has nothing to say.
        cell.outputs = [
            output
            for output in done.outputs
            if output.get("name") != "stderr"
            and "application/vnd.jupyter.widget-view+json" not in output.get("data", ())
        ]
        for holder in (cell, *cell.outputs):
            if "execution_count" in holder:
                holder.execution_count = count
    files.write(notebook, nbformat.writes(source) + "\n")


def publish(names: Sequence[str], out: Path) -> None:
    """Promote records, then refresh the figures, the notebooks' outputs and the quoted tables."""
    if files.ROOT == files.PACKAGE:
        raise ValueError("publishing changes the repository, so it needs a clone")
    for name in names:
        catalogue.require_known("experiment", name, catalogue.notebooks())
    for name in names or catalogue.notebooks():
        promote(name, out)
        notebook = catalogue.notebooks()[name]
        if (executed := out / "notebooks" / notebook.name).exists():
            refresh(notebook, executed)
        draw.draw([name], files.ROOT / "figures")
    quote.rewrite()
