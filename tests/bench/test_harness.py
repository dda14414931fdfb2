import itertools

import numpy as np
import pytest

from study import bench, gpu
from study.bench import Case, Trial, Variant, records, summary

ANSWER = np.arange(12.0).reshape(3, 4)
CASE = Case("toy", {"n": 3}, None, lambda: ANSWER, 1e-9, 12, "values")


def giving(name, output, role="ours", **trial):
    return Variant(name, lambda case: Trial(lambda: output, **trial), role, "cpu")


def spoilt(value):
    output = ANSWER.copy()
    output[1, 2] = value
    return output


@pytest.fixture
def run(tmp_path):
    return bench.Run("stencil", "quick", str(tmp_path))


def row(run, variant, quantity="time"):
    return summary.select(run.results(), quantity, case="toy", variant=variant).iloc[0]


def test_samples_are_scaled_to_one_repeat(run):
    run.measure(CASE, [giving("right", ANSWER, repeats=4, clock=lambda: 2.0)])
    timed = row(run, "right")
    assert (timed["median"], timed["rate"], timed["n"], timed["status"]) == (0.5, 24, 3, "ok")
    assert timed["samples"] >= 3
    assert row(run, "right", "error")["median"] == 0


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (spoilt(6.5), r"error is 0.5 .* at index \(1, 2\) it has 6.5, not 6.0"),
        (spoilt(np.nan), r"error is inf .* at index \(1, 2\) it has nan"),
        (ANSWER[0], r"shape is \(4,\)"),
    ],
)
def test_a_wrong_variant_fails_the_run_and_gets_no_timing(run, output, message):
    with pytest.raises(bench.CheckError, match=message):
        run.measure(CASE, [giving("wrong", output)])
    assert np.isnan(row(run, "wrong")["median"])


def test_every_part_of_an_output_is_checked(run):
    case = Case("toy", {}, None, lambda: (ANSWER, ANSWER), 1e-3, 1, "", "l2")
    with pytest.raises(bench.CheckError, match="in output 1"):
        run.measure(case, [giving("wrong", (ANSWER, spoilt(7)))])


def test_a_wrong_or_absent_peer_is_listed_without_a_timing(run):
    absent = Variant("absent", lambda case: __import__("no_such_library"), "peer", "cpu")
    run.measure(CASE, [giving("wrong", spoilt(0), "peer"), absent, giving("right", ANSWER)])
    assert [row(run, name)["status"] for name in ("wrong", "absent")] == ["failed", "skipped"]
    assert np.isnan(summary.speedup(run.results(), "right", case="toy")[0])


def test_a_speedup_is_against_the_fastest_peer(run):
    seconds = {"slow": 9.0, "fast": 6.0, "ours": 2.0}
    for name, value in seconds.items():
        role = "ours" if name == "ours" else "peer"
        run.measure(CASE, [giving(name, ANSWER, role, clock=lambda value=value: value)])
    assert summary.speedup(run.results(), "ours", case="toy") == (3, "fast")


def test_brief_rivals_take_turns_and_all_their_samples_count(run):
    order = []

    def rival(name, seconds):
        return giving(name, ANSWER, clock=lambda: order.append(name) or seconds)

    run.race(CASE, [rival("a", 1e-4), rival("slow", 1.0), rival("b", 2e-4)])
    turns = [name for name, _ in itertools.groupby(order)]
    assert turns == ["a", "slow", "b", *3 * ["a", "b"]]
    assert [row(run, name)["samples"] for name in "ab"] == [order.count(name) for name in "ab"]
    assert (row(run, "b")["median"], row(run, "b", "error")["samples"]) == (2e-4, 1)


def test_a_slow_case_is_checked_in_full_and_sampled_on_its_slice(run, monkeypatch):
    monkeypatch.setattr("study.bench.timing.SLOW", 0)
    calls = []
    trial = Trial(
        lambda: calls.append("full") or ANSWER,
        slice=(0.25, lambda: calls.append("slice")),
        clock=lambda: 1.0,
    )
    run.measure(CASE, [Variant("sliced", lambda case: trial, backend="cpu")])
    assert calls[0] == "full" and set(calls[1:]) == {"slice"}
    assert (row(run, "sliced")["median"], row(run, "sliced")["slice"]) == (4, 0.25)


def test_the_binding_ceiling_is_reported_and_beating_it_warns(run):
    run.ceilings = {"copy": 100.0, "fp64": 10.0}
    demand = {"copy": 100, "fp64": 20}
    run.measure(CASE, [giving("bound", ANSWER, demand=demand, clock=lambda: 8.0)])
    assert (row(run, "bound")["ceiling"], row(run, "bound")["share"]) == ("fp64", 0.25)
    with pytest.warns(UserWarning, match="beats the fp64 ceiling"):
        run.measure(CASE, [giving("bound", ANSWER, demand=demand, clock=lambda: 1.0)])


@pytest.mark.kernels
def test_the_simulator_checks_but_never_times(run):
    run.measure(CASE, [giving("right", ANSWER)])
    assert np.isnan(row(run, "right")["median"]) == gpu.SIMULATED


def test_nothing_is_stored_until_the_run_is_saved(run, tmp_path):
    run.measure(CASE, [giving("right", ANSWER)])
    assert not list(tmp_path.iterdir())
    run.save()
    (stored,) = records.find(tmp_path / "runs")
    assert stored.provenance["parameters"]["n"] == run.parameters.n
    expected = run.results()["median"].to_numpy()
    assert summary.summarise(stored)["median"].to_numpy() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("n", "ends"), [(3, (0, 2)), (8, (0, 7)), (9, (1, 7)), (12, (2, 9))])
def test_the_interval_matches_the_sign_tests_table(n, ends):
    assert summary.interval(list(range(n))) == ends


def test_an_axis_cannot_take_a_columns_name(run):
    with pytest.raises(ValueError, match="cannot be called 'samples'"):
        run.note("toy", "ours", "quality", 1.0, samples=9)
