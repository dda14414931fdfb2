import re

import numpy as np
import pytest
from support import compiled, notebook

from study.nbody.kernels import bands, direct, leapfrog, pairs, survey
from study.nbody.kernels.bodies import Form

pytestmark = pytest.mark.ptx
FORMS = [
    Form(np.float32, False, False),
    Form(np.float32, True, True),
    Form(np.float64, True, False),
]
BAND, FAULT = bands.Band(*[1] * 7), np.zeros(1, np.int32)


def given(form):
    x = np.zeros(3, np.float64 if form.two_part else form.real)
    return x, np.zeros(1, form.real), (form.real(0), x[0]) + (0.0,) * 3 * form.two_part


@pytest.mark.parametrize("form", [*FORMS, Form(np.float32, True, False)])
def test_pairs_takes_one_root_a_pair_and_stays_in_registers(form):
    pure = form.real is np.float32 and not form.two_part
    x, weights, frame = given(form)
    ptx = compiled(pairs.pairs(form), x, weights, weights, frame, BAND, float32=pure)
    assert ".local" not in ptx
    assert ptx.count("rsqrt.approx") == pairs.held_by(form)


@pytest.mark.parametrize("form", FORMS[1:])
def test_the_other_kernels_stay_in_registers(form):
    x, weights, frame = given(form)
    for kernel, *args in [
        (direct.direct(form, 4), x, weights, x, FAULT, frame, np.uint32(1), 1.0, 1.0),
        (direct.potentials(form, 4), x, weights, frame, 1.0, np.zeros(1), FAULT),
        (leapfrog.resident(form, 1), (x, x, x), x, weights, frame, 1.0, x[0], 1, FAULT),
        (bands.gather, weights, x, FAULT, BAND, 1.0),
        (survey.survey, x, weights, np.zeros((4, 1))),
    ]:
        assert ".local" not in compiled(kernel, *args)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_updates_keep_their_precision(dtype):
    x = np.zeros(3, dtype)
    compiled(leapfrog.before_forces, x, x, x, x[0], float32=dtype is np.float32)
    compiled(leapfrog.after_forces, x, x, x[0], float32=dtype is np.float32)


def test_the_logs_kernels_differ_as_named():
    cells, x = notebook("nbody"), np.zeros(8, np.float32)
    original = compiled(cells.original, x, x[0], float32=True)
    soa, ftz, blocking, unrolled = (
        compiled(kernel, x, x, x[0], float32=True)
        for kernel in (cells.soa, cells.ftz, cells.cache_blocking, cells.loop_unrolling)
    )
    ladder = (original, soa, ftz, blocking, unrolled)

    def first_with(pattern):
        found = [bool(re.search(pattern, ptx)) for ptx in ladder]
        assert found == sorted(found), "each rung keeps the ideas of those before it"
        return found.index(True)

    assert first_with(r"ld\.global\.v4") == 1
    assert first_with(r"rsqrt\.approx\.ftz") == first_with(r"sub\.ftz") == 2
    assert first_with(r"ld\.shared") == 3
    assert blocking.count("rsqrt.approx") <= 32 and unrolled.count("rsqrt.approx") == 256
