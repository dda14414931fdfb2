from functools import partial

import numpy as np
import pytest
from support import notebook

from study import gpu, stencil
from study.bench.checking import check
from study.stencil import cuda, experiment
from study.stencil.layouts import Bands, Tiles

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("variant", cuda.VARIANTS)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 2), "float64"), ((3, 7), "float32"), ((11, 59), "float64")]
)
def test_solver_kernels(error_after, variant, shape, dtype):
    error = error_after(shape, 10, backend="cuda", variant=variant, dtype=dtype)
    assert error < (1e-13 if dtype == "float64" else 1e-5)


@pytest.mark.parametrize(
    ("variant", "layout", "shape"),
    [
        ("resident", Tiles(4, 5, 2), (9, 11)),
        ("resident", Tiles(3, 3, 3), (7, 5)),
        ("tiled", Tiles(2, 5, 3), (7, 11)),
        ("resident", Bands(2, 5, 5), (11, 129)),
    ],
)
def test_blocks_share_their_edges_and_events(monkeypatch, eventful, gap, variant, layout, shape):
    def steppers(tissue, variant):
        return partial(cuda.Stepper, cuda.Plan(tissue, variant, gpu.current_device(), layout))

    monkeypatch.setattr(cuda, "steppers", steppers)
    call = eventful(shape, 4 if isinstance(layout, Bands) else 12)
    before = call["initial"].copy()
    result = stencil.simulate(**call, backend="cuda", variant=variant)
    expected = stencil.simulate(**call, backend="cpu")
    assert gap(result, expected) < 1e-13
    assert (result.max, result.l2norm) == pytest.approx((expected.max, expected.l2norm), 1e-13)
    assert np.array_equal(call["initial"], before)


def test_the_logs_start(gap):
    on_card, on_host = (stencil.simulate(5, 0.1, backend=each) for each in ("cuda", "cpu"))
    assert gap(on_card, on_host) < 1e-15


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the simulator computes with NumPy
@pytest.mark.parametrize("variant", ["resident", "single"])
def test_a_recovery_that_overflows_in_the_last_step_is_seen(variant):
    fields = np.zeros((3, 3)), np.full((3, 3), 1e200)
    with pytest.raises(stencil.DivergenceError):
        stencil.simulate(t_final=1e-9, initial=fields, backend="cuda", variant=variant)


@pytest.mark.parametrize("index", range(12))
def test_the_logs_variants(index):
    variant = notebook("stencil").logs_variants[index]
    side = int(variant.name.rpartition("×")[2])
    case = experiment.log_case(side + 1 if side < 32 else 5, 0.15)
    assert case.problem.steps == 2
    trial = variant.prepare(case)
    trial.run()
    assert check(variant.name, trial.output(), case) < 1e-13
