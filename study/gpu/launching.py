"""Launching Numba kernels on CuPy's current stream, one at a time or replayed from a graph.

``kernel[grid, block](...)`` inspects its arguments afresh on every call, which takes longer than
a small kernel runs. ``launch`` hands the compiled code straight to the driver.
"""

import ctypes
import math
import struct
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from study.gpu import cache
from study.gpu.arrays import xp
from study.gpu.device import LIMITS, current_device
from study.gpu.jit import SIMULATED, Kernel

Shape = int | tuple[int, ...]
# How `struct` packs each scalar type.
CODES: dict[type, str] = {int: "q", float: "d", bool: "?"}
CODES |= {np.dtype(code).type: code for code in "?bBhHiIlLqQfd"}
BUFFER_POINTER, BUFFER_SIZE = 1, 2  # the driver's CU_LAUNCH_PARAM_…


def blocks_for(items: int, per_block: int) -> int:
    """How many blocks cover the items."""
    return -(-items // per_block)


def flatten(args: Sequence[Any], fields: list[Any], kinds: list[Any]) -> None:
    """Lay arguments out as Numba's kernels expect them, and note their types on the way."""
    for arg in args:
        kind = type(arg)
        if kind in CODES:
            fields.append(arg)
            kinds.append(kind)
        elif isinstance(arg, tuple):
            kinds.append((kind, len(arg)))
            flatten(arg, fields, kinds)
        elif hasattr(kind, "__cuda_array_interface__"):
            fields += (0, 0, arg.size, arg.itemsize, arg.data.ptr, *arg.shape, *arg.strides)
            kinds.append((arg.dtype, arg.ndim, arg.flags.c_contiguous))
        elif isinstance(arg, complex | np.complex64):
            fields += (arg.real, arg.imag)
            kinds.append(kind)
        else:
            raise TypeError(f"a kernel takes CuPy arrays, numbers and tuples, not {kind.__name__}")


class Parameters:
    """A buffer for a kernel's flattened arguments, and two ways for the driver to read it.

    ``table`` points at each argument. ``whole`` describes the buffer, which is quicker to copy.
    """

    def __init__(self, fields: Sequence[Any]):
        codes = "".join(CODES[type(field)] for field in fields)
        self.layout, self.lock = struct.Struct(codes), threading.Lock()
        self.buffer = ctypes.create_string_buffer(self.layout.size)
        offsets = [struct.calcsize(f"{codes[:i]}0{code}") for i, code in enumerate(codes)]
        start = ctypes.addressof(self.buffer)
        self.pointers = (ctypes.c_void_p * len(codes))(*(start + offset for offset in offsets))
        self.size = ctypes.c_size_t(self.layout.size)
        options = BUFFER_POINTER, start, BUFFER_SIZE, ctypes.addressof(self.size), 0
        self.options = (ctypes.c_void_p * len(options))(*options)
        self.table, self.whole = ctypes.addressof(self.pointers), ctypes.addressof(self.options)


class Loaded:
    """A kernel, compiled for one set of argument types and loaded on one GPU."""

    def __init__(self, kernel: Kernel, args: Sequence[Any], fields: Sequence[Any]):
        started = time.perf_counter()
        binary = cache.binary(kernel, args, current_device().capability)
        self.compile_seconds, self.fetch_seconds = binary.seconds, time.perf_counter() - started
        self.uses = 0
        self.driver, self.module = xp().cuda.driver, xp().cuda.Module()
        self.module.load(binary.cubin)
        self.handle = self.module.get_function(binary.entry).ptr
        self.cooperative, self.parameters, self.shared = binary.cooperative, Parameters(fields), 0

    def allow(self, shared: int) -> None:
        """Beyond 48 KB of shared memory a kernel has to opt in."""
        driver = self.driver
        with _loading:  # or one thread could lower what another has allowed
            if shared > self.shared:
                limit = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                driver.funcSetAttribute(self.handle, limit, shared)
                self.shared = shared

    def resident_blocks(self, block: Shape, shared: int) -> int:
        occupancy = self.driver.occupancyMaxActiveBlocksPerMultiprocessor
        each = occupancy(self.handle, math.prod(_axes(block)), shared)
        return each * current_device().multiprocessors

    def starter(
        self, grid: Shape, block: Shape, shared: int, together: bool, parameters: Parameters
    ) -> tuple[Callable[..., None], tuple[int, ...]]:
        """``start`` and ``rest``: ``start(stream, *rest)`` queues the kernel in this shape."""
        driver, together = self.driver, together or self.cooperative
        if LIMITS:
            static = driver.funcGetAttribute(
                driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self.handle
            )
            _require_room(grid, static + shared, together, self.resident_blocks(block, shared))
        shape = (self.handle, *_axes(grid), *_axes(block), shared)
        if together:
            return partial(driver.launchCooperativeKernel, *shape), (parameters.table,)
        return partial(driver.launchKernel, *shape), (0, parameters.whole)


_loaded: dict[tuple[Any, ...], Loaded] = {}
_loading = threading.Lock()


def load(kernel: Kernel, args: Sequence[Any], shared: int) -> tuple[Loaded, list[Any]]:
    """The kernel as compiled for these arguments, and the arguments flattened."""
    fields: list[Any] = []
    kinds: list[Any] = [kernel, xp().cuda.runtime.getDevice()]
    flatten(args, fields, kinds)
    key = tuple(kinds)
    if key not in _loaded:
        with _loading:  # or threads that start together would each compile the kernel
            if key not in _loaded:
                _loaded[key] = Loaded(kernel, args, fields)
    loaded = _loaded[key]
    loaded.uses += 1
    if shared > loaded.shared:
        loaded.allow(shared)
    return loaded, fields


def ledger() -> dict[Loaded, int]:
    """How often each kernel has been looked up."""
    return {each: each.uses for each in _loaded.values()}


def seconds_spared(since: dict[Loaded, int]) -> float:
    """The compiling that caches, in memory and on disk, have spared since a ``ledger``."""
    used = [each for each, uses in ledger().items() if uses > since.get(each, 0)]
    spent = sum(each.fetch_seconds for each in used if each not in since)
    return sum(each.compile_seconds for each in used) - spent


def _axes(shape: Shape) -> tuple[int, ...]:
    return (*shape, 1, 1)[:3] if isinstance(shape, tuple) else (shape, 1, 1)


def _require_room(grid: Shape, shared: int, together: bool, resident: float) -> None:
    """Refuse what a real card with the injected limits would."""
    device = current_device()
    if shared > device.shared_per_block:
        raise RuntimeError(f"a block needs {shared:,} bytes of shared memory, more than there is")
    if together and not (device.cooperative and math.prod(_axes(grid)) <= resident):
        raise RuntimeError(f"this GPU cannot run {grid} blocks all at once")


def launch(
    kernel: Kernel, grid: Shape, block: Shape, *args: Any, shared: int = 0, together: bool = False
) -> None:
    """Queue a kernel, compiling it on first use.

    ``shared`` is the dynamic shared memory in bytes. ``together`` makes the launch cooperative:
    all blocks run at once or it fails, so blocks may wait for each other. A kernel that calls a
    grid sync is always launched so.
    """
    if SIMULATED:
        if LIMITS:
            _require_room(grid, shared, together, math.inf)
        kernel[grid, block, 0, shared](*args)
        return
    loaded, fields = load(kernel, args, shared)
    start, rest = loaded.starter(grid, block, shared, together, parameters := loaded.parameters)
    with parameters.lock:
        parameters.layout.pack_into(parameters.buffer, 0, *fields)
        start(xp().cuda.get_current_stream().ptr, *rest)


def resident_blocks(kernel: Kernel, block: Shape, *args: Any, shared: int = 0) -> int:
    """How many blocks of this launch the whole GPU runs at once."""
    if SIMULATED:
        return current_device().multiprocessors
    return load(kernel, args, shared)[0].resident_blocks(block, shared)


def graph_of(work: Callable[[], object]) -> Any:
    """The launches that ``work`` makes, recorded and not run. It holds none of their arrays.

    ``work`` must not allocate, synchronise or read results.
    """
    cuda = xp().cuda
    with cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture(cuda.runtime.streamCaptureModeRelaxed)
        try:
            work()
        finally:
            graph = stream.end_capture()
    return graph


def capture(work: Callable[[], object]) -> Callable[[], object]:
    """The replay of ``graph_of(work)``. It keeps ``work`` alive, and so the arrays that it uses."""
    if SIMULATED:
        return work
    graph = graph_of(work)

    def replay(_alive: object = work) -> None:
        graph.launch()

    return replay
