import numpy as np
import pytest
from support import compiled, notebook

from study.stencil import layouts
from study.stencil.kernels import beginning, resident, single, streaming, tiled
from study.stencil.model import Model, coefficients

pytestmark = [pytest.mark.ptx, pytest.mark.parametrize("dtype", [np.float64, np.float32])]
ONE = np.int32(1)


def build(kernel, dtype, *args):
    c = coefficients(Model(), 0.01, 0.01, dtype)
    return compiled(kernel, *args, c, float32=dtype is np.float32)


def script(dtype):
    return [np.zeros(1, each) for each in (np.int64, bool, dtype)]


def test_beginning(dtype):
    compiled(beginning.begin, *np.zeros((2, 4), dtype), 2, 2, float32=dtype is np.float32)


def test_single(dtype):
    fields = np.zeros((4, 8), dtype)
    for index in (np.int32, np.int64):
        assert ".local" not in build(single.step, dtype, *fields, 1, fields, index(2))


def test_streaming_keeps_its_pipeline_in_registers(dtype):
    kernel, fields = streaming.streaming(*layouts.PIPELINE), np.zeros((4, 8), dtype)
    assert ".local" not in build(kernel, dtype, *fields, 1, 3 * (ONE,))


@pytest.mark.parametrize("cells", layouts.CELLS)
def test_tiled_keeps_its_cells_in_registers(dtype, cells):
    fields, flags = np.zeros((6, 8), dtype), np.zeros(1, np.int32)
    args = (*fields, flags, *script(dtype), 1, 1, 1, fields, 6 * (ONE,))
    assert ".local" not in build(tiled.tiled(cells), dtype, *args)


@pytest.mark.parametrize("scripted", [False, True])
def test_resident_keeps_its_tile_in_registers(dtype, scripted):
    fields, board = np.zeros((4, 8), dtype), np.zeros(1, np.int64)
    args = (*fields, board, *script(dtype), 1, 1, fields, (ONE, ONE))
    for rows, warps in {bands[:2] for bands in layouts.BANDS[fields.itemsize]}:
        assert ".local" not in build(resident.resident(rows, warps, scripted), dtype, *args)


def test_the_logs_variants(dtype):
    cells, field = notebook("stencil"), np.zeros((2, 2), dtype)
    for kernel in (cells.diffusion, cells.reaction):
        build(kernel, dtype, field, field)
    v2, v3, v4 = (
        build(kernel, dtype, field, field, field)
        for kernel in (cells.fused, cells.in_locals, cells.in_shared)
    )
    assert v2.count("st.global") > v3.count("st.global") == 2
    assert "ld.shared" in v4 and "ld.shared" not in v3
