import numpy as np
import pytest
from support import notebook

from study import askap, bench
from study.askap import charts, cpu, experiment, findings, workload
from study.bench import summary


@pytest.fixture(scope="module")
def published():
    return workload.place(workload.baselines(workload.SAMPLES))


def test_the_workload_matches_the_original_programs(published):
    assert workload.draws(3).tolist() == [16838, 1507104382, 373696386]
    iu, iv, offsets = published.cols + 64, published.rows, published.stamps * 129**2
    first = [(1114, 2424, 12647160), (2593, 2385, 17156871), (1998, 2638, 24595398)]
    assert list(zip(iu[:3], iv[:3], offsets[:3], strict=True)) == first
    assert (iu.sum(), iv.sum()) == (327_679_971, 327_531_641)


def test_the_original_needs_17417_launches(published):
    assert len(notebook("askap").run_starts(published.rows, published.cols, 129)) == 17_417 + 1


def test_the_table_follows_its_formula():
    table, f = workload.table(3).reshape(33, 8, 8, 7, 7), 1.4e9 / 2.998e8
    r2 = (6 - 3 + 2 / 8) ** 2 + (1 - 3 + 5 / 8) ** 2
    spread = np.sqrt(4 * 4000 * f / 33 * f) / 5
    expected = 2112 / 2**24 * np.array([np.cos(r2 / (-4 * spread)), np.exp(-r2)])
    assert table[[12, 16], 2, 5, 6, 1] == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("spread", [None, 2])
def test_a_table_too_large_for_the_cache(errors, spread):
    assert errors(2000, 40, (700, 3000), stamps=300, spread=spread, backend="cpu").max() < 1e-6


def test_the_thread_count_changes_no_bit(inputs, monkeypatch):
    values, image, where = inputs(5000, 30, (400, 300), stamps=200)

    def both(threads):
        monkeypatch.setattr(cpu.numba, "get_num_threads", lambda: threads)
        gridded = askap.grid(values, *where, shape=image.shape, backend="cpu")
        return gridded.tobytes(), askap.degrid(image, *where, backend="cpu").tobytes()

    assert both(1) == both(2) == both(7)


@pytest.mark.parametrize("operation", experiment.OPERATIONS)
def test_a_wrong_cpu_back_end_cannot_serve_as_the_answer(operation, monkeypatch):
    problem = experiment.log_problem(experiment.REFERENCE_SAMPLES + 1, 128, 4)
    right = problem.solve(operation, backend="cpu")
    assert problem.answer(operation).shape == right.shape
    monkeypatch.setattr(experiment.Problem, "solve", lambda *_, **__: 1.001 * right)
    with pytest.raises(bench.CheckError, match="disagrees with NumPy"):
        problem.answer(operation)


@pytest.mark.parametrize("change", [{"samples": 0}, {"support": 200}, {"sizes": (7, 0)}])
def test_bad_parameters(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        bench.Run("askap", **change)


def test_the_widest_stamps_that_parameters_allow_stay_on_the_image():
    for side in (16, 100, 1024):
        problem = experiment.log_problem(2000, side, min(20, (side // 4 - 1) // 2))
        assert problem.solve("gridding", backend="cpu").any()


@pytest.mark.parametrize(("preset", "name"), [("quick", "cpu"), ("large", "log")])
def test_charts_and_findings_need_no_gpu_and_no_other_case(preset, name):
    run, problem = bench.Run("askap", preset), experiment.log_problem(50, 64, 2)
    run.measure(experiment.case(name, "gridding", problem), experiment.CPU)
    table = run.results()
    assert summary.select(table, case=name)["status"].tolist() == ["ok"] * 3
    assert all(chart(table).png() for chart in charts.CHARTS.values())
    assert [claim.then for claim in findings.claims(table)] == [7006.74, 7132.99, 14532.5, 14013.5]
    assert not any(target.met for target in findings.targets(table))
