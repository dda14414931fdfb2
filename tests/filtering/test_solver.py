"""The public call. These run on the GPU where there is one, and on the CPU otherwise."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import compilations

from study import filtering
from study.filtering.model import MODES

SMOOTH = [0.25, 0.5, 0.25]
NOISE = np.random.default_rng(0).standard_normal(5000)


@pytest.mark.parametrize("mode", [*MODES, "grid-mirror", "grid-constant", "grid-wrap"])
@pytest.mark.parametrize("weights", [SMOOTH, [0.7, 0.3], [0.5, -0.2, 0.3]])
def test_the_mode_acts_on_every_pass(agrees, mode, weights):
    for n in (1, 2, 150, 5000):
        agrees(NOISE[:n].astype(np.float32), weights, passes=450, mode=mode, cval=1.5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("weights", [SMOOTH, [0.5, -0.5], [0.5, 0, 0.5], np.ones(17) / 17])
def test_a_bad_value_spreads_as_far_as_the_passes_carry_it(agrees, weights, bad):
    x = NOISE.astype(np.float32)
    x[2600] = bad
    result = agrees(x, weights, passes=100)
    assert np.sum(~np.isfinite(result)) == 100 * (len(weights) - 1) + 1


def test_weights_that_cancel_do_so_exactly():
    ramp = np.arange(3000, dtype=np.float32) ** 2
    assert not filtering.correlate(ramp, [1, -2, 1], passes=30)[30:-30].any()


@pytest.mark.parametrize(("scale", "size"), [(1e-20, 1), (1e-50, 1e30), (1e45, 1e-30)])
def test_extreme_weights_give_the_true_sum(scale, size):
    x, weights = np.float32([0, size, 0]), np.array([1, 2, 3]) * scale
    result = filtering.correlate(x, weights, mode="constant")
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, weights[::-1] * size, rtol=1e-6)


def test_growth_that_folded_weights_could_not_hold():
    result = filtering.correlate(np.full(900, 1e-35, np.float32), [1, 2, 1], passes=100)
    np.testing.assert_allclose(result, 1e-35 * 4.0**100, rtol=1e-5)


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        ([3, 1, 4, 1, 5], "float64"),
        (np.arange(250, 256, dtype=np.uint8), "float64"),
        (NOISE > 0, "float64"),
        (NOISE.astype(np.float16), "float32"),
        (NOISE.astype(">f4"), "float32"),
        (NOISE.astype(">i2"), "float64"),
        (NOISE[::-3], "float64"),
        (np.asfortranarray(NOISE.reshape(50, 100)), "float64"),
        (np.broadcast_to(NOISE[:40], (3, 40)), "float64"),
        (np.frombuffer(b"\0" + NOISE.tobytes(), offset=1), "float64"),
        (np.empty((0, 4), np.float32), "float32"),
        ([], "float64"),
    ],
)
@pytest.mark.parametrize("passes", [0, 3])
def test_signals_of_every_kind(agrees, x, dtype, passes):
    before = np.array(x)
    result = agrees(x, [0.2, 0.5, 0.3], passes=passes)
    assert result.dtype == dtype and not np.shares_memory(result, x)
    assert np.array_equal(x, before)


def test_a_file_is_filtered_into_a_file_in_pieces(tmp_path):
    x = np.memmap(tmp_path / "x", ">f4", "w+", shape=1 << 24)
    x[:] = np.resize(NOISE, x.size)
    x, out = np.memmap(x.filename, ">f4", "r"), np.memmap(tmp_path / "y", "f4", "w+", shape=x.size)
    expected = filtering.correlate(x[:15_000], SMOOTH, passes=5)[5000:10_000]
    tracemalloc.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(filtering.cpu, "threads", lambda: 2)
        assert filtering.correlate(x, SMOOTH, passes=5, out=out) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert abs(out - np.resize(expected, x.size))[5:-5].max() < 1e-6
    with pytest.raises(ValueError, match="out must not share"):
        filtering.correlate(out, SMOOTH, out=np.memmap(out.filename, "f4", "r+"))


@pytest.mark.parametrize(
    ("error", "name", "value"),
    [
        *((ValueError, "weights", w) for w in ([], [1, np.nan], [np.inf], [[1, 2]], 1.0)),
        *((TypeError, "weights", w) for w in ([1j], "abc", None)),
        *((ValueError, "origin", origin) for origin in (2, -2)),
        *((ValueError, "mode", mode) for mode in ("periodic", ["wrap"])),
        *((TypeError, "passes", passes) for passes in (1.0, True, [1])),
        *((ValueError, "devices", devices) for devices in ([], [-1], [0, 99])),
        *((TypeError, "devices", devices) for devices in (0, ["0"])),
        *((ValueError, "x", x) for x in (3.0, [[1], [1, 2]], np.ma.masked_less(NOISE, 0))),
        *((TypeError, "x", x) for x in ([1j], ["a"])),
        *((ValueError, "out", out) for out in (NOISE, np.zeros(3), np.broadcast_to(0.0, 5000))),
        *((TypeError, "out", out) for out in ([], np.zeros(5000, int))),
        (ValueError, "passes", -1),
        (ValueError, "axis", 1),
        (ValueError, "axis", -2),
        (TypeError, "origin", 0.5),
        (TypeError, "cval", 1j),
        (ValueError, "backend", "gpu"),
        (ValueError, "variant", "fastest"),
    ],
)
def test_bad_input_is_named(error, name, value):
    filtering.correlate(NOISE, SMOOTH)  # a request that is remembered must not excuse a bad one
    with pytest.raises(error, match=rf"^{name} "):
        filtering.correlate(**{"x": NOISE, "weights": SMOOTH, name: value})


def test_a_remembered_request_follows_its_arrays(agrees):
    x, weights = NOISE.copy(), np.array(SMOOTH)
    first = agrees(x, weights, passes=2)
    kept, x[7], weights[0] = first.copy(), 9, -1
    agrees(x, weights, passes=2)
    assert np.array_equal(first, kept)


def test_threads_that_make_one_request_get_their_own_results():
    def run(level):
        return filtering.correlate(np.full(400_000, level, np.float32), SMOOTH, passes=3).min()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(40))) == list(range(40))


@pytest.mark.parametrize("backend", ["auto", "cpu"])
def test_new_shapes_and_constants_compile_nothing(backend):
    def run(n, scale):
        x = np.resize(NOISE, (2, n))
        x.flags.writeable = n % 2
        options = {"passes": 2 + n % 3, "mode": MODES[n % 5], "cval": scale, "backend": backend}
        filtering.correlate(x, np.ones(2 + n % 7) * scale, **options)

    run(4, 0.1)
    run(4004, 0.1)
    with compilations() as found:
        for n in (1, 37, 1000, 5003):
            run(n, 1 / n)
    assert not found


def test_devices_are_not_ignored_on_the_cpu():
    with pytest.raises(ValueError, match="backend='cpu'"):
        filtering.correlate(NOISE, SMOOTH, devices=[0], backend="cpu")


def test_a_result_too_large_is_refused_at_once():
    with pytest.raises(MemoryError, match="are free"):
        filtering.correlate(np.broadcast_to(np.float32(1), 1 << 46), SMOOTH)


@pytest.mark.parametrize("shape", [(3000,), (200, 20)])
def test_a_long_float32_sum_does_not_drift(shape):
    result = filtering.correlate(
        np.full(shape, 0.7, np.float32), np.full(60_001, 1 / 60_001), axis=0
    )
    assert abs(result - 0.7).max() < 3e-5
