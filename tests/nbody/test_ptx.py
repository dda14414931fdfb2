import re

import numpy as np
import pytest
from support import compiled, notebook

from study.nbody.kernels import bands, direct, energy, leapfrog, pairs, survey
from study.nbody.kernels.bodies import Form
from study.nbody.launches import FEW_HELD, HELD

pytestmark = pytest.mark.ptx
FORMS = [
    Form(np.float32, False, False),
    Form(np.float32, True, True),
    Form(np.float64, True, False),
]
BAND, FAULT, PARTS = bands.Band(*[1] * 9), np.zeros(1, np.int32), np.zeros(1)
TEAM = direct.Team(np.uint32(1), np.uint32(1))


def given(form):
    x = np.zeros(3, np.float64 if form.two_part else form.real)
    return x, np.zeros(1, form.real), (form.real(0), x[0])


@pytest.mark.parametrize(
    ("form", "held"),
    [(form, pairs.held_by(form)) for form in [*FORMS, Form(np.float32, True, False)]]
    + [(FORMS[0], FEW_HELD)],
)
def test_pairs_takes_one_root_a_pair_and_stays_in_registers(form, held):
    pure = form.real is np.float32 and not form.two_part
    x, sums, frame = given(form)
    ptx = compiled(pairs.pairs(form, held), x, x, sums, frame, BAND, float32=pure)
    assert ".local" not in ptx
    assert ptx.count("rsqrt.approx") == held


@pytest.mark.parametrize(
    ("form", "variant"), [*zip(FORMS, ["blocked", "split", "blocked"], strict=True)]
)
def test_the_other_kernels_stay_in_registers(form, variant):
    (x, out, frame), held = given(form), HELD[variant]
    motion, stepping = (frame, 1.0, x[0], tuple(x)), leapfrog.stepping(form, pairs.held_by(form))
    for kernel, *args in [
        (direct.direct(form, held), x, x, out, FAULT, TEAM, frame, 1.0, 1.0),
        (energy.energy(form), x, x, x, PARTS, FAULT, 0, 1, frame, 1.0, 1.0),
        (leapfrog.resident(form, held), x, x, x, FAULT, *[1] * 5, TEAM, *motion),
        (bands.gather(form, pairs.held_by(form)), x, x, out, out, FAULT, frame, BAND, 1.0, 1.0),
        (stepping, x, x, x, out, FAULT, 0, 1, 1, frame, BAND, *motion[1:]),
    ]:
        assert ".local" not in compiled(kernel, *args)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_kernels_that_take_a_value_a_thread(dtype):
    x = np.zeros(3, dtype)
    compiled(leapfrog.turn, x, x, 0, 1, 1, 0, x[0], tuple(x), float32=dtype is np.float32)
    compiled(leapfrog.start, x, x, x, FAULT, tuple(x), float32=dtype is np.float32)
    compiled(survey.weigh, PARTS, x, 1.0)
    assert ".local" not in compiled(survey.survey, x, x, PARTS)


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
