import math

import numba
import numpy as np
import objectives
import pandas as pd
import pytest
import scipy.special
from support import compilations

from study import pso
from study.gpu.guests import compiling, vectorised

BOX = [(-2.0, 2.0)] * 3


def on_cpu(func, bounds=BOX, **options):
    return pso.minimize(func, bounds, **{"backend": "cpu", "seed": 0, "maxiter": 300} | options)


@pytest.mark.parametrize("func", [objectives.rastrigin, objectives.scalars, objectives.sorts])
def test_python_objectives_follow_the_reference(error_after, func):
    assert error_after(func, 9, 5, backend="cpu") < 1e-11


def test_swapped_numpy_functions_keep_their_other_forms(error_after):
    def func(x, table):
        whole = np.sum(table) + np.mean(table) + np.sum(table, axis=0)[1] + np.sum(table, 1)[0]
        others = np.sum(np.exp(np.arange(3))) + np.sum(x > 0, dtype=np.int32) + np.mean(x[::2])
        return 99 + whole + others + np.sum(np.exp(1j * x).real + np.sin(x)) + np.cos(x[0])

    assert error_after(func, 9, 5, args=(np.eye(2),), backend="cpu") < 1e-11


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_exponential_over_its_whole_range(dtype):
    limits, exp = np.finfo(dtype), numba.vectorize(lambda x: vectorised.exp(x))
    x = np.log(limits.max) * np.linspace(-1.3, 1.1, 20_001)
    x = np.append(x, [0, np.nan, np.inf, -np.inf, limits.max, limits.min]).astype(dtype)
    with np.errstate(all="ignore"):
        ours, theirs = exp(x), np.exp(x.astype(np.longdouble)).astype(dtype)
    np.testing.assert_allclose(ours, theirs, rtol=2 * limits.eps, atol=limits.smallest_subnormal)


def test_a_curve_is_fitted_to_a_list_and_a_column():
    t, y = objectives.DECAY
    result = on_cpu(objectives.misfit, [(0, 5)] * 3, args=(t.tolist(), pd.Series(y)), maxiter=1000)
    np.testing.assert_allclose(result.x, [2.5, 1.3, 0.5], atol=1e-6)
    assert result.fun == result.history[-1] == objectives.misfit(result.x, t, y)
    with pytest.raises(ValueError, match="func and args must be those"):
        on_cpu(objectives.misfit, [(0, 5)] * 3, args=(t, y + 1), resume=result)


def test_stars_and_keyword_defaults(error_after):
    assert error_after(objectives.starred, 4, 1, args=objectives.DECAY, backend="cpu") < 1e-11


def test_changed_variables_are_seen_and_unchanged_ones_compile_once():
    centre = np.zeros(1)

    def offset(x):
        return x[0] - centre[0]

    @numba.njit
    def square(value):
        return value * value

    def func(x):
        return square(offset(x))

    before = compiling.fingerprint(func)
    assert abs(on_cpu(func).x[0]) < 1e-6 and compiling.fingerprint(func) == before
    centre[0] = 1
    assert abs(on_cpu(func).x[0] - 1) < 1e-6


def shifted(centre, floor, count, weights):
    def func(x):
        if floor > 1:
            return floor
        return floor + np.sum(weights * (x[:count] - centre[0]) ** 2) + len(x)

    return func


def test_new_sizes_constants_and_data_compile_nothing():
    on_cpu(shifted((0.0,), 0.0, 3, np.ones(3)))
    on_cpu(objectives.misfit, args=objectives.DECAY, maxiter=1)
    with compilations() as found:
        result = on_cpu(shifted((1.5,), 0.25, 2, np.ones(2)), [(-2, 2)] * 7, particles=31)
        assert on_cpu(shifted((0.0,), 2.0, 3, np.ones(3))).fun == 2
        on_cpu(objectives.misfit, args=(np.ones(9), np.ones(9)), maxiter=2, topology="global")
    assert not found
    assert result.x[:2] == pytest.approx(1.5, abs=1e-4) and result.history[-9] == pytest.approx(
        7.25
    )


def test_a_variable_that_has_to_be_a_constant_is_one():
    def picking(k):
        return lambda x: (x[0] - (1, 0.5, 2)[k]) ** 2

    assert [on_cpu(picking(k)).x[0] for k in (0, 1)] == pytest.approx([1, 0.5], abs=1e-6)


def test_the_arrays_around_a_function_cannot_be_written():
    calls = np.zeros(1)

    def func(x):
        calls[0] += 1
        return x[0]

    with pytest.raises(pso.CompileError, match=r"calls\[0\] \+= 1"):
        on_cpu(func)


def test_it_is_never_called_outside_the_bounds_and_may_spoil_its_point():
    def func(x):
        if x.min() < 1 or x.max() > 2:
            raise KeyError("outside")
        x -= 3
        return x[0] ** 2 + x[1] ** 2

    assert on_cpu(func, [(1, 2)] * 2).x.tolist() == [2, 2]


def test_nan_is_worst_and_no_finite_value_is_a_failure():
    def func(x, shift):
        return math.sqrt(x[0] - 1) + shift if shift > -math.inf else shift

    result = on_cpu(func, args=0.0)
    assert result.success and result.x[0] == pytest.approx(1)
    for value in (math.nan, math.inf, -math.inf):
        result = on_cpu(func, args=value)
        assert not result.success and "finite" in result.message and abs(result.x).max() <= 2


def test_an_exception_reaches_the_caller():
    def func(x):
        if x[0] > 1.9:
            raise KeyError("too far")
        return -x[0]

    with pytest.raises(KeyError, match="too far"):
        on_cpu(func)


def test_what_cannot_be_compiled_gets_its_line():
    def func(x):
        first = x[0]
        return scipy.special.jv(1, first)

    with pytest.raises(pso.CompileError, match=r"return scipy.special.jv\(1, first\)") as caught:
        on_cpu(func)
    assert len(str(caught.value)) < 250


@pytest.mark.parametrize(
    ("func", "args", "error", "message"),
    [
        (lambda x: x**2, (), TypeError, r"one real number, not an array of shape \(3,\)"),
        (lambda x: None, (), TypeError, "one real number, not None"),
        (lambda x: x[3], (), IndexError, "out of bounds"),
        (lambda x, a: a, (), TypeError, "cannot be called"),
        (lambda x, a: 0.0, ({},), TypeError, "args must hold"),
    ],
)
def test_bad_objectives(func, args, error, message):
    with pytest.raises(error, match=message):
        pso.minimize(func, BOX, args=args)
