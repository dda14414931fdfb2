"""Dividing by a number that is fixed for a launch: a multiplication and a shift."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from study.gpu.products import wide_product

LARGEST_DIVIDEND = 2**31 - 1


class Divisor(NamedTuple):
    """All are uint32."""

    value: Any
    reciprocal: Any  # times 2 ** shift, rounded up
    shift: Any


def divisor(value: int) -> Divisor:
    """For any whole number from 1 to 2³¹."""
    shift = 31 + (value - 1).bit_length()
    return Divisor(np.uint32(value), np.uint32(-(-(1 << shift) // value)), np.uint32(shift))


@register_jitable
def quotient(dividend: Any, by: Divisor) -> Any:
    """``dividend // by.value`` exactly, as a uint32, up to the largest dividend."""
    return np.uint32(wide_product(dividend, by.reciprocal) >> np.uint64(by.shift))
