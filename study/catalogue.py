"""The experiments. Each is a notebook, ``NN_name.ipynb``, and a package of that name."""

import difflib
import importlib
import json
from collections.abc import Collection
from pathlib import Path
from types import ModuleType

from study import files

PRESETS = ("quick", "published", "large")
UNTUNED = "untuned-"  # how the preset of a record from `study bench` begins
PACKAGES = {"filter": "filtering"}  # where the experiment's name is taken in Python
DRAWING = ("charts.py", "findings.py")  # the rooms that only read records


def notebooks() -> dict[str, Path]:
    """Each experiment's notebook, in reading order."""
    found = {path.stem[3:]: path for path in sorted(files.NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))}
    return {name: path for name, path in found.items() if folder(name).is_dir()}


def folder(name: str) -> Path:
    return files.PACKAGE / PACKAGES.get(name, name)


def room(name: str, module: str) -> ModuleType:
    """One of an experiment's modules: ``experiment``, ``untuned``, ``charts`` or ``findings``."""
    return importlib.import_module(f"study.{folder(name).name}.{module}")


def has_room(name: str, module: str) -> bool:
    return (folder(name) / f"{module}.py").exists()


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    """Raise ValueError, offering the nearest valid name, unless this one is known."""
    if name not in known:
        nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)
        hint = f"; did you mean {nearest[0]!r}? Known: {', '.join(known)}" if nearest else ""
        raise ValueError(f"unknown {kind} {name!r}{hint}")


def kernel_cells(name: str) -> list[str]:
    """The source of the notebook's cells that are tagged ``kernels``."""
    cells = json.loads(notebooks()[name].read_bytes())["cells"]
    return ["".join(c["source"]) for c in cells if "kernels" in c["metadata"].get("tags", ())]


def source_hash(name: str, preset: str = "") -> str:
    """A hash of the code that an experiment times: its package, study.gpu and its kernel cells."""
    sources = [
        *folder(name).rglob("*.py"),
        *folder(name).rglob("*.cl"),
        *(files.PACKAGE / "gpu").rglob("*.py"),
    ]
    unused = DRAWING if preset.startswith(UNTUNED) else (*DRAWING, "untuned.py")
    timed = [path for path in sources if path.name not in unused]
    return files.digest(timed, "\0".join(kernel_cells(name)))
