"""The report and JupyterLab, in headless Chromium."""

import json
import os
import secrets
import subprocess
import sys

import nbformat
import pytest
from workshop import ROOT, contents, wait_for

from study import catalogue, files
from study.commands import draw, extras

needs_sphinx = pytest.mark.skipif(bool(extras.missing("report")), reason="Sphinx is not installed")


@needs_sphinx
def test_a_report_replaces_only_a_report(clone, command):
    files.write(clone.out / "report/thesis.tex", "years of work")
    status, text = command("report")
    assert (status, "holds something other than a report" in text) == (2, True)
    assert list(contents(clone.out / "report").values()) == [b"years of work"]


@pytest.fixture
def site(clone, command):
    draw.headline(clone.root / "figures", clone.out)
    files.write(clone.out / "report/.study-report", "")
    files.write(clone.out / "report/stale.html", "")
    status, text = command("report")
    assert (status, text.count("\n")) == (0, 1), text
    return clone.out / "report"


@needs_sphinx
def test_the_report_reads_offline_and_names_no_path(site, page):
    assert not (site / "stale.html").exists()
    assert not [path for path, text in contents(site).items() if b"a clone" in text]
    asked, failed = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("requestfailed", lambda request: failed.append(request.url))
    page.on("pageerror", failed.append)
    page.goto((site / "index.html").as_uri())
    for title in ("Overview", "This machine", "Scale and add"):
        assert page.locator("article img").first.evaluate("image => image.naturalWidth") > 500
        page.locator(".sidebar-tree").get_by_role("link", name=title).click()
        page.wait_for_load_state()
        assert page.locator("article h1").inner_text().startswith(title)
    assert page.locator("article math mfrac").is_visible()
    assert page.locator(".cell_output img").count() == 1  # executed, where the clone's is bare
    assert failed == []
    assert [url for url in asked if not url.startswith(("file:", "data:"))] == []


@pytest.fixture
def lab(page, tmp_path):
    """The address of a JupyterLab that serves the stencil's notebook, as far as its controls."""
    notebook = nbformat.read(catalogue.notebooks()["stencil"], as_version=4)
    last = next(i for i, cell in enumerate(notebook.cells) if "figures.explore(" in cell.source)
    notebook.cells = [cell for cell in notebook.cells[: last + 1] if cell.cell_type == "code"]
    for cell in notebook.cells:
        cell.outputs, cell.execution_count = [], None
    files.write(tmp_path / "served/stencil.ipynb", nbformat.writes(notebook))
    token = secrets.token_hex()
    private = {f"JUPYTER_{n}_DIR": str(tmp_path / n) for n in ("CONFIG", "DATA", "RUNTIME")}
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    env = os.environ | private | {"JUPYTER_TOKEN": token, "PYTHONPATH": str(ROOT), "PATH": path}
    offline = [
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", *offline]
    with subprocess.Popen([*command, "--ip=127.0.0.1"], cwd=tmp_path / "served", env=env) as server:
        try:
            wait_for(lambda: list(tmp_path.glob("RUNTIME/jpserver-*-open.html")))
            (facts,) = tmp_path.glob("RUNTIME/jpserver-*.json")
            yield f"{json.loads(facts.read_bytes())['url']}lab/tree/stencil.ipynb?token={token}"
        finally:
            server.terminate()


def test_moving_a_control_in_jupyterlab_changes_the_picture(lab, page):
    page.set_default_timeout(180_000)
    page.goto(lab)
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('[data-command="runmenu:run-all"]').click()
    picture = page.locator(".widget-output img")
    first = picture.get_attribute("src")
    page.locator(".noUi-handle").first.press("ArrowRight")
    wait_for(lambda: picture.get_attribute("src") != first)
    assert picture.get_attribute("src").startswith("data:image/png")
    assert page.locator('[data-mime-type="application/vnd.jupyter.error"]').count() == 0
