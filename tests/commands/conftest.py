"""A copy of the study whose only experiment is the manual's example, in an awkward folder."""

import shutil
import sys

import pytest
from workshop import Clone

import study
from study import cli, files, gpu


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A clone in which `study run` has run. Tests must not change it."""
    clone = Clone.build(tmp_path_factory.mktemp("finished") / "a clone")
    done = clone.start(sys.executable, "-m", "study", "run")
    assert done.wait(300) == 0, done.stdout.read()
    return clone


@pytest.fixture
def clone(finished, tmp_path, monkeypatch):
    """A copy of that clone, which this process's `study` takes for its own."""
    root = tmp_path / "é {n} it's a clone"
    shutil.copytree(finished.root, root)
    copy = Clone(root)
    places = {"ROOT": "", "PACKAGE": "study", "NOTEBOOKS": "notebooks"}
    for name, place in (places | {"PUBLISHED": "data/published", "REFERENCE": "data/runs"}).items():
        monkeypatch.setattr(files, name, root / place)
    monkeypatch.setattr(study, "__path__", [*study.__path__, str(root / "study")])
    monkeypatch.setattr(gpu, "available", lambda: False)
    for name, value in copy.settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(root)
    return copy


@pytest.fixture
def command(clone, capsys):
    """Call `study` in this process, and get its exit status and all that it printed."""

    def call(*words):
        try:
            status = cli.main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return call


@pytest.fixture
def page():
    """A tab of headless Chromium that can reach this machine only."""
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not installed")
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=[offline, "--disable-quic"])
        yield browser.new_page(viewport={"width": 1400, "height": 1000})
        browser.close()
