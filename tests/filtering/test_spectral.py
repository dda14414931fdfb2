"""FFTs must give what a direct sum would, on either back end."""

import numpy as np
import pytest
from scipy import signal

from study import filtering, gpu
from study.filtering.model import MODES

SMOOTH = [0.25, 0.5, 0.25]
NOISE = np.random.default_rng(0).standard_normal(3_000_017, np.float32)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


def placed(x, backend):
    """In float32, on the back end's own side."""
    return (gpu.to_device if backend == "cuda" else gpu.to_host)(x, np.float32)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("weights", "passes"),
    [(SMOOTH, 700), ([0.3, -0.4, 0.2], 150), (NOISE[:300] / 99, 2), (NOISE[:4500] / 999, 1)],
    ids=["smooth", "mixed", "long", "slabs"],
)
def test_the_fft_and_what_it_doubts(agrees, backend, mode, weights, passes):
    x = NOISE[:90_000].reshape(2, -1).copy()
    x[0, 20_000], x[1, 9000:30_000] = np.nan, 0
    for each, axis in ((x, 1), (x.T.copy(), 0), (NOISE[:5], 0)):
        options = {"passes": passes, "mode": mode, "cval": 0.5, "variant": "spectral"}
        agrees(placed(each, backend), np.float64(weights), axis=axis, backend=backend, **options)


def test_the_fft_keeps_small_values_beside_large_ones(backend):
    x = abs(NOISE) * np.float32(10) ** (np.arange(NOISE.size) // 50_000 % 3 * 15 - 15)
    x, weights = placed(x, backend), np.hanning(1001)
    direct = filtering.correlate(x, weights, variant="folded", backend=backend)
    assert abs(filtering.correlate(x, weights, backend=backend) / direct - 1).max() < 1e-5


def test_the_fft_lets_round_weights_cancel(backend):
    ramp = placed(np.arange(60_000) % 3000, backend) ** 2
    result = filtering.correlate(ramp, [1, -2, 1], passes=20, variant="spectral", backend=backend)
    assert not result.reshape(-1, 3000)[:, 20:-20].any()


@pytest.mark.parametrize(("n", "taps"), [(1500, 1401), (70_001, 2001), (99_991, 40_001)])
def test_the_cpu_takes_long_weights_to_the_nearest_float(n, taps):
    """A direct float32 sum would not, so this also shows that the default is an FFT."""
    x, weights = np.tile(NOISE[:n] + 9, (3, 1)), np.hanning(taps)
    exact = signal.fftconvolve(x[0].astype(float), weights, "same")
    result = filtering.correlate(x, weights, mode="constant", backend="cpu")
    assert abs(result / exact - 1).max() < 6.1e-8


@pytest.mark.parametrize("bad", [1e30, -np.inf])
def test_a_bad_value_does_not_spoil_the_cpus_tile(agrees, bad):
    x, weights = NOISE[:50_000].copy(), np.hanning(403)[1:-1]
    clean = agrees(x, weights, backend="cpu")
    x[30_000] = bad
    spoilt = abs(filtering.correlate(x, weights, backend="cpu") - clean) > 1e-3
    assert np.array_equal(np.flatnonzero(spoilt), np.arange(29_800, 30_201))
