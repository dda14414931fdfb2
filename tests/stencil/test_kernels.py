import numpy as np
import pytest
from support import notebook

from study import gpu
from study.bench.checking import check
from study.stencil import cuda, experiment, reference
from study.stencil.model import Model, coefficients

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("variant", cuda.VARIANTS)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 2), "float64"), ((3, 7), "float32"), ((11, 59), "float64")]
)
def test_solver_kernels(error_after, variant, shape, dtype):
    error = error_after(shape, 9, backend="cuda", variant=variant, dtype=dtype)
    assert error < (1e-13 if dtype == "float64" else 1e-5)


@pytest.mark.parametrize("patch", cuda.PATCHES)
def test_every_patch_trades_halos_between_four_tiles(patch):
    tiling = cuda.Tiling(*patch, warps=2, depth=2)
    shape = (2 * tiling.rows - 3, 32 * tiling.columns - 3)  # one cell more than a tile owns
    assert tiling.blocks(*shape) == (2, 2)
    fields, dt = np.random.default_rng(1).random((2, *shape)), Model().time_step(0.004)
    stepper = cuda.Stepper(shape, coefficients(Model(), 0.004, dt, np.float64), "resident")
    stepper.tiling, stepper.fields[...] = tiling, gpu.to_device(fields)
    stepper.advance(5)
    expected = reference.advance(*fields, 5, 0.004, dt, Model())
    assert abs(gpu.to_host(stepper.fields) - expected).max() < 1e-13


@pytest.mark.parametrize("index", range(12))
def test_the_logs_variants(index):
    variant = notebook("stencil").logs_variants[index]
    side = int(variant.name.rpartition("×")[2])
    case = experiment.log_case(side + 1 if side < 32 else 5, 0.15)
    assert case.problem.steps == 2
    trial = variant.prepare(case)
    trial.run()
    assert check(variant.name, trial.output(), case) < 1e-13
