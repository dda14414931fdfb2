"""Builds small clones of the study, and made-up records, for the tests of its command."""

import dataclasses
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from study import files
from study.bench import records
from study.gpu.device import SIMULATOR

ROOT = files.ROOT
INHERITED_PATHS = [
    path
    for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if path not in ("", str(ROOT))
]
EXAMPLE = re.compile(r"```\w+\n# (\S+/\S+?)(?:, tagged (\w+))?\n(.*?)```", re.DOTALL)
README = """# A study

![The headline](figures/overview.png)

<!-- generated: headline -->
<!-- end -->

Prose, with a link to [the results](docs/results.md).
"""
RESULTS = "# Results\n" + "".join(
    f"\n## {name}\n\n<!-- generated: {name} -->\n<!-- end -->\n"
    for name in ("claims", "targets", "untuned", "untuned-totals", "machines")
)


@dataclasses.dataclass
class Clone:
    root: Path

    @classmethod
    def build(cls, root):
        """The frame, with the experiment that docs/adding-an-experiment.md spells out."""

        def experiments(folder, names):
            return [n for n in names if Path(folder, n, "experiment.py").exists()] + ["__pycache__"]

        shutil.copytree(ROOT / "study", root / "study", ignore=experiments)
        shutil.copytree(ROOT / "data/published", root / "data/published")
        for name in ("Makefile", "pyproject.toml", "LICENSE", "notebooks/00_overview.ipynb"):
            files.write(root / name, (ROOT / name).read_bytes())
        files.write(root / "README.md", README)
        files.write(root / "docs/results.md", RESULTS)
        cells = [new_markdown_cell("# Scale and add\n\n$$z_i = \\frac{a x_i}{1} + y_i$$")]
        manual = (ROOT / "docs/adding-an-experiment.md").read_text("utf-8")
        for place, tag, text in EXAMPLE.findall(manual):
            if place.endswith(".ipynb"):
                cells.append(new_code_cell(text.strip(), metadata={"tags": [tag] * bool(tag)}))
            else:
                files.write(root / place, text)
        clone = cls(root)
        notebook = new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
        nbformat.write(notebook, clone.notebook)
        return clone

    @property
    def notebook(self):
        return self.root / "notebooks/08_saxpy.ipynb"

    @property
    def out(self):
        return self.root / "out"

    @property
    def settings(self):
        """No GPU, and a measuring lock that other tests do not wait for."""
        cache = str(self.root.parent / "cache")
        paths = os.pathsep.join([str(self.root), *INHERITED_PATHS])
        return {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": paths, "XDG_CACHE_HOME": cache}

    def insert(self, index, source):
        """Add a cell to the example's notebook."""
        notebook = nbformat.read(self.notebook, as_version=4)
        notebook.cells.insert(index, new_code_cell(source))
        nbformat.write(notebook, self.notebook)

    def start(self, *command, **options):
        """A process in the clone, with its two outputs in one pipe."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
        defaults = {"cwd": self.root, "env": inherited | self.settings, "text": True}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, **defaults | pipes | options)

    def records(self):
        return records.find(self.out / "runs")

    def made_up(self, folder, machine, seconds, *, card=False, **facts):
        """Store the real record under another machine's name, with these samples by variant."""
        real = self.records()[0]
        first = real.samples.query("quantity == 'time' and sample == 0").set_index("variant")
        rows = [
            {**first.loc[variant], "variant": variant, "status": "ok", "sample": i, "value": value}
            for variant, values in seconds.items()
            for i, value in enumerate(values)
        ]
        gpu = dataclasses.asdict(SIMULATOR) | {"name": machine, "cuda": (13, 0), "driver": "1.2"}
        facts = real.provenance | {"machine": machine, "gpu": gpu if card else None} | facts
        samples = type(real.samples)(rows, columns=real.samples.columns)
        return records.write(records.Record(facts, samples), self.root / folder)


def contents(folder):
    """Every file under a folder, hidden ones too."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if "__pycache__" not in path.parts}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result
