"""Argument checks that the solvers share. Each error names the argument."""

import math
import numbers
from collections.abc import Collection
from types import ModuleType
from typing import Any

import numpy as np

from study.gpu.arrays import Array, namespace

# The built-in types come first, because testing for an abstract one takes a microsecond.
WHOLE, REAL = (int, numbers.Integral), (float, int, numbers.Real)
FLOATS = {each: each for each in map(np.dtype, "fd")}


def integer(name: str, value: Any, least: int) -> int:
    """A whole number, no smaller than ``least``."""
    if isinstance(value, bool) or not isinstance(value, WHOLE):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def real(name: str, value: Any, *, least: float = -math.inf, above: float = -math.inf) -> float:
    """A finite real number within the bounds."""
    if isinstance(value, bool) or not isinstance(value, REAL):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {value}")
    if number < least or number <= above:
        bound = f"at least {least:g}" if number < least else f"greater than {above:g}"
        raise ValueError(f"{name} must be {bound}, not {value}")
    return number


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """One of a few names."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def float_dtype(dtype: Any) -> np.dtype[Any]:
    """float32 or float64."""
    try:
        if dtype is not None:
            return FLOATS[np.dtype(dtype)]
    except (KeyError, TypeError):
        pass
    raise TypeError(f"dtype must be float32 or float64, not {dtype!r}")


def _converted(name: str, value: Any, module: ModuleType) -> Array:
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked values; fill them first")
    try:
        return module.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array") from error


def array(name: str, value: Any, *, ndim: int | None = None, kinds: str = "biuf") -> Array:
    """A NumPy or CuPy array, left where it is, whose dtype is of one of NumPy's ``kinds``."""
    module = namespace(value)
    result = value if type(value) is module.ndarray else _converted(name, value, module)
    if result.dtype.kind not in kinds:
        wanted = "numbers" if "c" in kinds else "real numbers" if "f" in kinds else "integers"
        raise TypeError(f"{name} must hold {wanted}, not {result.dtype}")
    if ndim is not None and result.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-dimensional, not of shape {result.shape}")
    return result


def finite(name: str, values: Array) -> None:
    """No NaN and no infinity. On the device this waits for the answer."""
    if not namespace(values).isfinite(values).all():
        raise ValueError(f"{name} holds NaN or infinite values")
