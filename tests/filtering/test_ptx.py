import numpy as np
import pytest
from support import compiled, notebook

from study.filtering import cuda
from study.filtering.kernels import columns, ends, registers, sliding
from study.filtering.kernels.spans import Line
from study.filtering.model import Ends

pytestmark = [pytest.mark.ptx, pytest.mark.parametrize("real", [np.float32, np.float64])]


def build(kernel, real, *args):
    signal = np.zeros(8, real)
    ptx = compiled(kernel, signal, signal, *args, float32=real is np.float32)
    assert ".local" not in ptx, "an array has left the registers"
    return ptx


def test_sliding_reads_its_window_16_bytes_at_a_time(real):
    args = (Line(1, 1, 1, 1, 1, real(0)), np.zeros(1, real), sliding.Stages(1, 1, 1, 1), 1, 1, True)
    assert "ld.shared.v" in build(sliding.sliding(real().itemsize), real, *args)


@pytest.mark.parametrize("taps", [(cuda.FOLDED_TAPS, 3), (1, registers.MOST_TAPS)])
def test_registers_never_waits_for_another_warp(real, taps):
    args = (Line(1, 1, 1, 1, 1, real(0)), *(((real(1),) * each, 1) for each in taps), 1)
    ptx = build(registers.registers(real().itemsize), real, *args)
    assert "shfl" in ptx and "bar.sync" not in ptx


def test_columns_and_ends(real):
    edge, weights = (1, 1, 1, real(0)), np.zeros(1, real)
    build(columns.columns(real().itemsize), real, edge, weights, 1, 1)
    build(ends.redo_ends, real, edge, Ends(1, 1, 1), weights, 1, 1)


def test_the_notebooks_kernels(real):
    cells, weights = notebook("filter"), (real(1),) * 3
    assert "ld.shared" not in build(cells.one_pass, real, weights)
    assert "ld.shared" in build(cells.in_a_tile, real, weights, 1)
