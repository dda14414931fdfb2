from functools import cache

import numpy as np
import pytest
from numba import cuda, njit
from support import compiled

from study import gpu
from study.gpu import fft

KINDS = [(np.complex64, 1e-6), (np.complex128, 2e-15)]


def noise(n, dtype):
    return np.random.default_rng(n).normal(size=2 * n).view(complex).astype(dtype)


def error(output, answer):
    return np.linalg.norm(output - answer) / np.linalg.norm(answer)


@cache
def two_stages(r, m, transform):
    """The recipe in the module's docstring."""
    column, row = fft.gather(r), fft.gather(m)

    @cuda.jit
    def run(data, table):
        shared, t = cuda.shared.array(0, data.dtype), cuda.threadIdx.x
        if t < m:
            fft.scatter(shared, t, m, fft.twiddle(transform(column(data, t, m)), table[t]))
        cuda.syncthreads()
        if t < r:
            fft.scatter(data, t, r, transform(row(shared, t * m, 1)))

    return run


@pytest.mark.parametrize(("dtype", "tolerance"), KINDS)
def test_every_length_matches_numpy(dtype, tolerance):
    for n in range(1, 65):
        x = noise(n, dtype)
        there, back = np.array(fft.forward(tuple(x))), np.array(fft.inverse(tuple(x)))
        assert there.dtype == back.dtype == dtype
        assert error(there, np.fft.fft(x.astype(complex))) < tolerance
        assert error(back, n * np.fft.ifft(x.astype(complex))) < tolerance


def test_roots_on_the_axes_are_exact():
    assert fft.roots(40)[::10].tolist() == [1, -1j, -1, 1j]
    np.testing.assert_allclose(fft.roots(7), np.exp(-2j * np.pi * np.arange(7) / 7), atol=1e-15)


@pytest.mark.parametrize(("dtype", "tolerance"), KINDS)
@pytest.mark.parametrize("n", [9, 16, 40])
def test_the_emitted_code_is_right(n, dtype, tolerance):
    """The same instructions as a kernel gets, run on the CPU."""
    load = fft.gather(n)

    @njit
    def run(x, out, root):
        values = load(x, 1, 2)
        fft.scatter(out, 0, 3, fft.forward(values))
        fft.scatter(out, 1, 3, fft.inverse(fft.twiddle(values, root)))
        fft.scatter(out, 2, 3, fft.multiply(values, load(x, 0, 2)))

    x, out, root = noise(2 * n, dtype), np.zeros(3 * n, dtype), dtype(0.6 + 0.8j)
    run(x, out, root)
    even, odd = x.astype(complex).reshape(n, 2).T
    assert error(out[0::3], np.fft.fft(odd)) < tolerance
    assert error(out[1::3], n * np.fft.ifft(odd * complex(root) ** np.arange(n))) < 3 * tolerance
    assert error(out[2::3], odd * even) < tolerance


@pytest.mark.kernels
@pytest.mark.parametrize(("dtype", "tolerance"), KINDS)
@pytest.mark.parametrize("backward", [False, True])
def test_two_stages_make_a_longer_transform(dtype, tolerance, backward):
    x, table = noise(40, dtype), fft.roots(40, dtype)
    data, table = gpu.to_device(x.copy()), gpu.to_device(table.conj() if backward else table)
    kernel = two_stages(8, 5, fft.inverse if backward else fft.forward)
    gpu.launch(kernel, 1, 8, data, table, shared=x.nbytes)
    answer = 40 * np.fft.ifft(x.astype(complex)) if backward else np.fft.fft(x.astype(complex))
    assert error(gpu.to_host(data), answer) < tolerance


@pytest.mark.ptx
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_values_stay_in_registers_and_move_whole(dtype):
    x = np.zeros(160, dtype)
    ptx = compiled(two_stages(16, 10, fft.forward), x, x, float32=dtype == np.complex64)
    assert ".local" not in ptx
    assert ptx.count("ld.shared.v2") == 10
    assert ptx.count("st.global.v2") == 10
