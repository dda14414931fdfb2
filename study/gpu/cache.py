"""Keeps the package's compiled kernels on disk, so only the first process pays for compiling.

Numba's own cache misses edits to imported files. This one is keyed on every source file of the
package. Kernels that involve code from elsewhere, such as a notebook cell, are never stored.
"""

import contextlib
import hashlib
import inspect
import json
import os
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs

from study import files
from study.gpu.compiler import Binary, build, type_of
from study.gpu.jit import Kernel

PLAIN = (int, float, complex, str, bytes, type(None), np.generic, np.dtype, numba.types.Type)
compilations = 0  # how many kernels this process has compiled or read from disk
compile_seconds = 0.0  # what this process's kernels took to compile, now or when first stored


class ForeignCode(Exception):
    """The kernel depends on something that the source hash does not cover."""


def _identity(value: Any) -> Any:
    """What tells this kernel from others made by the same sources: its name and its closure."""
    if isinstance(value, PLAIN) or inspect.isbuiltin(value):
        return repr(value)
    if isinstance(value, type) and issubclass(value, np.generic):
        return value.__name__
    if isinstance(value, tuple):
        return [_identity(item) for item in value]
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, value.tobytes()]
    if hasattr(value, "py_func"):
        return [_identity(value.py_func), repr(value.targetoptions)]
    if inspect.isfunction(value) and value.__module__.startswith("study."):
        closure = tuple(cell.cell_contents for cell in value.__closure__ or ())
        place = (value.__module__, value.__qualname__, value.__code__.co_firstlineno)
        return _identity((place, closure, value.__defaults__))
    raise ForeignCode


@cache
def _folder() -> Path:
    root = os.environ.get("STUDY_CACHE") or platformdirs.user_cache_dir("gpu-replication-study")
    versions = "-".join(metadata.version(name) for name in ("numba", "numba-cuda"))
    return Path(root, f"{versions}-{files.digest(files.PACKAGE.rglob('*.py'))}")


def binary(kernel: Kernel, args: Sequence[Any], capability: tuple[int, int]) -> Binary:
    """The compiled kernel, from disk if it is there."""
    global compilations, compile_seconds
    found = _fetch(kernel, args, capability)
    compilations, compile_seconds = compilations + 1, compile_seconds + found.seconds
    return found


def _fetch(kernel: Kernel, args: Sequence[Any], capability: tuple[int, int]) -> Binary:
    try:
        key = repr((_identity(kernel), str(type_of(tuple(args))), capability))
    except ForeignCode:
        return build(kernel, args, capability)
    path = _folder() / hashlib.sha256(key.encode()).hexdigest()
    with contextlib.suppress(OSError, ValueError):  # absent or damaged: compile again
        checksum, header, cubin = path.read_bytes().split(b"\n", 2)
        if checksum == _checksum(header, cubin):
            return Binary(**json.loads(header), cubin=cubin, ptx="")
    fresh = build(kernel, args, capability)
    facts = {"entry": fresh.entry, "cooperative": fresh.cooperative, "seconds": fresh.seconds}
    header = json.dumps(facts).encode()
    with contextlib.suppress(OSError):  # a read-only or full disk only costs time
        files.write(path, b"\n".join([_checksum(header, fresh.cubin), header, fresh.cubin]))
    return fresh


def _checksum(header: bytes, cubin: bytes) -> bytes:
    return hashlib.sha256(header + cubin).hexdigest().encode()
