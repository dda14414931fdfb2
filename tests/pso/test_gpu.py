import math
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import objectives
import pytest
from numba import cuda
from support import compilations

from study import gpu, pso
from study.gpu.guests import compiling
from study.pso import quality

pytestmark = pytest.mark.gpu
BOX = [(-5.12, 5.12)] * 30


@pytest.mark.parametrize("topology", ["ring", "global"])
@pytest.mark.parametrize(
    "size",
    [(50, 30), (1024, 30), (3001, 101), (50, 400), (70, 2500), (200_000, 3), (9, 1)],
)
def test_sizes(error_after, size, topology):
    assert error_after("ackley", *size, 2, topology, backend="cuda") < 1e-11


@pytest.mark.parametrize("size", [(1024, 30), (80_000, 10), (300, 20_000)])
def test_whole_points_in_shared_and_in_global_memory(error_after, size):
    assert error_after("rosenbrock", *size, 2, backend="cuda", variant="streaming") < 1e-11


@pytest.mark.parametrize("dimensions", [1, 4])
def test_a_thread_to_each_particle(error_after, dimensions):
    assert error_after("schwefel12", 200_000, dimensions, 2, backend="cuda", variant="solo") < 1e-8


@pytest.mark.parametrize("func", ["griewank", "rosenbrock", "schwefel12"])
def test_teams(error_after, func):
    for particles, dimensions in [(2, 100_003), (7, 9001), (150, 1500), (5000, 300)]:
        for topology in ("ring", "global"):
            options = {"backend": "cuda", "variant": "teams"}
            assert error_after(func, particles, dimensions, 2, topology, **options) < 1e-10


@pytest.mark.parametrize("func", objectives.SHARED)
def test_teams_share_a_python_objective(error_after, func):
    for particles, dimensions in [(3, 20_011), (40, 2000), (300, 200), (5, 7)]:
        assert error_after(func, particles, dimensions, 2, backend="cuda", variant="teams") < 1e-10


@pytest.mark.parametrize("topology", ["ring", "global"])
def test_a_fit_to_much_data_follows_the_reference_and_resumes_to_the_bit(error_after, topology):
    t = np.linspace(0, 1, 100_003)
    options = {"args": (t, np.exp(-t)), "backend": "cuda"}
    assert error_after(objectives.misfit, 11, 3, 5, topology, **options) < 1e-10
    options |= {"func": objectives.misfit, "bounds": BOX[:3], "topology": topology}
    whole, part = (pso.minimize(maxiter=count, seed=[1, 2], **options) for count in (200, 77))
    rest = pso.minimize(maxiter=123, resume=part, **options)
    assert np.array_equal(whole.swarm.positions, rest.swarm.positions)


def test_new_sizes_constants_and_data_compile_nothing():
    def fitting(t, y, floor):
        return lambda x: floor + np.sum((x[0] * np.exp(-x[1] * t) - y) ** 2)

    def fit(samples, rate, particles):
        t = np.linspace(0, 4, samples)
        func = fitting(t, 2 * np.exp(-rate * t), rate)
        result = pso.minimize(func, [(0, 5)] * 2, particles=particles, seed=0, backend="cuda")
        assert result.variant == "teams" and result.history[-2] == pytest.approx(rate)
        np.testing.assert_allclose(result.x, [2, rate], atol=1e-6)

    fit(500, 1.3, 50)
    pso.minimize("ackley", BOX, maxiter=1)
    with compilations() as found:
        fit(70_001, 0.7, 23)
        pso.minimize("ackley", BOX[:7], particles=900, maxiter=9, topology="global", seed=[1, 2])
    assert not found


def test_everyday_numpy_gives_what_python_does():
    points = np.random.default_rng(0).uniform(-2, 2, (32, 5))
    for func, args in objectives.ON_THE_GPU:
        call = compiling.guarded(func, "cuda")

        @cuda.jit
        def evaluate(points, values, args):
            values[cuda.threadIdx.x] = call(points[cuda.threadIdx.x], args)  # noqa: B023

        values, given = gpu.xp().zeros(32), [gpu.to_device(a) if np.ndim(a) else a for a in args]
        gpu.launch(evaluate, 1, 32, gpu.to_device(points), values, tuple(given))
        expected = [func(x, *args) for x in points]
        np.testing.assert_allclose(values.get(), expected, rtol=1e-12, err_msg=func.__name__)


def test_stars_and_keyword_defaults(error_after):
    assert error_after(objectives.starred, 4, 1, args=objectives.DECAY, backend="cuda") < 1e-11


def test_everyday_numpy_in_float32(error_after):
    assert error_after(objectives.rastrigin, 50, 30, backend="cuda", dtype=np.float32) < 1e-4


@pytest.mark.parametrize("topology", ["ring", "global"])
@pytest.mark.parametrize("particles", [50, 1024, 40_000])
def test_long_runs_repeat_and_resume_to_the_bit(particles, topology):
    options = {"particles": particles, "topology": topology, "seed": 3}
    whole = pso.minimize("ackley", BOX, maxiter=700, **options)
    part = pso.minimize("ackley", BOX, maxiter=333, variant="streaming", **options)
    rest = pso.minimize("ackley", BOX, maxiter=367, resume=part)
    assert np.array_equal(whole.history, rest.history)
    assert np.array_equal(whole.swarm.positions, rest.swarm.positions)


@pytest.mark.parametrize(
    ("swarms", "particles", "dimensions"),
    [(700, 50, 30), (3, 1024, 30), (5, 9, 40_000), (150, 20, 1100), (3, 150_000, 2)],
)
def test_each_of_many_swarms_is_its_own_run(swarms, particles, dimensions):
    options = {"bounds": BOX[:1] * dimensions, "particles": particles, "maxiter": 40}
    many = pso.minimize("ackley", seed=range(swarms), **options)
    one = pso.minimize("ackley", seed=swarms - 1, **options)
    assert np.array_equal(many.history[-1], one.history) and np.array_equal(many.x[-1], one.x)


@pytest.mark.parametrize("limit", [{"cooperative": False}, {"shared_per_block": 48 << 10}])
def test_smaller_cards(error_after, limit):
    with gpu.limited(multiprocessors=7, **limit):
        for func in ("ackley", "rosenbrock"):
            for size in [(50, 30), (3000, 40), (40, 900), (3, 20_000), (20_000, 2)]:
                assert error_after(func, *size, 2, backend="cuda") < 1e-11


def test_a_curve_is_fitted_to_device_data():
    box, data = gpu.to_device([(0.0, 5.0)] * 3), tuple(map(gpu.to_device, objectives.DECAY))
    result = pso.minimize(objectives.misfit, box, args=data, seed=0, backend="cuda")
    assert gpu.is_device_array(result.x)
    np.testing.assert_allclose(result.x.get(), [2.5, 1.3, 0.5], atol=1e-6)


def test_a_large_box_on_the_device_resumes_anywhere():
    box = gpu.to_device(np.linspace((-1, 0.3), (0.1, 2), 9001))
    options = {"particles": 5, "seed": [1, 2], "dtype": "float32"}
    whole = pso.minimize("sphere", box, maxiter=4, **options)
    part = pickle.loads(pickle.dumps(pso.minimize("sphere", box, maxiter=2, **options)))
    for backend in ("cuda", "cpu"):
        rest = pso.minimize("sphere", box.get(), maxiter=2, resume=part, backend=backend)
        np.testing.assert_allclose(rest.x, whole.x.get(), atol=1e-5)


def test_threads_on_their_own_streams_see_their_own_changing_data():
    def fit(rate):
        t, box, found = np.linspace(0, 4, 3000), np.array([(0.0, 5.0)] * 3), []
        y = np.empty_like(t)
        with gpu.xp().cuda.Stream(non_blocking=True):
            for height in (1, 2):
                y[:], box[:, 0] = height * np.exp(-rate * t) + 1, rate / height / 2
                found += [*pso.minimize(objectives.misfit, box, args=(t, y), seed=0).x]
                found += [pso.minimize("sphere", box, seed=0).x[0]]
        return found

    with ThreadPoolExecutor(3) as pool:
        for rate, found in zip(rates := (0.5, 1, 1.5), pool.map(fit, rates), strict=True):
            np.testing.assert_allclose(
                found, [1, rate, 1, rate / 2, 2, rate, 1, rate / 4], atol=1e-5
            )


def test_what_the_gpu_cannot_compile_runs_on_the_cpu_and_says_why():
    with pytest.warns(pso.CpuFallbackWarning, match=r"ordered = np.sort\(x\)"):
        result = pso.minimize(objectives.sorts, BOX[:3], seed=0)
    assert result.backend == "cpu" and "CPU" in result.message and result.fun < 1e-12
    with warnings.catch_warnings(action="error"), pytest.raises(pso.CompileError, match="sort"):
        pso.minimize(objectives.sorts, BOX[:3], backend="cuda")


def test_an_exception_neither_hangs_the_swarm_nor_is_lost():
    def touchy(x):
        if x[0] > 5:
            raise KeyError("too far")
        return math.sqrt(x[1]) - x[0]

    with pytest.raises(KeyError, match="too far"):
        pso.minimize(touchy, BOX, particles=1024, maxiter=50, seed=0, backend="cuda")


def test_quality_of_the_hardest_function():
    mean, spread = quality.mean_error(quality.trial("rosenbrock", range(30)).fun)
    assert mean <= 12.7 + 2 * spread
