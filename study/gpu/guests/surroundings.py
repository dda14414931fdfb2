"""Passes the numbers and arrays around a function as arguments, so that they can change for free.

Numba would compile them in as constants. Here a copy of the function sees a ``Passed`` in the
place of each, and takes a pair for its first argument: the real one, and a tuple of the values.
A rewrite of Numba's intermediate form then reads them from there.
"""

import dis
import inspect
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import ir as cpu_ir
from numba.core.rewrites import rewrite_registry
from numba.extending import models, register_model


class Passed:
    """Stands for one value of the tuple. It has no truth, or branches on it would be pruned."""

    def __init__(self, index: int):
        self.index = index

    def __bool__(self, other: Any = None) -> bool:
        raise TypeError("not known until the function runs")

    __eq__ = __ne__ = __bool__  # type: ignore[assignment]
    __hash__ = object.__hash__


@lru_cache(256)
def _globals_of(code: CodeType) -> tuple[str, ...]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    names += [name for each in code.co_consts if inspect.iscode(each) for name in _globals_of(each)]
    return tuple(dict.fromkeys(names))


def around(function: Any) -> dict[str, Any]:
    """The global and the enclosing variables that the function reads, by name."""
    code, scope = function.__code__, function.__globals__
    found = {name: scope[name] for name in _globals_of(code) if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        found[name] = cell.cell_contents
    return found


def is_data(value: Any) -> bool:
    """Whether it is a number, an array of numbers, or a tuple of such."""
    if type(value) is tuple:
        return bool(value) and all(map(is_data, value))
    if type(value) is np.ndarray or isinstance(value, np.number):
        return value.dtype.kind in "biufc"
    return type(value) in (float, complex) or (type(value) is int and abs(value) < 2**63)


def _read_from_pair(function: Any, ir: ModuleType) -> None:
    """Bind the first argument to the pair's first half, and each ``Passed`` to its value."""
    entry = function.blocks[min(function.blocks)]
    first, place = entry.body[0], entry.loc
    pair, values = (entry.scope.redefine(name, place) for name in ("$pair", "$passed"))
    entry.body[:1] = [
        ir.Assign(first.value, pair, place),
        ir.Assign(ir.Expr.pair_first(pair, place), first.target, place),
        ir.Assign(ir.Expr.pair_second(pair, place), values, place),
    ]
    for block in function.blocks.values():
        for statement in block.find_insts(ir.Assign):
            if isinstance(statement.value, (ir.Global, ir.FreeVar)) and isinstance(
                passed := statement.value.value, Passed
            ):
                statement.value = ir.Expr.static_getitem(values, passed.index, None, statement.loc)
    function._definitions.clear()
    for block in function.blocks.values():
        for statement in block.find_insts(ir.Assign):
            function._definitions[statement.target.name].append(statement.value)


class WholeRewrite:
    """A rewrite for Numba's registries that does its work at once, not block by block."""

    def match(self, *block: Any) -> bool:
        return False


def install(registry: Any, ir: ModuleType) -> None:
    """Teach a compiler to read the pair, before other rewrites take a ``Passed`` for a constant."""

    class Unpair(WholeRewrite):
        def __init__(self, state: Any):
            if state.args and isinstance(state.args[0], Paired):
                _read_from_pair(state.func_ir, ir)

    registry.rewrites["before-inference"].insert(0, Unpair)


class Paired(types.Pair):
    """The type of the first argument. No other function has one, so no other is rewritten."""


register_model(Paired)(models.PairModel)
install(rewrite_registry, cpu_ir)
