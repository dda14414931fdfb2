"""The README and the manual: examples run, links hold, and quoted numbers are current."""

import doctest
import re
import tomllib
from collections import Counter

import pytest
from workshop import ROOT

import study
from study import cli, overview
from study.bench import records
from study.commands import quote

PAGES = {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in quote.pages()}


def having(text):
    return [name for name, page in PAGES.items() if text in page]


@pytest.mark.parametrize("name", having(">>> "))
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = re.sub(r"(?m)^ *```.*$", "", PAGES[name])  # or a fence would be expected as output
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, name, name, 0)
    try:
        doctest.DebugRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
    except doctest.DocTestFailure as failure:
        example = failure.example
        pytest.fail(f"{name}:{example.lineno + 1}\n{example.source}{example.want}≠\n{failure.got}")
    except doctest.UnexpectedException as failure:
        error = failure.exc_info[1]
        if isinstance(error, ModuleNotFoundError) and not (error.name or "").startswith("study"):
            pytest.skip(str(error))
        raise error from None


@pytest.mark.parametrize("name", having("<!-- generated:"))
def test_quoted_numbers_match_the_records(name):
    assert len(quote.BLOCK.findall(PAGES[name])) == PAGES[name].count("<!-- generated:")
    assert quote.regenerated(PAGES[name]) == PAGES[name], "run `make publish`"


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files(name):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", PAGES[name])
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", prose)
    assert [each for each in targets if not ((ROOT / name).parent / each).exists()] == []


def test_the_manual_names_every_command():
    verbs = re.findall(r"(?m)^    (\w+) ", cli.parser().format_help())
    assert len(verbs) >= 8
    assert [verb for verb in verbs if f"`study {verb}" not in PAGES["docs/running.md"]] == []


def test_the_reference_holds_one_standard_record_for_each_machine_and_preset():
    found = records.find(ROOT / "data/runs")
    assert [slot for slot, n in Counter(each.slot for each in found).items() if n > 1] == []
    assert [each.path for each in found if each.provenance["overrides"]] == []
    measured = {each.slot[1] for each in found if each.slot[2] == "published"}
    assert measured <= set(overview.claims()["experiment"])


def test_the_citation_matches_the_package():
    citation = (ROOT / "CITATION.cff").read_text("utf-8")
    licence = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["license"]
    assert f"\nversion: {study.__version__}\nlicense: {licence}\n" in citation
