"""Compiles a user's plain Python function, so that a CPU loop or a kernel can call it safely."""

import builtins
import hashlib
import inspect
import linecache
import math
import re
import textwrap
import traceback
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils

from study.gpu import cache, compiler
from study.gpu.device import current_device
from study.gpu.guests import vectorised
from study.gpu.guests.surroundings import Paired, Passed, around
from study.gpu.jit import SIMULATED, inlined, kernel
from study.gpu.lowering import compiled_as

LIBRARIES = ("numpy", "scipy", "numba", "study")  # Numba has its own forms of theirs, or none
PLACE = re.compile(r'(?:File "|During: .* at )([^"\n]+?)(?:", line | \()(\d+)')  # in Numba's errors
UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # Python never calls it


class CompileError(TypeError):
    """A user's function is outside the Python that Numba compiles."""


def plain(function: Any) -> Any:
    """The Python function inside one that Numba has already decorated."""
    return function if inspect.ismodule(function) else getattr(function, "py_func", function)


def positional(function: Any, *args: Any) -> tuple[Any, tuple[Any, ...]]:
    """The call ``function(*args)`` as one with no defaults, keywords or star, which Numba lacks."""
    code, stars = function.__code__, inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    unusual = code.co_flags & stars or code.co_kwonlyargcount or function.__defaults__
    if code.co_argcount == len(args) and not unusual:
        return function, args
    bound = inspect.signature(function, follow_wrapped=False).bind(*args)
    bound.apply_defaults()
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
    flags = code.co_flags & ~inspect.CO_VARARGS
    code = code.replace(co_argcount=count, co_kwonlyargcount=0, co_flags=flags)
    flat = FunctionType(code, function.__globals__, function.__name__, None, function.__closure__)
    return flat, tuple(bound.arguments[name] for name in code.co_varnames[:count])


def _is_helper(value: Any) -> bool:
    return inspect.isfunction(value) and (value.__module__ or "").split(".")[0] not in LIBRARIES


@lru_cache(256)
def _names(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if inspect.iscode(each) for name in _names(each)]
    return [*code.co_names, *inner]


def _reached(function: Any, seen: list[Any], passed: Collection[str] = ()) -> Iterator[Any]:
    """The function's code, and every value from outside that it or its helpers may read."""
    seen.append(function)
    yield function.__code__
    names = _names(function.__code__)
    values = [value for name, value in around(function).items() if name not in passed]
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


def fingerprint(function: Any, passed: Collection[str] = ()) -> Any:
    """Equal for functions that compile to the same code.

    Numba takes the variables around a function as constants, so their present values count,
    unless they are ``passed`` as arguments.
    """
    return *passed, *map(_frozen, _reached(function, [], passed))


def _rebuilt(function: Any, backend: str, made: dict[Any, Any], passed: Sequence[str] = ()) -> Any:
    """A compilable copy of the function, which calls compilable copies of its helpers."""
    names = _names(function.__code__)
    swaps: list[Any] = vectorised.SWAPS
    if backend == "cuda":
        from study.gpu.guests.everyday import SWAPS as swaps  # which needs numba-cuda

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
    for_cpu = numba.njit(error_model="numpy", boundscheck=True, **UNWRAPPED)
    made[function] = inlined(copy) if backend == "cuda" else for_cpu(copy)
    known = vars(builtins) | scope
    marks = {name: Passed(k) for k, name in enumerate(passed)}
    scope |= {name: adapt(known[name]) for name in names if name in known} | marks
    for name, cell, original in zip(function.__code__.co_freevars, cells, originals, strict=True):
        cell.cell_contents = marks[name] if name in marks else adapt(original.cell_contents)
    return made[function]


def guarded(function: Any, backend: str, passed: Sequence[str] = (), teamed: bool = False) -> Any:
    """``call(x, args)``: compiled ``function(x, *args)`` in x's precision, or -inf if it raises.

    An exception must not escape: it would end a thread that others wait for at a barrier.
    The values of the variables named in ``passed`` are a tuple, at the end of ``args``.
    On the GPU, 1-D arrays arrive as the read-only vectors of vectors.py. If ``teamed``, all the
    threads of a team must make the same call.
    """
    on_device = backend == "cuda"
    compiled = function if SIMULATED and on_device else _rebuilt(function, backend, {}, passed)

    def as_taken(x: Any, args: Any) -> list[Any]:
        if not on_device:
            return [x, *args]
        from study.gpu.guests.vectors import POINT, stored

        return [stored(x, teamed, POINT), *(stored(each, teamed) for each in args)]

    def typed(x: Any, args: Any) -> Any:
        first, *others = as_taken(x, args)
        signature = (Paired(first, others.pop()) if passed else first, *others)
        try:
            if on_device:
                callee = compiled.compile_device(signature)
            else:
                compiled.compile(signature)
                callee = compiled.overloads[signature]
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
            from study.gpu.guests.vectors import as_stored

            pairs = zip(as_taken(*kinds), given, strict=True)
            given = [as_stored(context, builder, *pair) for pair in pairs]
            caller = callee.fndesc.call_conv
        if passed:
            pair = context.make_helper(builder, callee.signature.args[0])
            pair.first, pair.second = given[0], given.pop()
            given[0] = pair._getvalue()
        status, value = caller.call_internal_no_propagate(
            builder, callee.fndesc, callee.signature, given
        )
        value = context.cast(builder, value, callee.signature.return_type, kinds[0].dtype)
        return builder.select(status.is_error, value.type(-math.inf), value)

    @compiled_as(lambda x, args: typed(x, args) and x.dtype, emit)
    def call(x: Any, args: Any) -> Any:
        return x.dtype.type(function(x, *args))

    call.typed, call.function = typed, function  # type: ignore[attr-defined]
    return call


def audition(call: Any, backend: str, x: np.ndarray, args: tuple[Any, ...]) -> bool:
    """Compile a guarded function alone, for arguments like these, or raise CompileError.

    Returns whether a team of threads would share any of its work.
    """
    if backend == "cpu":
        call.typed(numba.typeof(x), numba.typeof(args))
        return False
    if SIMULATED:
        return True

    @kernel()
    def alone(x: Any, args: Any) -> None:
        x[0] = call(x, args)

    try:
        binary = compiler.build(alone, (x, args), current_device().capability)
    except CompileError:
        raise
    except Exception as error:  # it was typed, but it needs something that the GPU lacks
        raise CompileError(explain(error, call.function)) from None
    cache.compile_seconds += binary.seconds
    return "shfl" in binary.ptx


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
