import ast
import os
import re
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from workshop import ROOT

from study.bench import records
from study.commands import extras

# Installed by numba, numba-cuda, Sphinx and ipykernel, and needed in the versions that they choose.
BROUGHT_ALONG = {"llvmlite", "cuda", "docutils", "IPython"}
IN_AN_EXTRA = {"cupy", "cupyx", "dask", "numba_cuda", *sum(extras.MODULES.values(), ())}


def wheel(root, folder):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(root))
    return zipfile.ZipFile(next(builder.build(directory=str(folder), versions=["standard"])))


def test_the_wheel_carries_the_source_the_notebooks_and_the_data(tmp_path):
    def under(folder, prefix):
        found = (path.relative_to(ROOT) for path in (ROOT / folder).rglob("*") if path.is_file())
        kept = (p for p in found if not any(re.match(r"\.|__pycache__", part) for part in p.parts))
        return {prefix + path.as_posix() for path in kept}

    with wheel(ROOT, tmp_path) as built:
        packed = {name for name in built.namelist() if ".dist-info/" not in name}
        (scripts,) = (built.read(name) for name in built.namelist() if "entry_points" in name)
    assert packed == under("study", "") | under("notebooks", "study/") | under("data", "study/")
    assert b"study = study.cli:main" in scripts


def test_an_installed_wheel_runs_in_an_empty_folder(clone, tmp_path):
    clone.made_up("data/runs", "Card", {"in place": [1e-6], "NumPy": [4e-6]}, card=True)
    site, empty = tmp_path / "site packages", tmp_path / "an empty folder"
    with wheel(clone.root, tmp_path) as built:
        built.extractall(site)
    empty.mkdir()
    clone.root.rename(tmp_path / "gone")
    place = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(site)}}
    with clone.start(sys.executable, "-m", "study", "run", **place) as process:
        assert process.wait(300) == 0, process.stdout.read()
    (record,) = records.find(empty / "out/runs")
    assert record.provenance["commit"] is None
    assert {p.name for p in empty.glob("out/figures/*")} == {"overview.png", "saxpy-rates.png"}
    assert "<td>Card</td>" in (empty / "out/notebooks/00_overview.ipynb").read_text("utf-8")


def test_everything_that_the_package_imports_is_declared():
    def normal(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared, imported = set(map(normal, project["dependencies"])), set()
    for path in Path(ROOT, "study").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                imported.add(node.module.partition(".")[0])
    imported -= {"study", *sys.stdlib_module_names, *BROUGHT_ALONG, *IN_AN_EXTRA}
    makers = metadata.packages_distributions()
    assert [n for n in imported if not declared & set(map(normal, makers.get(n, [n])))] == []
