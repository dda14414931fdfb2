import itertools
import math

import numba
import numpy as np
import pytest

from study.gpu import trig
from study.pso import model, reference
from study.pso.philox import philox

ONES = 0xFFFFFFFF
# Counter, key and output, from the known-answer tests of the Random123 library.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((ONES,) * 4, (ONES, ONES), (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]
compiled_philox = numba.njit(lambda counter, key: philox(*counter, *key))


@pytest.mark.parametrize(("counter", "key", "answer"), KNOWN_ANSWERS)
def test_philox_known_answers(counter, key, answer):
    assert compiled_philox(counter, key) == answer
    assert tuple(reference.philox(np.array(counter, np.uint64), key)) == answer


def test_a_move_never_overwrites_the_best_or_the_present_point():
    for best, (present, previous) in itertools.product(
        range(3), itertools.permutations(range(3), 2)
    ):
        mark = model.moved_mark(best | present << model.PRESENT | previous << model.PREVIOUS)
        rows = [model.row_of(0, mark, k) for k in (model.BEST, model.PRESENT, model.PREVIOUS)]
        assert (rows[0], rows[2]) == (best, present)
        assert rows[1] in {0, 1, 2} - {best, present}
        assert model.judge(math.nan, 1.0, mark) == (1.0, mark)
        assert model.row_of(0, model.judge(0.5, 1.0, mark)[1], model.BEST) == rows[1]


@numba.njit
def waves(x):
    return [(trig.cos(v), trig.sin(v), trig.sin_pi_squared(v)) for v in x]


@pytest.mark.parametrize(("dtype", "largest"), [(np.float64, 1e15), (np.float32, 4e6)])
def test_branch_free_trigonometry(dtype, largest):
    sizes = np.concatenate([np.geomspace(1e-15, largest, 20_000), np.arange(400) * np.pi / 8])
    x, eps = np.concatenate([sizes, -sizes]).astype(dtype), np.finfo(dtype).eps
    (cos, sin, ripple), exact = np.array(waves(x)).T, x.astype(float)
    assert abs(cos - np.cos(exact)).max() < 6 * eps and abs(sin - np.sin(exact)).max() < 6 * eps
    small = abs(x) < 1
    np.testing.assert_allclose(sin[small], np.sin(exact[small]), rtol=4 * eps)
    np.testing.assert_allclose(ripple, np.sin(np.pi * (exact - np.rint(exact))) ** 2, rtol=8 * eps)
    assert cos[x == 0].tolist() == [1, 1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sines_and_cosines_never_exceed_one(dtype):
    """Or the arccosine of a cosine would be NaN."""
    peaks = np.pi / 2 * np.arange(5)[:, None] + np.sqrt(np.finfo(dtype).eps) * np.linspace(
        -3, 3, 4001
    )
    x = np.concatenate([peaks.ravel(), np.geomspace(1, 1e37, 1000)]).astype(dtype)
    assert abs(np.array(waves(x))[:, :2]).max() <= 1
