"""The caller's objective: tried once in Python, then compiled for a back end."""

import contextlib
import inspect
import math
import numbers
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from study import checks, gpu
from study.gpu.bus import parcel
from study.gpu.bus.windows import download
from study.gpu.guests import compiling, surroundings
from study.gpu.guests.compiling import CompileError
from study.pso.functions import BUILT_IN, Separable

REALS = (np.dtype(np.float64), np.dtype(np.float32))
KEPT = 128
_known: dict[Any, Any] = {}  # what has been compiled or tried, oldest first


def _recalled(key: Any, make: Callable[[], Any]) -> Any:
    _known[key] = found = _known.pop(key, None) or make()
    if len(_known) > KEPT:
        _known.pop(next(iter(_known)), None)
    return found


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Nested tuples, with everything in them changed."""
    if not isinstance(value, tuple):
        return change(value)
    items = [_mapped(change, item) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


def _outline(describe: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, tuple):
        return describe(value)
    return type(value), *[_outline(describe, item) for item in value]


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or gpu.is_device_array(value)


def _kind(value: Any) -> Any:
    """All that the compiler sees of an argument."""
    return (value.dtype, value.ndim) if _is_array(value) else type(value)


def _reach(value: Any) -> Any:
    """All of an argument that can decide whether an index is in range."""
    if _is_array(value):
        return value.shape if value.dtype.kind in "fc" else (value.shape, hash(value.tobytes()))
    return float if isinstance(value, float | np.floating) else value


def _leaves(values: tuple[Any, ...]) -> list[Any]:
    return [
        leaf for each in values for leaf in (_leaves(each) if isinstance(each, tuple) else [each])
    ]


def _argument(value: Any) -> Any:
    """Lists and pandas columns become arrays, and arrays contiguous and writable."""
    if type(value) is np.ndarray and value.ndim and value.flags.carray and value.dtype in REALS:
        return value
    if isinstance(value, numbers.Number | np.generic | str) or value is None:
        return value
    if gpu.is_device_array(value):
        return gpu.to_device(value) if value.ndim else value.get()[()]
    if isinstance(value, list | range) or hasattr(value, "__array__"):
        array = checks.array("each array in args", value, kinds="biufc")
        native = array.dtype.newbyteorder("=")
        return np.require(array, native, ["C", "W"]) if array.ndim else array[()]
    raise TypeError(f"args must hold numbers, arrays and tuples, not {type(value).__name__}")


def _on_host(value: Any) -> Any:
    return download(value) if gpu.is_device_array(value) else value


def _on_device(args: tuple[Any, ...]) -> Any:
    """Small arrays cross the bus together."""
    arrays = [each for each in _leaves(args) if _is_array(each)]
    sent = iter(parcel.send(arrays, [each.dtype for each in arrays]))
    return _mapped(lambda each: next(sent) if _is_array(each) else each, args)


def _read_only(value: Any) -> Any:
    """Threads share the arrays around a function, so it must not write to them."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _fits_the_gpu(value: Any) -> None:
    if _is_array(value) and value.size >= 2**31:
        raise CompileError("func cannot run on the GPU: args holds 2³¹ elements or more")
    if not (_is_array(value) or isinstance(value, numbers.Number | np.bool_)):
        raise CompileError(f"func cannot run on the GPU: args holds {value!r}")


class BuiltIn:
    """One of the objectives of functions.py. ``Custom`` explains the methods."""

    longest = 1

    def __init__(self, name: str, args: Any):
        self.name = checks.choice("func", name, BUILT_IN)
        if not isinstance(args, tuple) or args:
            raise TypeError(f"args must be empty for the built-in {name!r}")
        self.form = BUILT_IN[name]
        self.totals = self.form.totals if isinstance(self.form, Separable) else 0

    def on(self, backend: str, dtype: Any, teamed: bool = False) -> tuple[Any, tuple[Any, ...]]:
        return self.form, ()

    def is_shared(self, dtype: Any) -> bool:
        return True

    def try_in(self, box: Any, dimensions: int) -> None:
        """There is nothing to go wrong."""

    def values_at(self, points: Callable[[], np.ndarray], compiled: np.ndarray) -> np.ndarray:
        return compiled

    def require_same(self, result: Any) -> None:
        if result.swarm.objective != self.name:
            raise ValueError(
                f"func must be that of the run being resumed: {result.swarm.objective}"
            )


class Form(NamedTuple):
    """A function as compiled for a back end."""

    call: Any  # None if it cannot be
    is_shared: bool
    reason: str = ""  # why not
    args: tuple[Any, ...] = ()


class Custom:
    """A Python function ``f(x, *args)``."""

    totals = 0  # it is not separable

    def __init__(self, func: Any, args: Any):
        if not inspect.isfunction(function := compiling.plain(func)):
            raise TypeError(
                f"func must be a built-in's name or a plain function, not {type(func).__name__}; "
                "pass its data in args"
            )
        self.name, extra = function.__qualname__, args if isinstance(args, tuple) else (args,)
        if not function.__code__.co_argcount:
            raise TypeError("func must take the point as a parameter of its own: func(x, *args)")
        try:
            self.function, given = compiling.positional(function, None, *extra)
        except TypeError as error:
            raise TypeError(f"func cannot be called as func(x, *args): {error}") from None
        self.args = _mapped(_argument, given[1:])
        around = surroundings.around(self.function).items()
        data = {name: value for name, value in around if surroundings.is_data(value)}
        self.names, self.data = tuple(data), _mapped(_argument, tuple(data.values()))
        self.fingerprint = compiling.fingerprint(self.function, self.names)
        self.leaves = _leaves(self.args + self.data)
        self.longest = max([1, *(each.size for each in self.leaves if _is_array(each))])

    @cached_property
    def host_args(self) -> Any:
        return _mapped(_on_host, self.args)

    def __call__(self, x: np.ndarray) -> float:
        """The value by Python itself."""
        with np.errstate(all="ignore"):
            value = self.function(x.copy(), *self.host_args)
        if isinstance(value, numbers.Real | np.bool_):
            return float(value)
        kind = f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else repr(value)
        raise TypeError(f"func must return one real number, not {kind[:60]}")

    def try_in(self, box: Any, dimensions: int) -> None:
        """Raise Python's own error for a bad index or result, which the GPU would not notice."""

        def attempt() -> bool:
            with contextlib.suppress(ValueError, ArithmeticError):  # compiled, these may be NaN
                self(gpu.to_host(box)[-1, :, :dimensions].mean(axis=0))
            return True

        reach = _outline(_reach, (self.args, self.data))
        _recalled((self.fingerprint, dimensions, reach), attempt)

    def values_at(self, points: Callable[[], np.ndarray], compiled: np.ndarray) -> np.ndarray:
        """``points`` fetches the best points, which a built-in need not wait for."""
        return np.array([self.value_at(*best) for best in zip(points(), compiled, strict=True)])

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

    def _compiled(self, backend: str, dtype: Any, teamed: bool) -> Form:
        """Its surrounding data become arguments, unless it compiles only with them as constants."""
        for each in self.leaves if backend == "cuda" else ():
            _fits_the_gpu(each)
        data = _mapped(_read_only, self.data) if backend == "cpu" else self.data
        args = self.host_args if backend == "cpu" else self.args

        def form(fingerprint: Any, names: tuple[str, ...]) -> Form:
            given = (*args, data) if names else args

            def build() -> Form:
                call = compiling.guarded(self.function, backend, names, teamed)
                try:
                    return Form(call, compiling.audition(call, backend, np.zeros(1, dtype), given))
                except CompileError as error:
                    return Form(None, False, str(error))

            key = (fingerprint, backend, dtype, teamed, _outline(_kind, given))
            return _recalled(key, build)._replace(args=given)

        if not self.names:
            return form(self.fingerprint, ())
        is_python = gpu.SIMULATED and backend == "cuda"  # which would read the first values seen
        if not is_python and (found := form(self.fingerprint, self.names)).call:
            return found
        return form(compiling.fingerprint(self.function), ())

    def is_shared(self, dtype: Any) -> bool:
        """Whether a team of GPU threads would share the work of scoring a point."""
        return self._compiled("cuda", dtype, teamed=True).is_shared

    def on(self, backend: str, dtype: Any, teamed: bool = False) -> tuple[Any, tuple[Any, ...]]:
        """The form that a back end compiles in, and the arguments to give it."""
        call, _, reason, args = self._compiled(backend, dtype, teamed)
        if call is None:
            side = "GPU" if backend == "cuda" else "CPU"
            raise CompileError(f"func cannot be compiled for the {side}: {reason}")
        return call, _on_device(args) if backend == "cuda" else args
