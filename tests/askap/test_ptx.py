import numpy as np
import pytest
from support import compiled, notebook

from study.askap import cuda
from study.askap.kernels import binning, probe, stamps, tiles
from study.askap.model import Samples

pytestmark = pytest.mark.ptx

KEYS = np.zeros(1, np.int64)
SAMPLES = Samples(*np.zeros((3, 1), np.int32))
LISTS, TILING = tiles.Lists(KEYS, KEYS, 1), binning.Tiling.of((1, 1), (1, 1), 1, 1)


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_the_tile_stays_in_registers_and_needs_no_atomics(real):
    pairs = np.zeros(2, real)
    out = tiles.Output(pairs, (1, 1), pairs, 1, False)
    args = (pairs, SAMPLES, pairs, np.int32(1), LISTS, TILING, out)
    ptx = compiled(tiles.grid_tiles(*cuda.SHAPES[pairs.nbytes]), *args, float32=real is np.float32)
    ptx += compiled(tiles.merge, LISTS, TILING, out, float32=real is np.float32)
    assert ".local" not in ptx and "atom." not in ptx and "red." not in ptx


@pytest.mark.parametrize(("real", "size"), [(np.float32, 7), (np.float32, 129), (np.float64, 129)])
def test_the_stamp_stays_in_registers(real, size):
    pairs, one = np.zeros(2, real), np.uint32(1)
    kernel = stamps.degrid_stamps(cuda.points_a_lane(size**2, pairs.nbytes))
    args = (pairs, one, SAMPLES, pairs, one, (KEYS, 1), pairs)
    assert ".local" not in compiled(kernel, *args, float32=real is np.float32)


def test_the_helpers():
    mixed, floats = (KEYS, SAMPLES.cols, KEYS.astype(np.uint64)), np.zeros(1, np.float32)
    compiled(binning.pack, mixed, (1, 1, 1), SAMPLES, np.zeros(1, bool), float32=True)
    compiled(binning.key_by_tile, SAMPLES, 1, TILING, KEYS, KEYS, float32=True)
    compiled(binning.find_starts, KEYS, TILING.tile, KEYS, float32=True)
    compiled(binning.key_by_stamp, SAMPLES, 1, 1, KEYS, float32=True)
    assert "ld.global.v4" in compiled(probe.read_pieces, floats, 1, floats, float32=True)


def test_the_notebooks_rungs():
    cells, (values, image, table) = notebook("askap"), (np.zeros([2] * n, "c8") for n in (1, 2, 3))
    assert "atom." not in compiled(cells.add_rows, values, image, SAMPLES, table, 0, float32=True)
    floats = (values, image.view(np.float32), SAMPLES, table)
    assert "add.f32" in compiled(cells.add_atomically, *floats, float32=True)
    for kernel in (cells.sum_rows, cells.sum_columns):
        assert "shfl.sync" in compiled(kernel, values, image, SAMPLES, table, float32=True)
