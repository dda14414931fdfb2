from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from study import askap, gpu
from study.askap import cuda, experiment, peers
from study.askap.model import Samples, Sizes
from study.askap.plans import tiling
from study.bench.checking import check
from study.bench.draws import Way

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("variant", cuda.VARIANTS)
@pytest.mark.parametrize(
    ("size", "shape"), [(129, (700, 900)), (300, (301, 555)), (2, (2, 300_001)), (3, (300_001, 3))]
)
def test_large_stamps_and_skinny_images(errors, variant, size, shape):
    assert errors(700, size, shape, backend="cuda", variant=variant).max() < 5e-6


@pytest.mark.parametrize("spread", [None, 100, 1])
def test_the_same_bits_on_every_run_and_the_cpus_values(inputs, spread):
    values, image, where = inputs(60_000, 65, (1500, 1100), stamps=300, spread=spread)
    for solve in (
        lambda **options: askap.grid(values, *where, shape=image.shape, **options),
        lambda **options: askap.degrid(image, *where, **options),
    ):
        first, on_cpu = solve(backend="cuda"), solve(backend="cpu")
        assert all(solve(backend="cuda").tobytes() == first.tobytes() for _ in range(3))
        assert abs(first - on_cpu).max() < 1e-5 * abs(on_cpu).max()


@pytest.mark.parametrize(
    ("count", "size", "shape", "spread"),
    [(50, 9, (40, 70), None), (20_000, 7, (300, 200), 9), (20_000, 129, (300, 200), None)],
)
def test_a_smaller_card(errors, count, size, shape, spread):
    assert errors(count, size, shape, spread=spread, backend="cuda").max() < 5e-6
    with gpu.limited(multiprocessors=2, l2=1 << 18, shared_per_block=48 << 10, cooperative=False):
        passes = tiling.count_passes(Sizes(count, shape, 5, size, np.dtype("c8"), None))
        assert passes > 1 or size < 129
        assert errors(count, size, shape, spread=spread, backend="cuda").max() < 5e-6


@pytest.mark.parametrize("variant", [None, *cuda.VARIANTS])
@pytest.mark.parametrize(
    ("count", "size", "shape", "spread", "dtype"),
    [
        (100_003, 5, (2001, 1503), None, "c8"),  # several lists of hits for a tile
        (100_003, 5, (2001, 1503), 3, "c16"),  # hundreds of parts
        (70_001, 9, (40_001, 13), None, "c8"),  # more bands than have marks
        (70_001, 9, (13, 40_001), 70, "c16"),
        (300, 17, (3001, 2999), None, "c8"),  # mostly empty cells
        (300, 70, (7001, 5003), None, "c8"),  # of which a stamp covers many
        (900, 9, (7001, 5003), 50, "c16"),  # helpers take the crowded ones
        (8000, 16, (3001, 2999), 300, "c8"),  # too many for them
        (8000, 3, (301, 299), 1, "c8"),  # their longest sums
        (32_000, 3, (301, 299), 1, "c8"),  # narrow stamps on the same pixels
        (50_021, 8, (701, 5003), 90, "c16"),
        (400_009, 7, (1201, 5003), None, "c8"),  # sorted into upright strips
        (40_000, 3, (9001, 7001), 50, "c8"),  # no helpers
        (70_001, 3, (5, 300_001), None, "c8"),
        (30_011, 9, (2001, 2999), None, "c16"),
        (30_011, 5, (300, 400), None, "c8"),
        (8000, 5, (130, 150), None, "c8"),  # long lists
    ],
)
def test_every_way_to_find_the_samples(inputs, variant, count, size, shape, spread, dtype):
    values, image, where = inputs(count, size, shape, spread=spread, dtype=dtype)
    solvers = partial(askap.grid, values, shape=shape), partial(askap.degrid, image)
    answers = [solve(*where, backend="cpu") for solve in solvers]
    if dtype == "c16":  # the CPU's own long sums round by more than the bound
        table = where[3].astype(np.clongdouble)
        answers[0] = peers.chunked_grid(values, Samples(*where[:3]), table, shape)
    for solve, right in zip(solvers, answers, strict=True):
        got = solve(*where, backend="cuda", variant=variant)
        assert got.tobytes() == solve(*where, backend="cuda", variant=variant).tobytes()
        assert abs(got - right).max() < (5e-6 if dtype == "c8" else 1.1e-14) * abs(right).max()


@pytest.mark.parametrize("arrays", ["NumPy", "CuPy"])
def test_threads_and_streams_share_a_plan_and_it_keeps_no_input(inputs, arrays):
    values, image, (*samples, table) = inputs(9000, 9, (300, 200), spread=20)
    right, put = askap.grid(values, *samples, table, shape=image.shape), Way("", arrays, "").put

    def solve(turn):
        with gpu.xp().cuda.Stream(non_blocking=True):
            *given, own = (put(each).copy() for each in (values, *samples, table))
            for _ in range(turn):
                askap.grid(*given, own, shape=image.shape)
                own *= 2
            return gpu.to_host(askap.grid(*given, own, shape=image.shape)) / 2**turn

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(each, right) for each in pool.map(solve, range(12)))


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_cupy_in_gives_cupy_out(inputs, backend):
    values, image, where = inputs(2000, 9, (100, 80))
    rows, cols, stamps, table = map(gpu.to_device, where)
    there = (rows.astype(np.uint8), cols.repeat(2)[::2], stamps.astype(np.uint64), table)
    for solve, data, options in (
        (askap.grid, values, {"shape": image.shape, "backend": backend}),
        (askap.degrid, image, {"backend": backend}),
    ):
        result = solve(gpu.to_device(data), *there, **options)
        assert gpu.is_device_array(result)
        assert np.array_equal(result.get(), solve(data, *where, **options))


@pytest.mark.parametrize(("which", "index"), [(0, 92), (1, -1), (2, 2**32)])
def test_bad_indices_on_the_device_are_named(inputs, which, index):
    _, image, where = inputs(2000, 9, (100, 80))
    where[which][1234] = index
    with pytest.raises(ValueError, match=rf"\[1234\] = {index} "):
        askap.degrid(image, *map(gpu.to_device, where))


@pytest.mark.parametrize("operation", experiment.OPERATIONS)
def test_the_peers(operation):
    problem = experiment.randomised(experiment.log_problem(300, 256, 20), 0)
    case = experiment.case("log", operation, problem)
    for peer in experiment.PEERS[operation]:
        trial = peer.prepare(case)
        trial.reset()
        trial.run()
        assert check(peer.name, trial.output(), case) < 1e-6
