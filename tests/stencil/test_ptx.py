import numpy as np
import pytest
from support import compiled, notebook

from study.stencil import cuda
from study.stencil.kernels import packing, resident, single, streaming
from study.stencil.model import Model, coefficients

pytestmark = [pytest.mark.ptx, pytest.mark.parametrize("dtype", [np.float64, np.float32])]


def build(kernel, dtype, *args):
    c = coefficients(Model(), 0.01, 0.01, dtype)
    return compiled(kernel, *args, c, float32=dtype is np.float32)


def test_single(dtype):
    state = np.zeros(8, dtype)
    assert "ld.global.v2" in build(single.step, dtype, state, state, 2, 2)


def test_packing(dtype):
    state = np.zeros(8, dtype)
    compiled(packing.pack, state, state, state, float32=dtype is np.float32)
    compiled(packing.unpack, state, state, state.reshape(2, 4), float32=dtype is np.float32)


def test_streaming_keeps_its_pipeline_in_registers(dtype):
    state, sizes = np.zeros(8, dtype), np.ones(3, np.int32)
    assert ".local" not in build(streaming.streaming(*cuda.PIPELINE), dtype, state, state, *sizes)


@pytest.mark.parametrize("patch", cuda.PATCHES)
def test_resident_keeps_its_tile_in_registers(dtype, patch):
    state, flags, one = np.zeros(8, dtype), np.zeros(1, np.int32), np.int32(1)
    kernel = resident.resident(*patch, cuda.WARPS)
    assert ".local" not in build(kernel, dtype, state, state, flags, (2, 2), one, one)


def test_the_logs_variants(dtype):
    cells, field = notebook("stencil"), np.zeros((2, 2), dtype)
    for kernel in (cells.diffusion, cells.reaction):
        build(kernel, dtype, field, field)
    v2, v3, v4 = (
        build(kernel, dtype, field, field, field)
        for kernel in (cells.fused, cells.in_locals, cells.tiled)
    )
    assert v2.count("st.global") > v3.count("st.global") == 2
    assert "ld.shared" in v4 and "ld.shared" not in v3
