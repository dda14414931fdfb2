import re

import numpy as np
import pytest

from study.bench import records

SCATTER = np.array([0.97, 0.99, 1, 1, 1.01, 1.03]) * 1e-3


def test_only_differences_beyond_the_scatter_count(clone, command):
    variants = ("in place", "NumPy", "a thread an element")
    clone.made_up("data/runs", "Old(R) Card", dict.fromkeys(variants, SCATTER), card=True)
    other = dict(zip(variants, [SCATTER / 2, SCATTER * 1.05, SCATTER * 2], strict=True))
    path = clone.made_up("out/runs", "New Card", other, card=True)
    status, text = command("compare", "old-card", "new")
    assert status == 0
    lines = re.sub(" +", " ", text).splitlines()
    assert " in place 1 (0.97 … 1.03) 0.5 (0.485 … 0.515) 2 B is faster" in lines
    assert " NumPy 1 (0.97 … 1.03) 1.05 (1.02 … 1.08) 0.952 within noise" in lines
    assert " a thread an element 1 (0.97 … 1.03) 2 (1.94 … 2.06) 0.5 B is slower" in lines
    assert "saxpy saxpy n=1000" in lines
    assert lines[-1] == "2 of 3 differences exceed the noise."
    for name in (path, path / "samples.csv", path.parent.parent):
        assert command("compare", "Old Card", name) == (0, text)


def test_a_name_means_the_reference_where_this_machine_shares_it(clone, command):
    clone.made_up("data/runs", clone.records()[0].slot[0], {"NumPy": 1000 * SCATTER})
    assert "1 of 1 differences" in command("compare", clone.records()[0].slot[0], "out")[1]


def test_a_record_never_differs_from_itself(command):
    assert "0 of 2 differences" in command("compare", "out", "out/runs")[1]


def test_cases_match_by_their_axes_and_their_work(clone, command):
    (real,) = clone.records()
    changes = {"float": {"n": 1000.0, "unused": np.nan}, "other": {"n": 5}, "more": {"work": 4000}}
    for name, change in changes.items():
        records.write(
            records.Record(real.provenance, real.samples.assign(**change)), clone.root / name
        )
    assert "0 of 2 differences" in command("compare", "out", "float")[1]
    assert command("compare", "out", "other") == (
        2,
        "study: out and other have no timed case in common\n",
    )
    assert len(re.findall(r"\)\* +4 ", command("compare", "out", "more")[1])) == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("card", "'card' could mean 'Card 1' or 'Card 2'"),
        ("data", "'data' could mean 'Card 1' or 'Card 2'"),
        ("Crad 2", "did you mean 'Card 2'?"),
        ("docs", "docs holds no record"),
    ],
)
def test_a_side_must_be_one_machine(clone, command, name, message):
    for machine in ("Card 1", "Card 2"):
        clone.made_up("data/runs", machine, {"NumPy": SCATTER}, card=True)
    status, text = command("compare", "out", name)
    assert status == 2
    assert message in text
