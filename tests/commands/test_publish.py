import nbformat
import pytest
from workshop import contents

from study import files, overview
from study.bench import records
from study.commands import publish, quote

ON_A_CARD = {"a thread an element": [1e-4], "in place": [2e-6], "NumPy": [5e-6]}


def outputs(path):
    return [o for cell in nbformat.read(path, as_version=4).cells for o in cell.get("outputs", ())]


def test_publishing_refreshes_everything_that_quotes_the_records(clone, command):
    old = clone.made_up("data/runs", "Card <b>|", ON_A_CARD, card=True, created="2020-01-01")
    clone.made_up("out/runs", "Card <b>|", ON_A_CARD | {"NumPy": [7e-6]}, card=True)
    status, text = command("publish")
    assert (status, text.count("Published")) == (0, 2)
    assert not old.exists()
    assert len(records.find(files.REFERENCE)) == 2
    readme, results = (path.read_text("utf-8") for path in quote.pages())
    assert "| saxpy | n = 1000 | s | 0.001 | 0.0001 | 2e-06 | 7e-06 | – | 3.5 |\n\n" in readme
    assert r"Measured on Card \<b>\|." in readme
    assert readme.endswith("Prose, with a link to [the results](docs/results.md).\n")
    assert "| 3.5 | holds |" in results
    assert "| n = 1000 | ≥ 2 | 3.5 | × NumPy | yes |" in results
    assert "| driver | 1.2, CUDA 13.0 | – |" in results
    assert {p.name for p in (clone.root / "figures").iterdir()} == {
        "overview.png",
        "saxpy-rates.png",
    }
    assert "image/png" in outputs(clone.notebook)[0].data
    assert "injected-parameters" not in clone.notebook.read_text("utf-8")
    shown = str(outputs(files.NOTEBOOKS / overview.NOTEBOOK))
    assert "<td>7e-06</td>" in shown
    assert "Card &lt;b&gt;" in shown
    assert "(this machine)" not in shown

    before = contents(clone.root)
    assert command("publish") == (0, "")
    assert contents(clone.root) == before

    assert quote.regenerated(readme) == readme
    clone.made_up("data/runs", "Card <b>|", ON_A_CARD, card=True, created="2999-01-01")
    assert quote.regenerated(readme) != readme


def test_older_and_overridden_runs_are_not_promoted(clone, capsys):
    clone.made_up("data/runs", "Card", ON_A_CARD, created="2030-01-01")
    before = contents(files.REFERENCE)
    clone.made_up("older/runs", "Card", ON_A_CARD, created="2029-01-01")
    clone.made_up("changed/runs", "Card", ON_A_CARD, created="2031-01-01", overrides={"scale": 3})
    for out in ("older", "changed"):
        publish.promote("saxpy", clone.root / out)
    assert contents(files.REFERENCE) == before
    assert "is not published: its run changed the preset's scale" in capsys.readouterr().out


@pytest.mark.parametrize("given", [{"preset": "large"}, {"scale": 3}, {}])
def test_a_notebook_only_takes_the_outputs_of_its_own_standard_run(clone, capsys, given):
    executed = nbformat.read(clone.out / "notebooks" / clone.notebook.name, as_version=4)
    executed.metadata.papermill.parameters.update(given)
    if not given:
        clone.insert(-1, "print('new code')")
    publish.refresh(clone.notebook, executed)
    assert outputs(clone.notebook) == []
    assert "keeps its outputs" in capsys.readouterr().out


def test_an_installed_package_cannot_publish(command, monkeypatch):
    monkeypatch.setattr(files, "ROOT", files.PACKAGE)
    assert command("publish") == (
        2,
        "study: publishing changes the repository, so it needs a clone\n",
    )


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("<!-- generated: taregts -->\n<!-- end -->", "did you mean 'targets'"),
        ("<!-- generated: claims -->\nProse.\n<!-- generated: targets -->\n<!-- end -->", "has no"),
    ],
)
def test_a_mistyped_block_is_refused(page, message):
    with pytest.raises(ValueError, match=message):
        quote.regenerated(page)
