import dataclasses
import re
import subprocess
import sys

import nbformat
import pytest
from workshop import ROOT, contents

from study import catalogue


def test_a_run_of_everything_leaves_records_figures_and_notebooks(finished):
    (record,) = finished.records()
    assert record.slot[1:] == ("saxpy", "quick")
    assert {path.name for path in finished.out.glob("[fn]*/*")} == {
        "00_overview.ipynb",
        "08_saxpy.ipynb",
        "overview.png",
        "saxpy-rates.png",
    }
    overview = nbformat.read(finished.out / "notebooks/00_overview.ipynb", as_version=4)
    assert "image/png" in overview.cells[-1].outputs[0].data  # this machine's own claim


def test_parameters_arrive_with_their_types_and_warnings_are_repeated(clone, command):
    clone.insert(-1, "import warnings\nwarnings.warn('this card is small')")
    (clone.out / "failed").mkdir()
    (clone.out / "failed" / clone.notebook.name).write_text("an earlier failure")
    status, text = command("run", "saxpy", "-p", "sizes=[7,9]", "scale=1e-5")
    assert status == 0
    assert "08_saxpy: this card is small" in text
    earlier, record = clone.records()
    assert record.provenance["overrides"] == {"sizes": [7, 9], "scale": 1e-5}
    assert set(record.samples["n"]) == {7, 9}
    assert not list((clone.out / "failed").iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run saxpy -p size=5", "unknown saxpy parameter 'size'; did you mean 'sizes'?"),
        ("run -p sclae=5", "did you mean 'scale'?"),
        ("run saxpy -p scale=big", "scale must be a number, not 'big'"),
        ("run saxpy -p sizes=1.5", "sizes must be a list, each item an integer"),
        ("run saxpy -p sizes=0", "sizes must be at least 1"),
        ("run saxpy -p scale", "expected KEY=VALUE"),
        ("run saxpy -p scale=1 -p scale=2", "scale is given twice"),
        ("run saxpy saxy", "unknown experiment 'saxy'; did you mean 'saxpy'?"),
        ("run --preset quik", "did you mean 'quick'?"),
        ("run overview -p scale=1", "the overview takes no parameters"),
        ("run --out README.md", "'README.md' is not a folder"),
        ("sweep saxpy -p scael=1,2", "did you mean 'scale'?"),
        ("sweep saxpy -p sizes=5,0", "sizes must be at least 1"),
        ("sweep saxpy -p scale=1,,2", "scale must be a number, not ''"),
        ("sweep saxpy", "required: -p"),
        ("publish saxy", "did you mean 'saxpy'?"),
        ("walk", "invalid choice"),
    ],
)
def test_bad_input_gets_one_line_and_starts_nothing(clone, command, words, message):
    before = contents(clone.root)
    status, text = command(*words.split())
    assert (status, text.count("\n")) == (2, 1)
    assert message in text
    assert contents(clone.root) == before


def test_a_failed_run_leaves_earlier_results_untouched(clone, command):
    before = contents(clone.out)
    wrong = "experiment.on_the_cpu('wrong', lambda a, x, y: x, 'ours')"
    clone.insert(-1, f"run.measure(experiment.case(5, 2.0), [{wrong}])")
    status, text = command("run", "saxpy")
    assert (status, text.count("\n")) == (1, 1)
    assert re.search(
        "08_saxpy failed: CheckError: wrong is wrong .* at index .*see out.failed", text
    )
    after = contents(clone.out)
    assert b"CheckError" in after.pop(clone.out / "failed" / clone.notebook.name)
    assert after == before


def test_a_notebook_that_dies_does_not_stop_the_next(clone, command):
    clone.insert(2, "import os\nos._exit(1)")
    (clone.out / "figures/overview.png").unlink()
    status, text = command("run")
    assert status == 1
    assert "08_saxpy failed: its Python process died" in text
    assert (clone.out / "figures/overview.png").exists()


def test_figures_are_redrawn_from_records_alone(clone, command):
    before = contents(clone.out)
    for path in (clone.out / "figures").iterdir():
        path.unlink()
    assert command("figures")[0] == 0
    assert contents(clone.out) == before


def test_an_imported_file_is_drawn_and_redrawn(clone, command):
    (clone.root / "a log.txt").write_text(
        "Zip 1.0\nLevel: 9\nSeconds < Lower Is Better\nmine . 4 |==\n"
    )
    assert command("import", "a log.txt", "--out", "other")[0] == 0
    picture = clone.root / "other/figures/imported-1.png"
    first = picture.read_bytes()
    picture.unlink()
    assert command("figures", "--out", "other")[0] == 0
    assert picture.read_bytes() == first


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "study", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "sweep" in done.stdout
    assert not re.search(r"\| +(numpy|numba|pandas|papermill|matplotlib)$", done.stderr, re.M)


@pytest.mark.parametrize("name", catalogue.notebooks())
def test_each_notebook_takes_every_parameter_and_saves_last(name):
    """Papermill would accept a parameter that the notebook never reads."""
    cells = nbformat.read(catalogue.notebooks()[name], as_version=4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    (declaring,) = (cell for cell in code if "parameters" in cell.metadata.get("tags", ()))
    declared = {}
    exec(declaring.source, {}, declared)
    fields = [
        each.name for each in dataclasses.fields(catalogue.room(name, "experiment").Parameters)
    ]
    assert declared == {"preset": "quick", "out": None, **dict.fromkeys(fields)}
    (starting,) = (cell.source for cell in code if "bench.Run(" in cell.source)
    assert [field for field in fields if not re.search(rf"\b{field}\b", starting)] == []
    assert code[-1].source.endswith("run.save()")
