import numpy as np
import pytest
from support import compiled, notebook

from study.wave import schedule, seams
from study.wave.kernels import fused, prepare, window
from study.wave.model import Basin

pytestmark = pytest.mark.ptx
BASIN, WORDS = Basin(4, 4, 1.0, 1.0, 1.0), np.zeros(4, np.int32)


@pytest.mark.parametrize(
    ("real", "pair"), [(np.float64, np.complex128), (np.float32, np.complex64)]
)
def test_the_solvers_kernels_compile(real, pair):
    reals, pairs = np.zeros(4, real), np.zeros(4, pair)
    layout = schedule.Layout(*[np.int32(1)] * 10, real(1))
    args = (pairs, pairs, reals, pairs, WORDS, layout)
    ptx = compiled(fused.transform, *args, float32=real is np.float32)
    assert ".local" not in ptx and "L1::no_allocate" in ptx
    report, tiles = (*seams.stencils((4, 4)), np.zeros(4)), (WORDS, pairs, 1, 1)
    compiled(prepare.prepare(pair), reals, pairs, pairs, BASIN, report, (reals, reals), tiles)
    for kernel in (window.paired_columns, window.paired_levels):
        compiled(kernel(real, pair), pairs, pairs, reals, BASIN, pairs)
    compiled(window.split_levels, pairs, reals, 2, float32=real is np.float32)


def test_the_notebooks_kernels_compile():
    cells, z, field = notebook("wave"), np.zeros(2), np.zeros((2, 2, 2))
    compiled(cells.window_function, z, field)
    compiled(cells.second_function, field, field + 0j)
    compiled(cells.apply_window, field + 0j, field)
    compiled(cells.real_part, field + 0j, field)
    compiled(cells.create_vector_field, z, field, np.zeros((2, 2, 2, 4), np.float32))
