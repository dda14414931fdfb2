"""`study bench`, on the manual's example."""

import pandas as pd
import pytest

from study import files
from study.bench import ratios, records, summary
from study.commands.bench import contenders


def untuned(clone):
    return ratios.ratios(clone.records())


def test_every_part_leaves_a_record_and_the_worst_ratio_comes_first(clone, command):
    status, printed = command("bench", "--seed", 5)
    assert status == 0, printed
    assert {each.slot[2] for each in clone.records()} == {"quick", "untuned-cpu", "untuned-run"}
    table = untuned(clone)
    assert sorted(table["kind"]) == ["base", "notebook", "tenfold", "tiny"]
    assert table["ratio"].notna().all() and table["ratio"].is_monotonic_increasing
    places = [printed.index(f"{row.kind}, {row.size}") for row in table.itertuples()]
    assert places == sorted(places)
    tenfold = table.set_index("kind").loc["tenfold"]
    assert tenfold["host memory"] == pytest.approx(8 * tenfold["work"], rel=0.05)

    assert set(summary.gather("saxpy", clone.out)["preset"]) == {"quick"}
    assert command("publish")[0] == 0
    assert f"| tenfold, {tenfold['size']} |" in (clone.root / "docs/results.md").read_text()
    with (clone.root / "study/saxpy/untuned.py").open("a") as room:
        room.write("# edited\n")
    notes = command("doctor")[1]
    assert "study bench saxpy --only cpu" in notes and "study run saxpy" not in notes


def test_a_seed_fixes_the_sizes_whatever_is_left_out(clone, command):
    def base(*words):
        assert command("bench", "--only", "cpu", *words)[0] == 0
        return untuned(clone).set_index("kind").loc["base", "size"]

    assert base("--seed", 1) == base("--seed", 1, "--kinds", "base") != base("--seed", 2)


def test_the_logs_kernel_stands_for_ours_only_where_there_is_no_other():
    roles = {"cuda": ["log", "peer", "yours"], "cpu": ["log", "ours", "peer"]}
    rows = [(backend, role) for backend in roles for role in roles[backend]]
    kept = contenders(pd.DataFrame(rows, columns=["backend", "role"]))
    assert kept["role"].to_dict() == {0: "ours", 1: "peer", 4: "ours", 5: "peer"}


def test_a_partial_run_is_not_published(clone, command):
    assert command("bench", "--kinds", "tiny")[0] == 0
    assert "is not published" in command("publish")[1]
    assert ratios.ratios(records.find(files.REFERENCE)).empty


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["saxpi"], 2, "did you mean 'saxpy'"),
        (["--only", "gpu"], 2, "unknown part"),
        (["--kinds", "huge"], 2, "unknown kind"),
        (["--seed", "-1"], 2, "seed must be at least 0"),
    ],
)
def test_bad_input(command, words, status, message):
    found, printed = command("bench", *words)
    assert found == status and message in printed
