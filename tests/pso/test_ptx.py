import numpy as np
import objectives
import pytest
from numba import cuda as numba_cuda
from support import compiled, notebook

from study import pso
from study.gpu import compiler
from study.gpu.guests import compiling
from study.pso import cuda
from study.pso.experiment import Plain
from study.pso.functions import BUILT_IN
from study.pso.kernels import fence, scatter
from study.pso.kernels.chunks import Plan
from study.pso.kernels.teamed import Teams

pytestmark = pytest.mark.ptx
ONE, BYTES, EDGES = np.int32(1), np.zeros(2, np.uint8), (0,) * 6


def build(variant, objective, dtype, *, everywhere=False, width=0):
    """The PTX. Most kernels differ only in their objective, and are built for one generation."""
    kernel = cuda.KERNELS[variant](objective, width or 16 // np.dtype(dtype).itemsize)
    plan = Teams if variant in ("teams", "solo") else Plan
    args = (
        BYTES,
        np.zeros(2, dtype),
        0,
        (EDGES, 0, 1, True),
        plan(*[ONE] * len(plan._fields)),
        (),
    )
    return compiled(kernel, *args) if everywhere else compiler.build(kernel, args).ptx


def alone(func, args=(), **options):
    call = compiling.guarded(func, "cuda", **options)

    @numba_cuda.jit
    def evaluate(x, args):
        x[0] = call(x, args)

    return compiler.build(evaluate, (np.zeros(5, np.float32), args)).ptx


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_ins_stay_in_float32_and_in_registers(name):
    ptx = build("resident", BUILT_IN[name], np.float32, everywhere=name == "ackley")
    assert ".f64" not in ptx and ".local" not in ptx and "ld.global.v4" in ptx


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_streaming_and_scatter(dtype):
    single = dtype is np.float32
    ptx = build("streaming", BUILT_IN["ackley"], dtype, everywhere=not single)
    assert ".local" not in ptx and (".f64" not in ptx) == single
    compiled(scatter.scatter(dtype), BYTES, EDGES, 1, 2, 2, 1, float32=single)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_fence(dtype):
    compiled(fence.fence, np.zeros((2, 2)), np.zeros((1, 2, 2), dtype), np.zeros(1, np.int32), 1.0)


@pytest.mark.parametrize("variant", ["streaming", "teams"])
def test_a_python_objective_is_merged_into_the_kernel(variant):
    call = compiling.guarded(objectives.loop, "cuda", teamed=variant == "teams")
    assert "call.uni" not in build(variant, call, np.float32, everywhere=True)


@pytest.mark.parametrize(("func", "args"), objectives.ON_THE_GPU[1:])
def test_everyday_numpy_needs_no_memory(func, args):
    assert "malloc" not in alone(func, args)


@pytest.mark.parametrize("func", [*objectives.SHARED, *objectives.NOT_SHARED])
def test_teams_share_only_loops_whose_turns_are_independent(func):
    assert ("shfl" in alone(func, teamed=True)) == (func in objectives.SHARED)


def test_a_loop_that_reduces_a_vector_is_not_shared_itself():
    def mean(x):
        return x.mean()

    ptx = [alone(func, teamed=True) for func in (objectives.centred, mean)]
    assert ptx[0].count("barrier.sync") == ptx[1].count("barrier.sync")


def test_the_variables_around_a_function_can_be_passed():
    ptx = alone(objectives.reductions, ((np.zeros(5),),), passed=["TARGET"])
    assert ".const" not in ptx


@pytest.mark.parametrize(
    ("variant", "name", "dtype", "width"),
    [("teams", "ackley", "f4", 4), ("teams", "schwefel12", "f8", 2), ("solo", "sphere", "f4", 1)],
)
def test_teams(variant, name, dtype, width):
    ptx = build(variant, BUILT_IN[name], np.dtype(dtype), everywhere=True, width=width)
    assert ".local" not in ptx and "call.uni" not in ptx


def test_what_the_gpu_cannot_do_is_refused_with_its_line():
    def writes(x):
        x[0] = 1
        return x[1]

    for func, line in ((objectives.sorts, r"np.sort\(x\)"), (writes, r"x\[0\] = 1")):
        with pytest.raises(pso.CompileError, match=line):
            alone(func)


def test_the_ladder():
    cells, table, row = notebook("pso"), np.zeros((2, 2), np.float32), np.zeros(2, np.float32)
    words, walls = np.zeros((2, 1, 4), np.uint32), (np.float32(0), np.float32(1))
    swarm = Plain(table, table, table, row, row, words, row, walls, 1)
    compiled(cells.judge_all, swarm, float32=True)
    for kernel in (cells.move_all, cells.choose_guide, cells.create_all, cells.fused_step):
        compiled(kernel, swarm, 1, float32=True)
