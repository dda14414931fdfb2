import numpy as np
import pytest
from support import compiled, notebook

from study.gpu import tensor
from study.gpu.compiler import build
from study.wave import nodes, schedule, seams
from study.wave.kernels import blend, chirp, flow, fused, levels, packing, sums, window
from study.wave.layers import Recipe
from study.wave.model import Basin

pytestmark = pytest.mark.ptx
BASIN, WORD, WORDS, DOUBLES = (
    Basin(4, 4, 1.0, 1.0, 1.0),
    np.int32(1),
    np.zeros(4, "i4"),
    np.zeros(4),
)
SEAMS = (*seams.stencils((4, 4)), DOUBLES)


@pytest.mark.parametrize(
    ("real", "pair"), [(np.float64, np.complex128), (np.float32, np.complex64)]
)
def test_the_solvers_kernels_compile(real, pair):
    reals, pairs, single = np.zeros(4, real), np.zeros(4, pair), real is np.float32
    layout = schedule.Layout(*[WORD] * 10, real(1))
    ptx = compiled(fused.transform, pairs, pairs, reals, pairs, WORDS, layout, float32=single)
    assert ".local" not in ptx and "L1::no_allocate" in ptx
    for kernel, *args in [
        (chirp.transform, reals, pairs, pairs, chirp.Lines(*[WORD] * 7)),
        (sums.columns, reals, pairs, WORD, WORD),
        (blend.blend(False), reals, reals, reals, (WORD,) * 5),
        (window.split_levels, pairs, reals, 2),
    ]:
        assert ".local" not in compiled(kernel, *args, float32=single)
    compiled(sums.rows, reals, reals, BASIN, (pairs, pairs), (reals, WORD, WORD), SEAMS)
    compiled(packing.prepare, reals, pairs, pairs, BASIN, (WORDS, pairs, 1, 1), SEAMS)
    compiled(
        levels.fetch, DOUBLES, reals, nodes.NONE, nodes.chebyshev(2), np.zeros((2, 2, 2), real)
    )
    for kernel in (window.paired_columns, window.paired_levels):
        compiled(kernel, pairs, pairs, reals, BASIN, pairs, 2)


def test_the_tensor_cores_keep_their_sums_in_registers():
    ptx = build(blend.blend(True), (DOUBLES, DOUBLES, DOUBLES, (WORD,) * 5), tensor.CAPABILITY).ptx
    assert "mma.sync" in ptx and ".local" not in ptx


def test_the_flows_kernels_compile():
    recipe, pairs = Recipe(5, 1, nodes.NONE, True, 1.0, 0.5, 1.0, 0.0), DOUBLES + 0j
    compiled(flow.spread, (pairs, pairs), BASIN, recipe, DOUBLES, pairs)
    compiled(flow.evaluate, DOUBLES, DOUBLES, 1, recipe, DOUBLES, np.zeros((2, 2)))


def test_the_notebooks_kernels_compile():
    cells, z, field = notebook("wave"), np.zeros(2), np.zeros((2, 2, 2))
    compiled(cells.window_function, z, field)
    compiled(cells.second_function, field, field + 0j)
    compiled(cells.apply_window, field + 0j, field)
    compiled(cells.real_part, field + 0j, field)
    compiled(cells.create_vector_field, z, field, np.zeros((2, 2, 2, 4), np.float32))
