from pathlib import Path

import pytest

from study import catalogue, figures, logs
from study.bench import summary
from study.commands import importing
from study.logs import library

SAMPLES = Path(__file__).with_name("samples")


def keep(name, out):
    library.store(logs.read(SAMPLES / name), name, out)


def imported(name, out):
    return logs.comparison(name, summary.gather(name, out)).query("imported")


def test_every_row_goes_to_one_experiment_or_to_none(tmp_path):
    for sample in SAMPLES.iterdir():
        keep(sample.name, tmp_path)
    assert sorted(imported("askap", tmp_path)["value"]) == [30, 4500.25, 9000.5]
    assert imported("nbody", tmp_path)["system"].tolist() == ["0202 (export.txt)"]
    assert set(imported("shoc", tmp_path)["test"]) == {logs.comparison("shoc")["test"][0]}
    stencil = imported("stencil", tmp_path)[["n", "steps", "seconds"]]
    assert stencil.to_numpy().tolist() == [[200, 1939, 0.5], [64, 237, 0.0025]]
    assert sorted(library.unmatched(library.imported(tmp_path))["value"]) == [6.25, 12.5, 115]
    assert not logs.comparison("askap")["imported"].any()


def test_another_unit_is_not_drawn_as_if_it_were_the_logs():
    rows = logs.read(SAMPLES / "composite.xml").assign(unit="MB/s")
    assert len(library.unmatched(rows)) == len(rows)


def test_importing_again_adds_nothing_but_a_namesake_stays_apart(tmp_path):
    rows = logs.read(SAMPLES / "export.txt")
    for each in (rows, rows, rows.assign(value=1.0)):
        library.store(each, "export.txt", tmp_path)
    systems = sorted(imported("nbody", tmp_path)["system"])
    assert systems == ["0202 (export.txt)", "0202 (export.txt, 2)"]


def test_labels_stay_text_in_csv_and_html(tmp_path):
    keep("export.txt", tmp_path)
    stored = next((tmp_path / "imported").iterdir()).read_text()
    assert "\n'0202," in stored and "\n'=1+1," in stored
    rows = library.imported(tmp_path)
    assert {"0202 (export.txt)", "=1+1 (export.txt)"} < set(rows["system"])
    assert "&lt;b&gt;bold" in figures.table(rows).data


@pytest.mark.parametrize(
    ("name", "sample", "label"),
    [
        ("askap", "export.txt", "=1+1 (export.txt)"),
        ("nbody", "export.txt", "0202 (export.txt)"),
        ("shoc", "composite.xml", "<b> $x$ (composite.xml)"),
        ("stencil", "cardiac.txt", "v2 - 16 block"),
    ],
)
def test_imported_rows_reach_the_comparison_chart(tmp_path, name, sample, label):
    keep(sample, tmp_path)
    figure = catalogue.room(name, "charts").CHARTS["replication"](summary.gather(name, tmp_path))
    texts = [text for panel in figure.axes for text in panel.get_yticklabels()]
    assert any(label in text.get_text() and not text.get_parse_math() for text in texts)


def test_the_command_draws_tests_that_match_nothing(tmp_path, capsys):
    path = tmp_path / "$\\odd$.txt"
    blocks = (f"Test {i} $\\x$\nms < Lower Is Better\n$\\y$ . {i} |=\n\n" for i in range(13))
    path.write_text("".join(blocks))
    importing.add(path, tmp_path / "out")
    assert "13 of them match no experiment" in capsys.readouterr().out
    pages = sorted(path.name for path in (tmp_path / "out" / "figures").iterdir())
    assert pages == ["imported-1.png", "imported-2.png"]


@pytest.mark.parametrize(("name", "cause"), [("absent", "cannot read"), ("empty", "no results")])
def test_a_refused_file_leaves_nothing_behind(tmp_path, name, cause):
    (tmp_path / "empty").touch()
    with pytest.raises(ValueError, match=cause):
        importing.add(tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_damaged_import_is_named(tmp_path):
    keep("export.txt", tmp_path)
    (tmp_path / "imported" / "broken.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="broken.csv is damaged"):
        library.imported(tmp_path)
