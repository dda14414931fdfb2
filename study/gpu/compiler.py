"""Compiles a kernel for a compute capability. No GPU is needed."""

import gc
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numba
import numpy as np

from study.gpu.jit import Kernel

_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Binary:
    """A compiled kernel."""

    entry: str
    cooperative: bool  # it calls a grid sync
    seconds: float  # what compiling it took
    cubin: bytes
    ptx: str


def type_of(value: Any) -> Any:
    """Numba's type for a kernel argument. Host arrays stand for device arrays."""
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types([type_of(item) for item in value], type(value))
    if hasattr(value, "strides") and not isinstance(value, np.generic):
        layout = "C" if value.flags.c_contiguous else "A"
        return numba.types.Array(numba.from_dtype(value.dtype), value.ndim, layout)
    return numba.typeof(value)


@contextmanager
def _no_collections() -> Iterator[None]:
    """Python's collector would take a fifth of a compilation, and free little."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def build_for(
    kernel: Kernel, args: Sequence[Any], capabilities: Sequence[tuple[int, int]]
) -> list[Binary]:
    """Compile a kernel, for arguments of the same types as these, once for each capability."""
    from numba.cuda import codegen, dispatcher

    device, binaries = SimpleNamespace(compute_capability=capabilities[0]), []
    with (
        _one_at_a_time,
        _no_collections(),
        # Numba asks the current device for its target; these two answer instead.
        mock.patch.object(dispatcher, "get_current_device", lambda: device),
        mock.patch.object(
            codegen.CUDACodeLibrary, "_ensure_cc", lambda _, cc: cc or device.compute_capability
        ),
    ):
        started, signature = time.perf_counter(), tuple(type_of(arg) for arg in args)
        built = dispatcher._Kernel(kernel.py_func, signature, **kernel.targetoptions)
        for each in capabilities:
            cubin, ptx = bytes(built.library.get_cubin(each).code), built.library.get_asm_str(each)
            seconds = time.perf_counter() - started
            binaries.append(Binary(built.entry_name, built.cooperative, seconds, cubin, ptx))
    return binaries


def build(kernel: Kernel, args: Sequence[Any], capability: tuple[int, int] = (9, 0)) -> Binary:
    """Compile a kernel for arguments of the same types as these."""
    return build_for(kernel, args, [capability])[0]
