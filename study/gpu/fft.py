"""The pieces of an FFT kernel, for complex64 and complex128.

A thread holds its values as a tuple, which stays in registers. A transform of length n = r·m is

    values = gather(r)(data, t, m)                    # thread t of m takes data[t + j·m]
    values = twiddle(forward(values), table[t])       # table = roots(n, dtype)
    scatter(shared, t, m, values)

after which row j of ``shared``, transformed in turn, gives outputs j, j + r, j + 2r and so on.
For the inverse, use ``inverse`` and the table's conjugate. Neither direction divides by n.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from operator import add
from typing import Any

import numpy as np
from numba import types

from study.gpu.fft_lowering import (
    emit_gather,
    emit_scatter,
    emit_stream_in,
    emit_stream_out,
    straight_line,
)
from study.gpu.lowering import compiled_as

Values = Sequence[Any]


def roots(n: int, dtype: Any = np.complex128) -> np.ndarray:
    """exp(-2πi·j/n) for j < n, on the host. Those on an axis are exact."""
    quarters = np.rint(4 * np.arange(n) / n).astype(int)
    rest = np.exp(-0.5j * np.pi * (4 * np.arange(n) - quarters * n) / n)
    return (np.array([1, -1j, -1, 1j])[quarters % 4] * rest).astype(dtype)


@cache
def _constants(n: int, backward: bool) -> list[complex]:
    return (roots(n).conj() if backward else roots(n)).tolist()


def _odd_prime(x: Values, w: list[complex]) -> Values:
    """Inputs j and n - j meet conjugate roots, so their sum and difference meet real factors."""
    n = len(x)
    half = range(1, n // 2 + 1)
    sums, differences = {j: x[j] + x[n - j] for j in half}, {j: x[j] - x[n - j] for j in half}
    result = [reduce(add, sums.values(), x[0])] * n
    for k in half:
        even = reduce(add, (sums[j] * w[j * k % n].real for j in half), x[0])
        odd = reduce(add, (differences[j] * w[j * k % n].imag for j in half)) * 1j
        result[k], result[n - k] = even + odd, even - odd
    return result


def _transform(x: Values, backward: bool) -> Values:
    n, w = len(x), _constants(len(x), backward)
    if n <= 2:
        return x if n == 1 else [x[0] + x[1], x[0] - x[1]]
    prime = next(p for p in range(2, n + 1) if n % p == 0)
    if prime == n:
        return _odd_prime(x, w)
    r = math.gcd(n, prime**n)
    if r < n:  # coprime factors need no twiddles between them (Good and Thomas)
        m = n // r
        rows = [_transform([x[(a * m + b * r) % n] for b in range(m)], backward) for a in range(r)]
        columns = [_transform(column, backward) for column in zip(*rows, strict=True)]
        return [columns[k % m][k % r] for k in range(n)]
    r = 4 if n % 16 == 0 else prime  # Cooley and Tukey
    m = n // r
    rows = [_transform(x[a::r], backward) for a in range(r)]
    columns = [_transform([rows[a][k] * w[a * k] for a in range(r)], backward) for k in range(m)]
    return [columns[k % m][k // m] for k in range(n)]


@straight_line
def forward(values: Values) -> Values:
    """The discrete Fourier transform of a tuple of any length, in natural order."""
    return tuple(_transform(values, backward=False))


@straight_line
def inverse(values: Values) -> Values:
    """The inverse of ``forward``, times the tuple's length."""
    return tuple(_transform(values, backward=True))


@straight_line
def twiddle(values: Values, root: Any) -> Values:
    """values[j] · root^j. Each power is the product of two halves, which keeps rounding small."""
    powers = {1: root}
    for j in range(2, len(values)):
        powers[j] = powers[j // 2] * powers[j - j // 2]
    return (values[0], *(values[j] * powers[j] for j in range(1, len(values))))


@straight_line
def multiply(values: Values, factors: Values) -> Values:
    """values[j] · factors[j], for twiddles that come from a table."""
    return tuple(value * factor for value, factor in zip(values, factors, strict=True))


@cache
def gather(count: int) -> Callable[..., Values]:
    """``load(array, start, stride)``: ``count`` elements of a contiguous 1-D complex array."""

    @compiled_as(lambda array, *_: types.UniTuple(array.dtype, count), partial(emit_gather, count))
    def load(array: Any, start: Any, stride: Any) -> Values:
        assert start >= 0, "indices do not wrap round"
        return tuple(array[int(start) + j * int(stride)] for j in range(count))

    return load


def _void_if_alike(array: Any, start: Any, stride: Any, values: Any) -> Any:
    return types.void if getattr(values, "dtype", None) == array.dtype else None


@compiled_as(_void_if_alike, emit_scatter)
def scatter(array: Any, start: Any, stride: Any, values: Values) -> None:
    """Store values[j] at array[start + j·stride], in one instruction each."""
    assert start >= 0, "indices do not wrap round"
    for j, value in enumerate(values):
        array[int(start) + j * int(stride)] = value


@cache
def stream_in(count: int) -> Callable[..., Values]:
    """As ``gather``, for global memory that is read once. It spares the L1 cache for tables."""
    emit, load = partial(emit_stream_in, count), gather(count)

    @compiled_as(lambda array, *_: types.UniTuple(array.dtype, count), emit)
    def load_once(array: Any, start: Any, stride: Any) -> Values:
        return load(array, start, stride)

    return load_once


@compiled_as(_void_if_alike, emit_stream_out)
def stream_out(array: Any, start: Any, stride: Any, values: Values) -> None:
    """As ``scatter``, for global memory that this block will not read again."""
    scatter(array, start, stride, values)
