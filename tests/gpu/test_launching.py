import ctypes
from typing import NamedTuple

import numpy as np
import pytest
from numba import cuda, float32
from support import compiled

from study import gpu
from study.gpu import launching, maths, probes
from study.gpu.prepared import Count, Prepared, Slot


class Pair(NamedTuple):
    small: np.uint8
    wide: float


@cuda.jit
def echo(out, strided, flag, pair, single, z, count):
    out[0], out[1], out[2], out[3] = strided[2, 1], flag, pair.small, pair.wide
    out[4], out[5], out[6] = single, z.imag, count


@cuda.jit
def pass_round(values, out):
    tile = cuda.shared.array(0, float32)
    tile[len(tile) - 1] = cuda.blockIdx.x
    values[cuda.blockIdx.x] = tile[len(tile) - 1]
    cuda.cg.this_grid().sync()
    out[cuda.blockIdx.x] = values[(cuda.blockIdx.x + 1) % cuda.gridDim.x]


@cuda.jit
def scale(x, factor, offset, fixed):
    x[cuda.grid(1)] = x[cuda.grid(1)] * factor + offset + fixed


@cuda.jit
def invert(x):
    x[cuda.grid(1)] = maths.reciprocal(x[cuda.grid(1)])


@pytest.mark.kernels
def test_every_kind_of_argument_arrives():
    out, table = gpu.xp().zeros(7), gpu.xp().arange(12.0).reshape(3, 4)
    numbers = (True, Pair(np.uint8(200), 0.1), np.float32(2.5), np.complex64(3j), -(2**40))
    gpu.launch(echo, 1, 1, out, table.T, *numbers)
    assert out.tolist() == [6, 1, 200, 0.1, 2.5, 3, -(2**40)]


@pytest.mark.kernels
def test_grid_sync_and_all_the_shared_memory():
    values, out = gpu.xp().zeros((2, 3), np.float32)
    shared = gpu.current_device().shared_per_block
    assert gpu.resident_blocks(pass_round, 1, values, out, shared=shared) >= 3
    gpu.launch(pass_round, 3, 1, values, out, shared=shared)
    assert out.tolist() == [1, 2, 0]


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("limit", "refusal"),
    [({"shared_per_block": 64}, "shared memory"), ({"cooperative": False}, "all at once")],
)
def test_a_smaller_card_refuses_what_does_not_fit(limit, refusal):
    values, out = gpu.xp().zeros((2, 3), np.float32)
    with gpu.limited(**limit), pytest.raises(RuntimeError, match=refusal):
        gpu.launch(pass_round, 3, 1, values, out, shared=128, together=True)


@pytest.mark.kernels
@pytest.mark.parametrize("together", [False, True])
def test_a_prepared_launch_follows_its_arguments(together):
    queue = Prepared(scale, 1, 4, Slot(4, np.dtype(float)), Count, Count, 0.5, together=together)
    arrays = [gpu.xp().full((2, 2), value) for value in (2.0, 4.0, 8.0)]
    for k, array in enumerate(arrays):
        queue(array, k + 1, -k)
    assert [float(array.mean()) for array in arrays] == [2.5, 7.5, 22.5]


@pytest.mark.kernels
def test_a_graph_runs_only_when_replayed():
    values = gpu.xp().zeros((2, 3), np.float32)
    args = (values, np.float32(1), np.float32(1), np.int32(2))
    replay = gpu.capture(lambda: gpu.launch(probes.fma_chains(2), 1, 3, *args))
    replay()
    replay()
    assert (values == 4 * probes.UNROLL).all()


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_reciprocal_is_good_to_the_last_place(dtype):
    x = np.exp(np.random.default_rng(0).uniform(-60, 60, 64)).astype(dtype)
    on_card = gpu.to_device(x.copy())
    gpu.launch(invert, 1, 64, on_card)
    assert abs(gpu.to_host(on_card) * x - 1).max() <= 2 * np.finfo(dtype).eps


def test_parameters_are_aligned_as_the_driver_expects():
    parameters = launching.Parameters([True, 0.5, np.float32(1), np.int16(1), 7])
    start = ctypes.addressof(parameters.buffer)
    assert [pointer - start for pointer in parameters.pointers] == [0, 8, 16, 20, 24]


def test_a_host_array_is_refused():
    with pytest.raises(TypeError, match="CuPy arrays"):
        launching.flatten([np.zeros(3)], [], [])


@pytest.mark.ptx
def test_probes_compile():
    values, one = np.zeros((8, 4), np.float32), np.float32(1)
    assert "ld.global.v4" in compiled(probes.copy, values[0], values[0], float32=True)
    ptx = compiled(probes.fma_chains(8), values, one, one, np.int32(1), float32=True)
    assert ptx.count("fma.rn.f32") >= 8 * probes.UNROLL
