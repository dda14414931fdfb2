"""The caller's objective: tried once in Python, then compiled for a back end."""

import contextlib
import inspect
import math
import numbers
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu import guests
from study.gpu.guests import CompileError
from study.pso.functions import BUILT_IN

KEPT = 64
_compiled: dict[Any, Any] = {}  # by fingerprint and back end, oldest first


def _argument(value: Any) -> Any:
    """Lists and pandas columns become arrays, and arrays contiguous and writable."""
    if isinstance(value, tuple):
        items = [_argument(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, numbers.Number | np.generic | str) or value is None:
        return value
    if gpu.is_device_array(value):
        return gpu.to_device(value) if value.ndim else value.get()[()]
    if isinstance(value, list | range) or hasattr(value, "__array__"):
        array = checks.array("each array in args", value, kinds="biufc")
        native = array.dtype.newbyteorder("=")
        return np.require(array, native, ["C", "W"]) if array.ndim else array[()]
    raise TypeError(f"args must hold numbers, arrays and tuples, not {type(value).__name__}")


def _placed(value: Any, backend: str) -> Any:
    if isinstance(value, tuple):
        items = [_placed(item, backend) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, np.ndarray) or gpu.is_device_array(value):
        if backend == "cuda" and value.size >= 2**31:
            raise CompileError("func cannot run on the GPU: args holds 2³¹ elements or more")
        return gpu.to_device(value) if backend == "cuda" else gpu.to_host(value)
    if backend == "cuda" and not isinstance(value, numbers.Number | np.bool_):
        raise CompileError(f"func cannot run on the GPU: args holds {value!r}")
    return value


class BuiltIn:
    """One of the objectives of functions.py. ``Custom`` explains the methods."""

    def __init__(self, name: str, args: Any):
        self.name = checks.choice("func", name, BUILT_IN)
        if not isinstance(args, tuple) or args:
            raise TypeError(f"args must be empty for the built-in {name!r}")

    def on(self, backend: str) -> tuple[Any, tuple[Any, ...]]:
        return BUILT_IN[self.name], ()

    def try_at(self, x: np.ndarray) -> None:
        """There is nothing to go wrong."""

    def compile_into(self, engine: Any, backend: str) -> None:
        """The first run does that."""

    def value_at(self, x: np.ndarray, compiled: float) -> float:
        return compiled

    def require_same(self, result: Any) -> None:
        if result.swarm.objective != self.name:
            raise ValueError(
                f"func must be that of the run being resumed: {result.swarm.objective}"
            )


class Custom:
    """A Python function ``f(x, *args)``."""

    def __init__(self, func: Any, args: Any):
        if not inspect.isfunction(function := guests.plain(func)):
            raise TypeError(
                f"func must be a built-in's name or a plain function, not {type(func).__name__}; "
                "pass its data in args"
            )
        self.name, extra = function.__qualname__, args if isinstance(args, tuple) else (args,)
        if not function.__code__.co_argcount:
            raise TypeError("func must take the point as a parameter of its own: func(x, *args)")
        try:
            self.function, given = guests.positional(function, None, *extra)
        except TypeError as error:
            raise TypeError(f"func cannot be called as func(x, *args): {error}") from None
        self.args = _argument(given[1:])
        self.host_args = _placed(self.args, "cpu")

    def __call__(self, x: np.ndarray) -> float:
        """The value by Python itself."""
        with np.errstate(all="ignore"):
            value = self.function(x.copy(), *self.host_args)
        if isinstance(value, numbers.Real | np.bool_):
            return float(value)
        kind = f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else repr(value)
        raise TypeError(f"func must return one real number, not {kind[:60]}")

    def try_at(self, x: np.ndarray) -> None:
        """Raise Python's own error for a bad index or result, which the GPU would not notice."""
        with contextlib.suppress(ValueError, ArithmeticError):  # compiled, these may be NaN
            self(x)

    def value_at(self, x: np.ndarray, compiled: float) -> float:
        """What to report for a best point. One that never gave a number is not tried again."""
        value = compiled if compiled == math.inf else self(x)
        if compiled == -math.inf and value >= np.finfo(x.dtype).min:
            raise RuntimeError(
                f"func failed at {x} once compiled, though it gives {value} in Python"
            )
        return value

    def require_same(self, result: Any) -> None:
        """A run's best values mean nothing under another function or other data."""
        points, values = np.atleast_2d(gpu.to_host(result.x)), np.atleast_1d(result.fun)
        now, slack = self.value_at(points[0], values[0]), 100 * np.finfo(points.dtype).eps
        if not math.isclose(now, values[0], rel_tol=slack):
            raise ValueError(
                "func and args must be those of the run being resumed: "
                f"its best point gave {values[0]}, and now gives {now}"
            )

    def compile_into(self, engine: Any, backend: str) -> None:
        try:
            engine.compile()
        except Exception as error:  # the compiler's stages share no base class
            side = "GPU" if backend == "cuda" else "CPU"
            reason = error if type(error) is CompileError else guests.explain(error, self.function)
            raise CompileError(f"func cannot be compiled for the {side}: {reason}") from None

    def on(self, backend: str) -> tuple[Any, tuple[Any, ...]]:
        """The form that a back end compiles in, and the arguments to give it."""
        key = (guests.fingerprint(self.function), backend)
        _compiled[key] = _compiled.pop(key, None) or guests.guarded(self.function, backend)
        if len(_compiled) > KEPT:
            del _compiled[next(iter(_compiled))]
        return _compiled[key], _placed(self.args, backend) if backend == "cuda" else self.host_args
