import numpy as np
import pytest
from support import compiled, notebook

from study import gpu
from study.filtering import launches
from study.filtering.kernels import registers
from study.filtering.kernels.pieces import Cuts
from study.filtering.problems import Problem
from study.gpu.device import SIMULATOR

pytestmark = pytest.mark.ptx
LONG, BOTH = (1, 1 << 28, 1), ["float32", "float64"]


@pytest.fixture
def build(monkeypatch):
    """Compiles the first launch that a function of ``launches`` makes, with its true arguments."""
    made = []
    monkeypatch.setattr(gpu, "to_device", np.asarray)
    monkeypatch.setattr(gpu, "xp", lambda: np)
    monkeypatch.setattr(launches, "Prepared", lambda *args, shared: made.append((args, shared)))

    def ptx_of(make, problem, *more, single=True, **options):
        make(problem.filter, *more, **options)
        (kernel, _, _, *args), shared = made[0]
        args = [np.zeros(8, a.dtype) if isinstance(a, launches.Slot) else a for a in args]
        ptx = compiled(kernel, *args, float32=single and problem.dtype == "float32")
        assert ".local" not in ptx, "an array has left the registers"
        assert shared <= 48 << 10 or not single
        return ptx

    return ptx_of


@pytest.mark.parametrize(
    ("taps", "shape", "dtype"),
    [
        (3, (1, 100, 1), "float32"),
        (3, LONG, "float32"),
        (launches.SLAB, LONG, "float64"),
        (launches.SLAB, (1, 10_000, 3), "float64"),
    ],
)
def test_sliding_reads_a_lone_row_16_bytes_at_a_time(build, taps, shape, dtype):
    problem = Problem(1, 1, taps, dtype=dtype)
    ptx = build(launches.in_tiles, problem, shape, device=SIMULATOR, folded=True)
    assert "ld.shared.v" in ptx or shape[2] > 1


@pytest.mark.parametrize(
    ("taps", "folded", "dtype"),
    [(3, True, "float32"), (3, False, "float64"), (registers.MOST_TAPS, True, "float64")],
)
def test_registers_never_waits_for_another_warp(build, taps, folded, dtype):
    ptx = build(launches.in_registers, Problem(1, 4, taps, dtype=dtype), LONG, folded=folded)
    assert "shfl" in ptx and "bar.sync" not in ptx


def test_the_fft_has_two_barriers(build):
    ptx = build(launches.by_transform, Problem(1, 200), LONG, lambda *_: [], single=False)
    assert ptx.count("bar.sync") == 2


@pytest.mark.parametrize("dtype", BOTH)
def test_columns_need_no_shared_memory(build, dtype):
    assert ".shared" not in build(launches.down_columns, Problem(1, 1, dtype=dtype), (1, 99, 99))


def test_transposing_stays_in_single_precision(build):
    assert "bar.sync" in build(launches.transposed, Problem(1, 1), (1, 99, 99))


@pytest.mark.parametrize("dtype", BOTH)
def test_pieces_read_a_cell_at_once(build, dtype):
    whole = Cuts(1, 1024, 1024, 0, 1024)
    ptx = build(launches.in_pieces, Problem(1, 2, dtype=dtype), (9, 1024, 1), whole)
    assert "ld.shared.v" in ptx


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_the_notebooks_kernels(real):
    cells, args = notebook("filter"), (np.zeros(8, real), np.zeros(8, real), (real(1),) * 3)
    assert "ld.shared" not in compiled(cells.one_pass, *args, float32=real is np.float32)
    assert "ld.shared" in compiled(cells.in_a_tile, *args, 1, float32=real is np.float32)
