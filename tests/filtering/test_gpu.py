from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import compilations

from study import filtering, gpu
from study.bench.checking import check
from study.filtering import experiment, launches, reference, shards
from study.filtering.model import MODES
from study.filtering.problems import Problem

pytestmark = pytest.mark.gpu
SMOOTH, SKEWED = [0.25, 0.5, 0.25], [0.1, 0.2, 0.3, 0.4]
SMALL_CARD = {"multiprocessors": 1, "shared_per_block": 48 << 10, "cooperative": False}
NOISE = np.random.default_rng(0).standard_normal(3_000_017, np.float32)


@settings(max_examples=400)
@given(
    data=st.data(),
    variant=st.sampled_from([None, None, None, "tiled"]),
    limits=st.sampled_from([{}, SMALL_CARD, SMALL_CARD]),
    place=st.sampled_from([gpu.to_device, gpu.to_device, gpu.to_host]),
)
def test_it_equals_scipy(agrees, requests, data, variant, limits, place):
    taps = [1, 3, 4, 26, 32, 33, 34, 70]  # each short length is a kernel to compile
    x, weights, options = data.draw(requests(100_000, most_passes=40, taps=taps))
    with gpu.limited(**limits):
        agrees(place(x), weights, **options, variant=variant)


@pytest.mark.parametrize("limits", [{}, SMALL_CARD])
@pytest.mark.parametrize("mode", ["reflect", "constant", "wrap"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("columns", [1, 3, 11, 40, 1000])
def test_arrays_that_fill_the_card(agrees, limits, mode, axis, columns):
    x = gpu.to_device(NOISE[: (70_000 if limits else 2_200_000) // columns * columns])
    with gpu.limited(**limits):
        for weights, passes in ((SKEWED, 1), (SMOOTH, 3), ([0.3, -0.4, 0.2], 4)):
            agrees(x.reshape(-1, columns), weights, passes=passes, axis=axis, mode=mode, cval=2)


@pytest.mark.parametrize("shape", [(6000,), (3000, 2), (700, 11), (300, 20), (20, 300)])
def test_long_weights_fit_a_small_card(agrees, shape):
    weights = np.random.default_rng(2).random(launches.SLAB) / launches.SLAB
    with gpu.limited(**SMALL_CARD):
        x = gpu.to_device(np.resize(NOISE, (3, *shape)), np.float64)
        agrees(x, weights, axis=1, mode="nearest")
        agrees(x, weights[:490], axis=1, mode="mirror")


def test_new_sizes_and_constants_compile_nothing():
    def run(n, scale, passes, mode):
        x = gpu.to_device(NOISE[:n])
        filtering.correlate(x, np.ones(n % 7 + 2) * scale, passes=passes, mode=mode, cval=scale)
        filtering.correlate(x, np.array(SMOOTH) * scale, passes=20 * passes, mode=mode)

    for n in (1000, 2_500_000):
        run(n, 0.3, 2, "nearest")
        run(n, 0.3, 8, "wrap")
    with compilations() as found:
        for n in (17, 1001, 99_991, 2_600_001, 3_000_017):
            run(n, 0.2 + n % 5 / 10, 1 + n % 3, MODES[n % 5])
    assert not found


def test_the_published_run(agrees):
    agrees(gpu.to_device(np.resize(NOISE, 1 << 22)), SMOOTH, passes=100)


@pytest.mark.parametrize("mode", MODES)
def test_weights_of_several_slabs(agrees, mode):
    weights = np.random.default_rng(1).random(2 * launches.SLAB + 5) / launches.SLAB
    for shape, origin in (((12_000,), 2000), ((3, 700), -2000)):
        agrees(gpu.to_device(np.resize(NOISE, shape)), weights, mode=mode, cval=1, origin=origin)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("place", [gpu.to_host, gpu.to_device])
def test_four_shards_on_one_card_equal_the_whole(mode, place):
    for x, axis in ((NOISE, 0), (NOISE[:3_000_000].reshape(-1, 60), 0), (NOISE[None, :90], 1)):
        options = {"passes": 20, "mode": mode, "axis": axis, "cval": 3}
        whole = filtering.correlate(gpu.to_device(x), SKEWED, **options)
        split = filtering.correlate(place(x), SKEWED, **options, devices=[0, 0, 0, 0])
        assert type(split) is type(place(x))
        assert abs(gpu.to_device(split) - whole).max() < 1e-5


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("rows", [3, 300, 1500, 3000])
def test_host_arrays_of_every_size_and_layout(agrees, rows, axis):
    x = NOISE[: rows * 1000].reshape(rows, -1)
    for each in (x, x.T, x[::-1, 1:].astype(">f4")):
        agrees(each, SKEWED, passes=2, axis=axis)


def test_a_signal_larger_than_the_card_is_streamed(agrees, monkeypatch, tmp_path):
    x = np.memmap(tmp_path / "x", np.float32, "w+", shape=NOISE.shape)
    x[:], seen, whole = NOISE, [], shards.filter_shard
    monkeypatch.setattr(shards, "filter_shard", lambda x, *a: seen.append(x.nbytes) or whole(x, *a))
    with gpu.limited(memory=x.nbytes // 2):
        agrees(x, SKEWED, passes=7, mode="wrap")
    assert max(seen) < x.nbytes / 20


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_device_arrays_of_every_layout(agrees, backend):
    x = gpu.to_device(NOISE[:60_000])
    for each in (x[1:], x[::-2], x.reshape(200, 300).T, (9 * x).astype(np.int16), x[:0]):
        result = agrees(each, SKEWED, passes=5, axis=0, backend=backend)
        out = gpu.xp().empty_like(result)
        options = {"passes": 5, "axis": 0, "out": out, "backend": backend}
        assert filtering.correlate(each, gpu.to_device(SKEWED), **options) is out
        assert (out == result).all()
    assert np.array_equal(x.get(), NOISE[:60_000])


def test_threads_with_their_own_streams_do_not_mix():
    def run(seed):
        with gpu.xp().cuda.Stream(non_blocking=True):
            x = gpu.xp().full(1 << 20, seed, np.float32)
            return float(
                filtering.correlate(x, SMOOTH, passes=2, devices=[0, 0][: seed % 3] or None).min()
            )

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(24))) == list(range(24))


def test_the_contenders_do_the_same_job():
    for name, variants in (("log", experiment.PEERS), ("transfer", experiment.TRANSFERS)):
        case = Problem(2_500_000, 100).case(name)
        for variant in variants:
            assert check(variant.name, variant.prepare(case).run(), case) < 1e-6


def test_more_than_two_to_the_31_values():
    cupy, period = gpu.xp(), 10_007
    repeats = (1 << 31) // period + 200
    if gpu.arrays.free_memory("cuda") < 2.2 * 4 * repeats * period:
        pytest.skip("this card cannot hold two copies of 2³¹ values")
    one = NOISE[:period]
    known = reference.correlate(np.tile(one, 3), SKEWED, 60, "nearest").reshape(3, -1)
    with cupy.cuda.using_allocator():
        x, known = cupy.tile(cupy.asarray(one), repeats), cupy.asarray(known, np.float32)
        for variant in ("folded", "tiled"):
            y = filtering.correlate(x, SKEWED, passes=60, mode="nearest", variant=variant)
            y = y.reshape(repeats, period)
            y[0] -= known[0]
            y[1:-1] -= known[1]
            y[-1] -= known[2]
            assert cupy.abs(y, out=y).max(axis=1).max() < 1e-5
            del y
        y = filtering.correlate(x.reshape(repeats, period), SKEWED, axis=0)
        y -= x[:period]  # every column is constant
        assert cupy.abs(y, out=y).max(axis=1).max() < 1e-5
