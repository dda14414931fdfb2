import numpy as np
import objectives
import pytest
from support import notebook

from study import gpu, pso
from study.bench.checking import check
from study.pso import cuda, experiment, launches, space

pytestmark = pytest.mark.kernels


@pytest.fixture
def several_blocks(monkeypatch):
    """Split even a tiny swarm between blocks, and a block's share into tiles."""
    monkeypatch.setattr(launches, "ONE_BLOCK", 0)
    monkeypatch.setattr(launches, "FEWEST_CHUNKS", 1)
    monkeypatch.setattr(launches, "MOST_ROWS", 2)
    launches.choose_launch.cache_clear()
    with gpu.limited(multiprocessors=2):
        yield
    launches.choose_launch.cache_clear()


@pytest.mark.parametrize("variant", cuda.VARIANTS)
@pytest.mark.parametrize(
    ("func", "size", "dtype"),
    [
        ("ackley", (2, 1), "float64"),
        ("rosenbrock", (5, 3), "float64"),
        ("rastrigin", (4, 7), "float32"),
    ],
)
def test_one_block(error_after, variant, func, size, dtype):
    error = error_after(func, *size, backend="cuda", variant=variant, dtype=dtype)
    assert error < (1e-12 if dtype == "float64" else 1e-4)


@pytest.mark.parametrize("variant", cuda.VARIANTS)
@pytest.mark.parametrize("topology", ["ring", "global"])
def test_blocks_share_a_swarm(error_after, several_blocks, variant, topology):
    assert error_after("ackley", 7, 3, 3, topology, backend="cuda", variant=variant) < 1e-12


@pytest.mark.parametrize(
    ("func", "dimensions", "iterations"),
    [("griewank", 261, 1), ("rosenbrock", 261, 1), ("schwefel12", 261, 1), ("rosenbrock", 5, 3)],
)
def test_a_team_spans_blocks(
    error_after, several_blocks, monkeypatch, func, dimensions, iterations
):
    monkeypatch.setattr(launches, "choose_team", lambda *_: (64, 2))
    with gpu.limited(multiprocessors=4):
        assert error_after(func, 2, dimensions, iterations, backend="cuda", variant="teams") < 1e-12


def test_teams_take_turns_at_particles_and_at_swarms(several_blocks, monkeypatch):
    monkeypatch.setattr(launches, "MOST_THREADS", 64)
    options = {"bounds": [(-1, 2)] * 3, "maxiter": 2, "seed": [4, 9]}
    for particles, parts in ((3, 1), (2, 2)):
        monkeypatch.setattr(launches, "choose_team", lambda *_, parts=parts: (64, parts))
        with gpu.limited(multiprocessors=4):
            ours, theirs = (
                pso.minimize("sphere", particles=particles, **options, **where)
                for where in ({"backend": "cuda", "variant": "teams"}, {"backend": "cpu"})
            )
        np.testing.assert_allclose(ours.history, theirs.history, rtol=1e-12)
        np.testing.assert_allclose(ours.x, theirs.x, rtol=1e-12)


def test_a_lane_streams_several_chunks(error_after, several_blocks, monkeypatch):
    monkeypatch.setattr(launches, "WIDEST", 9)
    assert error_after("griewank", 2, 135, 1, backend="cuda", variant="streaming") < 1e-12


@pytest.mark.parametrize("shared", [48 << 10, launches.STATIC_SHARED + 64])
def test_a_python_objective_from_shared_and_from_global_memory(error_after, shared):
    with gpu.limited(shared_per_block=shared):
        options = {"args": objectives.DECAY, "backend": "cuda", "variant": "streaming"}
        error = error_after(objectives.misfit, 3, 3, **options)
    assert error < 1e-12


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gpu_makes_the_walls_that_the_host_would(monkeypatch, dtype):
    monkeypatch.setattr(space, "SMALL", 0)
    bounds, real = [(-0.7, -0.1), (0.7, 0.8), (0.1, 0.1), (-1e-50, 1e-50), (-3, 2)], np.dtype(dtype)
    ours, theirs = (space.box(bounds, None, None, real, where)[0] for where in ("cuda", "cpu"))
    assert np.array_equal(gpu.to_host(ours), theirs)
    for pair, complaint in [((2, 1), "reversed"), ((0, np.nan), "finite"), ((0, 1e300), "wide")]:
        with pytest.raises(ValueError, match=rf"bounds\[5\].*{complaint}"):
            pso.minimize("sphere", [*bounds, pair], dtype=dtype, backend="cuda")


def test_swarms_resume_on_the_other_back_end():
    box, options = [(-1, 2)] * 3, {"particles": 3, "seed": [4, 9]}
    whole = pso.minimize("ackley", box, maxiter=4, backend="cpu", **options)
    result = pso.minimize("ackley", box, maxiter=1, backend="cpu", **options)
    for backend, count in (("cuda", 2), ("cuda", 0), ("cpu", 1)):
        result = pso.minimize("ackley", box, maxiter=count, backend=backend, resume=result)
    np.testing.assert_allclose(result.history, whole.history, rtol=1e-12)
    np.testing.assert_allclose(result.swarm.positions, whole.swarm.positions, atol=1e-12)


@pytest.mark.parametrize("index", range(4))
def test_the_ladder(monkeypatch, index):
    monkeypatch.setitem(experiment.LOG_RUNS, 1, (2, 3, 2))
    variant, case = notebook("pso").rungs[index], experiment.log_case(1)
    trial = variant.prepare(case)
    trial.run()
    assert check(variant.name, trial.output(), case) < 0.2
