"""Compiles a user's plain Python function, so that a CPU loop or a kernel can call it safely."""

import builtins
import hashlib
import inspect
import linecache
import math
import re
import textwrap
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils

from study.gpu.jit import SIMULATED, inlined
from study.gpu.lowering import compiled_as

LIBRARIES = ("numpy", "scipy", "numba", "study")  # Numba has its own forms of theirs, or none
PLACE = re.compile(r'(?:File "|During: .* at )([^"\n]+?)(?:", line | \()(\d+)')  # in Numba's errors


class CompileError(TypeError):
    """A user's function is outside the Python that Numba compiles."""


def plain(function: Any) -> Any:
    """The Python function inside one that Numba has already decorated."""
    return getattr(function, "py_func", function)


def positional(function: Any, *args: Any) -> tuple[Any, tuple[Any, ...]]:
    """The call ``function(*args)`` as one with no defaults, keywords or star, which Numba lacks."""
    bound, code = inspect.signature(function, follow_wrapped=False).bind(*args), function.__code__
    bound.apply_defaults()
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
    flags = code.co_flags & ~inspect.CO_VARARGS
    code = code.replace(co_argcount=count, co_kwonlyargcount=0, co_flags=flags)
    flat = FunctionType(code, function.__globals__, function.__name__, None, function.__closure__)
    return flat, tuple(bound.arguments[name] for name in code.co_varnames[:count])


def _is_helper(value: Any) -> bool:
    return inspect.isfunction(value) and (value.__module__ or "").split(".")[0] not in LIBRARIES


def _names(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if inspect.iscode(each) for name in _names(each)]
    return [*code.co_names, *inner]


def _reached(function: Any, seen: list[Any]) -> Iterator[Any]:
    """The function's code, and every value from outside that it or its helpers may read."""
    seen.append(function)
    yield function.__code__
    names = _names(function.__code__)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    values += function.__defaults__ or ()
    for value in map(plain, values):
        if not inspect.ismodule(value) and not _is_helper(value):
            yield value
        elif value not in seen and inspect.ismodule(value):
            seen.append(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
        elif value not in seen:
            yield from _reached(value, seen)
    seen[:] = filter(_is_helper, seen)  # another function may read other names of these modules


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return type(value), *map(_frozen, value)
    return value if inspect.iscode(value) else (type(value), repr(value))


def fingerprint(function: Any) -> Any:
    """Equal for functions that compile to the same code.

    Numba takes the variables around a function as constants, so their present values count.
    """
    return tuple(map(_frozen, _reached(function, [])))


def _rebuilt(function: Any, backend: str, made: dict[Any, Any]) -> Any:
    """A compilable copy of the function, which calls compilable copies of its helpers."""
    names = _names(function.__code__)
    swaps: list[Any] = []
    if backend == "cuda":
        from study.gpu.everyday import SWAPS as swaps  # which needs numba-cuda

    def adapt(value: Any, within: tuple[Any, ...] = ()) -> Any:
        if _is_helper(plain(value)):
            return made.get(plain(value)) or _rebuilt(plain(value), backend, made)
        if inspect.ismodule(value) and value not in within:
            used = {name: vars(value)[name] for name in names if name in vars(value)}
            adapted = {name: adapt(each, (*within, value)) for name, each in used.items()}
            if any(adapted[name] is not used[name] for name in used):
                copy = ModuleType(value.__name__)
                vars(copy).update(vars(value) | adapted)
                return copy
        return next((ours for theirs, ours in swaps if value is theirs), value)

    scope, originals = dict(function.__globals__), function.__closure__ or ()
    cells = tuple(CellType() for _ in originals)
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    for_cpu = numba.njit(error_model="numpy", boundscheck=True)
    made[function] = inlined(copy) if backend == "cuda" else for_cpu(copy)
    known = vars(builtins) | scope
    scope |= {name: adapt(known[name]) for name in names if name in known}
    for cell, original in zip(cells, originals, strict=True):
        cell.cell_contents = adapt(original.cell_contents)
    return made[function]


def guarded(function: Any, backend: str) -> Callable[[Any, Any], Any]:
    """``call(x, args)``: compiled ``function(x, *args)`` in x's precision, or -inf if it raises.

    An exception must not escape: it would end a thread that others wait for at a barrier.
    On the GPU, 1-D arrays arrive as the read-only vectors of vectors.py.
    """
    on_device = backend == "cuda"
    compiled = function if SIMULATED and on_device else _rebuilt(function, backend, {})

    def typed(x: Any, args: Any) -> Any:
        try:
            if on_device:
                from study.gpu.vectors import POINT, stored

                callee = compiled.compile_device((stored(x, POINT), *map(stored, args)))
            else:
                compiled.compile((x, *args))
                callee = compiled.overloads[x, *args]
        except Exception as error:  # the compiler's stages share no base class
            raise CompileError(explain(error, function)) from None
        returned = callee.signature.return_type
        if not isinstance(returned, types.Float | types.Integer | types.Boolean):
            raise CompileError(f"it must return one real number, not {returned}")
        return callee

    def emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        callee, caller = typed(*kinds), context
        context.add_linking_libs([callee.library])
        given = [values[0], *cgutils.unpack_tuple(builder, values[1], len(kinds[1]))]
        if on_device:
            from study.gpu.vectors import as_stored

            pairs = zip(callee.signature.args, given, strict=True)
            given = [as_stored(context, builder, *pair) for pair in pairs]
            caller = callee.fndesc.call_conv
        status, value = caller.call_internal_no_propagate(
            builder, callee.fndesc, callee.signature, given
        )
        value = context.cast(builder, value, callee.signature.return_type, kinds[0].dtype)
        return builder.select(status.is_error, value.type(-math.inf), value)

    @compiled_as(lambda x, args: typed(x, args) and x.dtype, emit)
    def call(x: Any, args: Any) -> Any:
        return x.dtype.type(function(x, *args))

    return call


def explain(error: Exception, function: Any) -> str:
    """Numba's pages of complaint as one reason and the user's line that caused it."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    codes = [each for each in _reached(function, []) if inspect.iscode(each)]
    # Some errors name no place, but the compiler's frames still hold the one it was working on.
    working = [frame.f_locals.get("loc") for frame, _ in traceback.walk_tb(error.__traceback__)]
    named = PLACE.findall(text) + [(loc.filename, loc.line) for loc in working[::-1] if loc]
    places = [
        (code, int(line))
        for name, line in named
        for code in codes
        if Path(name).name == Path(code.co_filename).name
        and int(line) in [number for *_, number in code.co_lines()]
    ]
    code, line = places[0] if places else (codes[0], codes[0].co_firstlineno)
    source = linecache.getline(code.co_filename, line).strip()
    return (
        f"{_reason(text) or type(error).__name__}\n  line {line} of {code.co_name}"
        + f": {source}" * bool(source)
    )


def _reason(text: str) -> str:
    """The first line that is about the user's code, and not about the calls that led to it."""
    if "_allocate" in text or "NRT" in text:
        return "it makes a new array"
    lines = [line.strip() for line in text.splitlines()]
    calls = [line[4:] for line in lines if line.startswith(">>> ")]
    reason = next((line for line in lines if line and not line.startswith("Failed in")), "")
    if reason.startswith("No implementation") and calls:
        reason = f"{calls[0].partition('(')[0]} is not supported for these arguments"
    return textwrap.shorten(re.sub(r" from '.*?'", "", reason), 160, placeholder=" …")
