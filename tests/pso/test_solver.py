import pickle
import tracemalloc
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult

from study import pso
from study.bench.summary import published
from study.pso import cpu, quality
from study.pso.functions import BUILT_IN

BOX = [(-5.0, 5.0)] * 4


@pytest.mark.parametrize("function", BUILT_IN)
@pytest.mark.parametrize("topology", ["ring", "global"])
def test_the_cpu_follows_the_reference(error_after, function, topology):
    assert error_after(function, 41, 29, 8, topology, backend="cpu") < 1e-11


@pytest.mark.parametrize("size", [(2, 1), (2, 2), (3, 3), (700, 2), (3, 1500)])
def test_awkward_sizes(error_after, size):
    assert error_after("ackley", *size, backend="cpu") < 1e-11


def test_float32(error_after):
    assert error_after("rastrigin", 20, 7, backend="cpu", dtype=np.float32) < 1e-4


@pytest.mark.parametrize(
    "row", [*published("pso_quality").itertuples()], ids=lambda row: row.function
)
def test_quality_is_no_worse_than_the_papers(row):
    mean, spread = quality.mean_error(quality.trial(row.function, range(30)).fun)
    assert mean <= row.mean_error + 2 * spread


def test_the_result_follows_scipy():
    result = pso.minimize("sphere", Bounds(-5, 5), x0=[1, 2, 3], maxiter=400, seed=0)
    assert isinstance(result, OptimizeResult) and result.success and result.status == 0
    assert (result.nit, result.nfev, result.x.shape) == (400, 50 * 401, (3,))
    assert result.history.shape == (401,) and (np.diff(result.history) <= 0).all()
    assert result.fun == result.history[-1] == pytest.approx(np.sum(result.x**2), rel=1e-12)
    assert result.fun < 1e-20


def test_x0_and_init_bounds_place_the_particles():
    start = pso.minimize("sphere", BOX, x0=[0.1] * 4, init_bounds=[(3, 4)] * 4, maxiter=0)
    first, *others = start.swarm.positions
    assert first.tolist() == start.x.tolist() == [0.1] * 4
    assert np.min(others) >= 3 and np.max(others) <= 4


def test_a_box_that_excludes_zero_or_pins_a_coordinate():
    result = pso.minimize("sphere", [(1, 2), (-7, -3), (0.1, 0.1)], maxiter=100, seed=0)
    assert result.x.tolist() == [1, -3, 0.1]


def test_float32_stays_inside_bounds_that_it_cannot_represent():
    result = pso.minimize("rastrigin", [(0.7, 0.71), (0.09, 0.1)], dtype="float32", seed=0)
    points = result.swarm.positions.astype(float)
    assert result.x.dtype == np.float32
    assert (points >= [0.7, 0.09]).all() and (points <= [0.71, 0.1]).all()


def test_seeds():
    def history(seed):
        return pso.minimize("rastrigin", BOX, maxiter=30, seed=seed).history

    unseeded = pso.minimize("rastrigin", BOX, maxiter=30)
    assert np.array_equal(unseeded.history, history(unseeded.seed))
    assert np.array_equal(history([7, 2**70]), [history(7), history(2**70)])
    assert np.array_equal(*(history(np.random.default_rng(1)) for _ in "ab"))
    assert len({history(seed)[0] for seed in (0, 1, 2**32, None, None)}) == 5


@pytest.mark.parametrize("topology", ["ring", "global"])
@pytest.mark.parametrize("seed", [4, range(3)])
def test_a_resumed_run_equals_one_long_run(topology, seed):
    whole = pso.minimize("rastrigin", BOX, maxiter=60, topology=topology, seed=seed)
    part = pso.minimize("rastrigin", BOX, maxiter=25, topology=topology, seed=seed)
    for earlier in (part, part, pickle.loads(pickle.dumps(part))):  # resuming leaves it intact
        rest = pso.minimize("rastrigin", BOX, maxiter=35, resume=earlier)
        assert (rest.nit, rest.nfev) == (whole.nit, whole.nfev)
        assert np.array_equal(rest.history, whole.history) and np.array_equal(rest.x, whole.x)
        assert np.array_equal(rest.swarm.velocities, whole.swarm.velocities)


def test_results_pickled_by_the_first_release_resume():
    stored = pickle.loads((Path(__file__).parent / "stored/results-0.1.0.pickle").read_bytes())
    for earlier, options in zip(stored, [{}, {"x0": [1] * 5, "topology": "global"}], strict=True):
        box = [(-3, 5)] * len(earlier.x)
        whole = pso.minimize("sphere", box, particles=4, maxiter=9, seed=7, **options)
        rest = pso.minimize("sphere", box, maxiter=6, resume=earlier, **options)
        assert rest.history == pytest.approx(whole.history, rel=1e-12)
        assert rest.swarm.positions == pytest.approx(whole.swarm.positions, rel=1e-12)


@pytest.mark.parametrize("seed", [1, range(5)])
def test_threads_change_no_bit(monkeypatch, seed):
    monkeypatch.setattr(cpu, "WORTH_A_THREAD", 1e-12)
    monkeypatch.setattr(numba, "get_num_threads", lambda: 3)
    options = {"particles": 100, "maxiter": 20, "seed": seed, "backend": "cpu"}
    one, many = (
        pso.minimize("rastrigin", BOX, variant=v, **options) for v in ("serial", "threaded")
    )
    assert np.array_equal(one.swarm.positions, many.swarm.positions)
    assert np.array_equal(one.history, many.history)


def test_it_stops_early_only_with_tol():
    assert pso.minimize("sphere", [(1, 1)], maxiter=700).nit == 700
    early = pso.minimize("sphere", BOX, tol=1e-9, maxiter=10**6, seed=0)
    assert early.success and early.nit < 1000 and early.fun < 1e-9
    assert not pso.minimize("sphere", BOX, tol=1e-9, maxiter=20).success


def test_callbacks():
    points, counts = [], []

    def halt(intermediate_result):
        counts.append(intermediate_result.nit)
        if intermediate_result.nit == 3:
            raise StopIteration

    watched = pso.minimize("sphere", BOX, maxiter=9, seed=0, callback=points.append)
    assert np.array_equal(watched.history, pso.minimize("sphere", BOX, maxiter=9, seed=0).history)
    np.testing.assert_allclose(np.sum(np.square(points), axis=1), watched.history[1:])
    halted = pso.minimize("sphere", BOX, callback=halt)
    assert counts == [1, 2, 3] and halted.nit == 3 and not halted.success
    assert pso.minimize("sphere", BOX, callback=lambda xk: True).nit == 1


def test_memory_is_three_swarm_sized_arrays():
    options = {"particles": 2000, "backend": "cpu", "variant": "serial"}
    pso.minimize("sphere", BOX, maxiter=1, **options)
    tracemalloc.start()
    pso.minimize("sphere", [(-1, 1)] * 100, maxiter=200, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 3 <= peak / (2000 * 100 * 8) < 3.2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bounds": [(0, 1), (2, 1)]}, ValueError, r"bounds\[1\].*reversed"),
        ({"bounds": [(0, np.inf)]}, ValueError, "bounds.*finite"),
        ({"bounds": [(0, np.nan)]}, ValueError, "bounds.*finite"),
        ({"bounds": [(0, None)]}, ValueError, "bounds.*finite"),
        ({"bounds": [(0, 1), (0, 1, 2)]}, ValueError, "bounds.*pair"),
        ({"bounds": (0, 1)}, ValueError, "bounds.*pair"),
        ({"bounds": []}, ValueError, "bounds.*pair"),
        ({"bounds": [(0, 1e35)], "dtype": np.float32}, ValueError, "too wide"),
        ({"init_bounds": [(0, 6)] * 4}, ValueError, "init_bounds.*not within"),
        ({"x0": [0, 0]}, ValueError, "x0 has 2"),
        ({"x0": [0, 0, np.nan, 0]}, ValueError, r"x0\[2\]"),
        ({"func": "spere"}, ValueError, "func must be one of"),
        ({"func": 3}, TypeError, "func"),
        ({"args": (1,)}, TypeError, "args"),
        ({"particles": 1}, ValueError, "particles"),
        ({"particles": 10**12}, MemoryError, "bytes"),
        ({"maxiter": 2.5}, TypeError, "maxiter"),
        ({"maxiter": 10**10}, ValueError, "maxiter"),
        ({"topology": "star"}, ValueError, "topology"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": range(10**9)}, ValueError, "seed"),
        ({"seed": []}, ValueError, "seed"),
        ({"tol": -1}, ValueError, "tol"),
        ({"dtype": int}, TypeError, "dtype"),
        ({"callback": 1}, TypeError, "callback"),
        ({"variant": "fast"}, ValueError, "variant"),
        ({"resume": {}}, TypeError, "resume"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        pso.minimize(**{"func": "sphere", "bounds": BOX} | options)


@pytest.mark.parametrize(
    "change",
    [{"func": "ackley"}, {"bounds": BOX[:3]}, {"particles": 9}, {"seed": 1}, {"dtype": "float32"}],
)
def test_resuming_a_different_problem_is_refused(change):
    earlier = pso.minimize("sphere", BOX, maxiter=1, seed=0)
    with pytest.raises(ValueError, match=f"{next(iter(change))} must be that of the run"):
        pso.minimize(**{"func": "sphere", "bounds": BOX, "resume": earlier} | change)
