import numpy as np
import pytest
from support import notebook

from study import gpu
from study.askap import cuda, experiment
from study.askap.model import Samples
from study.bench.checking import check

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("variant", cuda.VARIANTS)
@pytest.mark.parametrize(
    ("size", "shape", "dtype"), [(1, (3, 2), np.complex64), (17, (35, 67), np.complex128)]
)
def test_solver_kernels(errors, variant, size, shape, dtype):
    worst = errors(7, size, shape, dtype=dtype, backend="cuda", variant=variant).max()
    assert worst < (1e-6 if dtype is np.complex64 else 1e-14)


def test_crowded_tiles_are_cut_and_batches_share_stamps(errors):
    with gpu.limited(multiprocessors=1):
        worst = errors(75, 3, (9, 66), stamps=2, spread=4, backend="cuda", variant="sorted").max()
    assert worst < 1e-6


def test_passes_add_up_even_if_some_have_no_samples(errors, monkeypatch):
    monkeypatch.setattr(cuda, "count_passes", lambda *_: 4)
    assert errors(3, 4, (6, 67), stamps=9, backend="cuda", variant="sorted").max() < 1e-6


@pytest.mark.parametrize("bad", [None, (0, 4), (1, -1), (2, 2**32)])
def test_packing_flags_an_index_out_of_range(bad):
    given = np.array([[0, 3], [5, 0], [1, 1]])
    if bad:
        given[bad[0], 1] = bad[1]
    packed = cuda.pack(Samples(*gpu.to_device(given)), (3, 5, 1))
    assert packed is None if bad else [each.tolist() for each in packed] == given.tolist()


@pytest.mark.parametrize("rung", [0, 1])
@pytest.mark.parametrize("operation", experiment.OPERATIONS)
def test_the_notebooks_rungs(operation, rung):
    variant = notebook("askap").rungs[operation][rung]
    problem = experiment.randomised(experiment.log_problem(9, 32, 2), 0)
    case = experiment.case("log", operation, problem)
    trial = variant.prepare(case)
    trial.reset()
    trial.run()
    assert check(variant.name, trial.output(), case) < 1e-6
