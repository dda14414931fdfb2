import re

import numpy as np
import pytest
from support import compiled, notebook

from study import gpu
from study.askap.kernels import probe
from study.askap.model import Samples, Sizes
from study.askap.plans import degridding, gridding
from study.gpu.device import SIMULATOR

pytestmark = pytest.mark.ptx

SAMPLES = Samples(*np.zeros((3, 1), np.int32))
PRECISIONS = pytest.mark.parametrize("dtype", ["complex64", "complex128"])


@pytest.fixture(autouse=True)
def some_card(monkeypatch):
    monkeypatch.setattr(gpu, "current_device", lambda: SIMULATOR)


def sizes(samples, size, dtype="complex64"):
    return Sizes(samples, (200, 200), 4, size, np.dtype(dtype), np.dtype(np.int32))


def ptx_of(launch, dtype="complex64"):
    """Every array of a thread must stay in registers, and no real may be added atomically."""
    arrays = [np.zeros(1, slot.dtype) for slot in launch.slots]
    args = *arrays, *[0] * launch.counts, *launch.args
    ptx = compiled(launch.where[0], *args, float32=dtype == "complex64")
    assert ".local" not in ptx and not re.search(r"\b(atom|red)\..*\.f(32|64)", ptx)
    return ptx


@PRECISIONS
def test_gridding(dtype):
    ptx_of(gridding.ByPatches(sizes(10, 7, dtype)).launch, dtype)
    for size in (7, 9):
        plan = gridding.plan(sizes(10**5, size, dtype), None)
        ptx_of(plan.grid, dtype)
    ptx_of(plan.merge, dtype)
    for side in (gridding.SMALL, gridding.LARGE):
        plan = gridding.ByCells(sizes(10, 7, dtype), side)
        ptx_of(plan.grid, dtype)
    ptx_of(plan.list, dtype)


@PRECISIONS
def test_degridding(dtype):
    launches = [degridding.plan(sizes(10**6, size, dtype), None).launch for size in (7, 50, 129)]
    for launch in {each.where[0]: each for each in launches}.values():
        ptx_of(launch, dtype)


def test_the_sort_and_the_probe():
    plan, floats = gridding.plan(sizes(10, 7), "sorted"), np.zeros(1, np.float32)
    (one,) = plan.sort.rounds
    for launch in (one.count, one.scan, one.place, plan.mark, plan.census):
        ptx_of(launch)
    assert "ld.global.v4" in compiled(probe.read_pieces, floats, 1, floats, float32=True)


def test_the_notebooks_rungs():
    cells, (values, image, table) = notebook("askap"), (np.zeros([2] * n, "c8") for n in (1, 2, 3))
    assert "atom." not in compiled(cells.add_rows, values, image, SAMPLES, table, 0, float32=True)
    floats = (values, image.view(np.float32), SAMPLES, table)
    assert "add.f32" in compiled(cells.add_atomically, *floats, float32=True)
    for kernel in (cells.sum_rows, cells.sum_columns):
        assert "shfl.sync" in compiled(kernel, values, image, SAMPLES, table, float32=True)
