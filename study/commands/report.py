"""``study report``: a static site of the notebooks and the manual. It needs no network."""

import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from filelock import FileLock

from study import __version__, catalogue, files, overview
from study.commands import extras, quote
from study.commands.executing import without_transients

TITLE = "GPU replication study"
MARK = ".study-report"  # only a folder that holds this is ever replaced
SETTINGS = {
    "project": TITLE,
    "html_title": TITLE,
    "release": __version__,
    "extensions": ["myst_nb", __name__],
    "html_theme": "furo",
    "html_static_path": ["_static"],
    "html_css_files": ["report.css"],
    "html_math_renderer": "mathml",
    "html_copy_source": False,
    "html_show_copyright": False,
    "myst_enable_extensions": ["dollarmath", "amsmath"],
    "myst_heading_anchors": 3,
    "nb_execution_mode": "off",
    "nb_ipywidgets_js": {},
    "nb_merge_streams": True,
    "suppress_warnings": ["myst.header"],
}


def setup(app: Any) -> dict[str, bool]:
    """As a Sphinx extension: write formulas as MathML, which browsers draw with no script."""
    from docutils import nodes
    from latex2mathml.converter import convert

    def visit(translator: Any, node: Any) -> None:
        display = "block" if isinstance(node, nodes.math_block) else "inline"
        translator.body.append(convert(node.astext(), display=display))
        raise nodes.SkipNode

    app.add_html_math_renderer("mathml", (visit, None), (visit, None))
    return {"parallel_read_safe": True}


def _page(notebook: Path, out: Path) -> str:
    """A notebook as last executed into ``out``, or else as committed, without local paths."""
    executed = out / "notebooks" / notebook.name
    page = nbformat.read(executed if executed.exists() else notebook, as_version=4)
    page.metadata = {"language_info": {"name": "python"}}
    for cell in page.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.source = re.sub(r"(?ms)^out = (\(\n.*?^\)|[^\n]*)\n?", "", cell.source)
        if cell.cell_type == "code":
            cell.outputs = without_transients(cell.outputs)
    page.cells = [cell for cell in page.cells if cell.source.strip() != "# Parameters"]
    return nbformat.writes(page)


def _gallery(source: Path, out: Path) -> None:
    """A page of ``out/figures``, which also hold what was imported since the notebooks ran."""
    pictures = [p for p in sorted(out.glob("figures/*.png")) if re.fullmatch(r"[\w-]+", p.stem)]
    for path in pictures:
        files.write(source / "local" / path.name, path.read_bytes())
    if pictures:
        sections = (f"\n## {path.stem}\n\n![{path.stem}]({path.name})\n" for path in pictures)
        files.write(source / "local/figures.md", "# This machine's figures\n" + "".join(sections))


def _stage(source: Path, out: Path) -> None:
    """Lay the pages out as a clone has them, so that their links hold."""
    for notebook in [files.NOTEBOOKS / overview.NOTEBOOK, *catalogue.notebooks().values()]:
        files.write(source / "notebooks" / notebook.name, _page(notebook, out))
    _gallery(source, out)
    front = f"# {TITLE}\n\nStart with [the overview](notebooks/{overview.NOTEBOOK}).\n"
    if files.ROOT != files.PACKAGE:  # an installed package has neither README nor manual
        front = (files.ROOT / "README.md").read_text("utf-8")
        linked = ("figures/*.png", "CHANGELOG.md", "CITATION.cff", "LICENSE")
        for path in [*quote.pages()[1:], *(p for each in linked for p in files.ROOT.glob(each))]:
            files.write(source / path.relative_to(files.ROOT), path.read_bytes())
    sections = {
        "Notebooks": ["notebooks/*.ipynb", "local/figures.md"],
        "Manual": ["docs/*.md", "CHANGELOG.md"],
        "Solvers": ["docs/*/*.md"],
    }
    for caption, patterns in sections.items():
        paths = [path for pattern in patterns for path in sorted(source.glob(pattern))]
        names = [path.relative_to(source).as_posix() for path in paths]
        if caption == "Manual":  # in the order in which the README lists its pages
            names.sort(key=lambda name: (name not in front, front.rfind(name)))
        if entries := "\n".join(names):
            front += f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n\n{entries}\n```\n"
    files.write(source / "index.md", front)
    files.write(source / "_static/report.css", Path(__file__).with_suffix(".css").read_bytes())
    files.write(source / "conf.py", "".join(f"{key} = {v!r}\n" for key, v in SETTINGS.items()))


def report(out: Path) -> None:
    """Build ``out/report``. The earlier one stays until the new one is complete."""
    extras.require("report")
    from sphinx.cmd.build import build_main

    site = out / "report"
    if site.exists() and not (site / MARK).exists() and any(site.iterdir()):
        raise ValueError(f"{site} holds something other than a report: move it, or change --out")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=out) as folder:
        source, built = Path(folder, "source").resolve(), Path(folder, "site").resolve()
        _stage(source, out)
        if build_main(["-q", "-d", str(Path(folder, "trees").resolve()), str(source), str(built)]):
            raise RuntimeError("Sphinx could not build the report")
        (built / MARK).touch()
        with FileLock(out / ".report.lock"):
            if site.exists():
                shutil.move(site, Path(folder, "earlier"))
            built.rename(site)
    print(f"Open {site / 'index.html'}", file=sys.stderr)
