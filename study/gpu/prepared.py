"""A launch made again and again, with only its leading arrays changing."""

import ctypes
import struct
import threading
from typing import Any

from study.gpu import launching
from study.gpu.arrays import Array, xp
from study.gpu.jit import SIMULATED, Kernel

ARRAY_BYTES, DATA_OFFSET = 56, 32  # of a one-dimensional array among a kernel's flattened arguments
ADDRESS = struct.Struct("q")
_loading = threading.Lock()  # or one thread could lower the shared memory that another allowed


class Prepared:
    """Calling it with ``*arrays`` is ``launch(kernel, grid, block, *arrays, *args)``, but cheaper.

    The arguments are laid out once. So every call must be on the same GPU, with contiguous
    one-dimensional arrays of the same types and sizes as the first call's.
    """

    def __init__(self, kernel: Kernel, grid: int, block: int, *args: Any, shared: int = 0):
        self.kernel, self.grid, self.block = kernel, grid, block
        self.args, self.shared = args, shared
        self.parameters: launching.Parameters | None = None

    def _lay_out(self, arrays: tuple[Array, ...]) -> launching.Parameters:
        with _loading:
            loaded, fields = launching._load(self.kernel, (*arrays, *self.args), self.shared)
        parameters = launching.Parameters(fields)
        parameters.layout.pack_into(parameters.buffer, 0, *fields)
        self.where = (loaded.handle, self.grid, 1, 1, self.block, 1, 1, self.shared)
        self.parameters = parameters
        return parameters

    def __call__(self, *arrays: Array) -> None:
        if SIMULATED:
            where = (self.kernel, self.grid, self.block)
            launching.launch(*where, *arrays, *self.args, shared=self.shared)
            return
        cuda, parameters = xp().cuda, self.parameters or self._lay_out(arrays)
        stream, pointers = cuda.get_current_stream().ptr, ctypes.addressof(parameters.pointers)
        with parameters.lock:
            for i, array in enumerate(arrays):
                ADDRESS.pack_into(parameters.buffer, i * ARRAY_BYTES + DATA_OFFSET, array.data.ptr)
            cuda.driver.launchKernel(*self.where, stream, pointers, 0)
