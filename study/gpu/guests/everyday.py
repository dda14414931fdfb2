"""The everyday NumPy that a user's function can use on the GPU, on numbers and on vectors.

``SWAPS`` pairs each library function with the one that takes its place.
"""

import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.cuda.core import ir, rewrites
from numba.cuda.datamodel import models
from numba.cuda.extending import overload, overload_attribute, overload_method, register_model
from numba.extending import register_jitable

from study.gpu import trig
from study.gpu.guests import loops, surroundings, teams, vectorised  # noqa: F401  (loops installs itself)
from study.gpu.guests.vectors import Vector, counted, lift
from study.gpu.jit import inlined

scalar = register_jitable(forceinline=True)
register_model(surroundings.Paired)(models.PairModel)
surroundings.install(rewrites.rewrite_registry, ir)


@scalar
def power(base: Any, exponent: Any) -> Any:
    return base * base if exponent == 2 else base**exponent


@scalar
def square(x: Any) -> Any:
    return x * x


@scalar
def larger(a: Any, b: Any) -> Any:
    """NaN wins, as in NumPy."""
    return a if (a > b) | (a != a) else b


@scalar
def smaller(a: Any, b: Any) -> Any:
    return a if (a < b) | (a != a) else b


@scalar
def clip(x: Any, low: Any, high: Any) -> Any:
    return smaller(larger(x, low), high)


@scalar
def choose(condition: Any, yes: Any, no: Any) -> Any:
    return yes if condition else no


@scalar
def floor(x: Any) -> Any:
    return x // 1


def exp(x: Any) -> Any:
    raise NotImplementedError("this only stands for compiled code")


@overload(exp, jit_options={"forceinline": True}, strict=False)
def _exp(x: Any) -> Any:
    """The library's branches in float64, which stops a thread from overlapping several."""
    function = vectorised.exp if x == types.float64 else math.exp
    return lambda x: function(x)


def _elementwise(rule: Any, count: int = 1) -> Any:
    def function(*values: Any) -> Any:
        raise NotImplementedError("this only stands for compiled code")

    function.__name__ = function.__qualname__ = rule.__name__
    lift(function, rule, count, scalars=True)
    return function


for _name in ("add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne", "and_", "or_"):
    lift(getattr(operator, _name), getattr(operator, _name), 2, scalars=False)
lift(operator.pow, power, 2, scalars=False)
lift(operator.neg, operator.neg, 1, scalars=False)
lift(abs, abs, 1, scalars=False)


@inlined
def _within(values: Any, i: int, nothing: Any) -> Any:
    """An element, or ``nothing`` past the end, with no branch."""
    inside = np.uint32(i) < np.uint32(len(values))
    value = values[np.uint32(i if inside else 0)]
    return value if inside else type(value)(nothing)


def _reduction(join: Any) -> Any:
    """``reduce(values, nothing)``, where joining ``nothing`` to a value must not change it."""
    joined = teams.scan(join)

    def alone(values: Any, nothing: Any) -> Any:
        result = nothing
        for i in range(np.int32(len(values))):
            result = join(result, values[np.uint32(i)])
        return result

    def together(values: Any, nothing: Any) -> Any:
        first, size = teams.crew(len(values))
        result, i = nothing, np.uint32(first)
        while i < np.uint32(len(values)):  # four at a time, so that their loads overlap
            low = join(values[i], _within(values, i + size, nothing))
            high = join(
                _within(values, i + 2 * size, nothing), _within(values, i + 3 * size, nothing)
            )
            result, i = join(result, join(low, high)), np.uint32(i + 4 * size)
        return joined(result, nothing, size)[1]

    def reduce(values: Any, nothing: Any) -> Any:
        raise NotImplementedError("this only stands for compiled code")

    @overload(reduce, jit_options={"forceinline": True}, strict=False)
    def choose_form(values: Any, nothing: Any) -> Any:
        shared = getattr(values, "teamed", False) and not isinstance(values.dtype, types.Complex)
        return together if shared else alone

    return reduce


_sum, _product = _reduction(operator.add), _reduction(operator.mul)


@inlined
def total(values: Any) -> Any:
    return _sum(values, 0)  # so reals are summed in float64


@inlined
def product(values: Any) -> Any:
    return _product(values, 1)


@inlined
def mean(values: Any) -> Any:
    return total(values) / len(values)


def _extreme(pick: Any) -> Any:
    reduce = _reduction(pick)

    @inlined
    def extreme(values: Any) -> Any:
        if len(values) == 0:
            raise ValueError("there are no values")
        return reduce(values, values[0])

    return extreme


multiply = _elementwise(operator.mul, 2)


@inlined
def dot(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ValueError("unequal sizes")
    return total(multiply(a, b))


@inlined
def norm(values: Any) -> Any:
    return math.sqrt(dot(values, values))


def arange(start: int, stop: Any = None) -> Any:
    return counted(0, start) if stop is None else counted(start, stop)


@overload(operator.matmul, strict=False)
def _matmul(a: Any, b: Any) -> Any:
    return (lambda a, b: dot(a, b)) if isinstance(a, Vector) or isinstance(b, Vector) else None


REDUCTIONS = {"sum": total, "prod": product, "mean": mean}
REDUCTIONS |= {"max": _extreme(larger), "min": _extreme(smaller)}
SAME_NAME = ("sqrt", "expm1", "log", "log1p", "log2", "log10", "tan", "sinh", "cosh", "tanh")
ONE_ARGUMENT = {getattr(np, name): getattr(math, name) for name in SAME_NAME} | {
    np.cos: trig.cos,
    np.sin: trig.sin,
    np.exp: exp,
    np.arctan: math.atan,
    np.abs: abs,
    np.fabs: math.fabs,
    np.arcsin: math.asin,
    np.arccos: math.acos,
    np.square: square,
    np.floor: floor,
}
TWO_ARGUMENTS = {np.power: power, np.maximum: larger, np.minimum: smaller, np.hypot: math.hypot}
SWAPS = [
    *((theirs, _elementwise(rule)) for theirs, rule in ONE_ARGUMENT.items()),
    *((theirs, _elementwise(rule, 2)) for theirs, rule in TWO_ARGUMENTS.items()),
    *((theirs, _elementwise(rule, 3)) for theirs, rule in ((np.where, choose), (np.clip, clip))),
    *((getattr(np, name), ours) for name, ours in REDUCTIONS.items()),
    *(
        (math.exp, exp),
        (math.cos, trig.cos),
        (math.sin, trig.sin),
        (np.dot, dot),
        (np.linalg.norm, norm),
    ),
    (sum, total),
    (np.arange, scalar(arange)),
    (np.asarray, inlined(lambda values: values)),
]


def _add_method(name: str, reduce: Any) -> None:
    overload_method(Vector, name)(lambda values: lambda values: reduce(values))


for _name, _reduce in REDUCTIONS.items():
    _add_method(_name, _reduce)
overload_method(Vector, "dot")(lambda a, b: lambda a, b: dot(a, b))
overload_attribute(Vector, "shape")(lambda values: lambda values: (len(values),))
