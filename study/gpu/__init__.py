"""Everything that knows how Numba CUDA and CuPy work inside.

Kernels are ordinary ``cuda.jit`` functions, device arrays are CuPy's, and all work is queued on
CuPy's current stream. Under Numba's simulator the same calls run on NumPy arrays.

- The card, compiling and launching: ``device``, ``arrays``, ``jit``, ``compiler``, ``cache``,
  ``launching``, ``prepared``, ``replays``, ``routes``, ``streams``, ``events``, ``probes`` and
  ``cufft``.
- Arithmetic, written through ``lowering``: ``maths``, ``roots``, ``trig``, ``exponential``,
  ``integers``, ``products``, ``division``, ``tensor``, and ``fft`` with ``fft_lowering``.
- Memory and warps in a kernel: ``memory``, ``posts``, ``textures``, ``warp`` and ``voting``.
- The folders ``bus``, ``cpu`` and ``guests`` each say what they hold.
"""

from study.gpu.arrays import (
    is_device_array,
    like,
    namespace,
    require_memory,
    to_device,
    to_host,
    xp,
)
from study.gpu.device import Device, available, choose_backend, current_device, limited, synchronize
from study.gpu.jit import SIMULATED, inlined, kernel, unrolled
from study.gpu.launching import blocks_for, capture, launch, resident_blocks

__all__ = [
    "SIMULATED",
    "Device",
    "available",
    "blocks_for",
    "capture",
    "choose_backend",
    "current_device",
    "inlined",
    "is_device_array",
    "kernel",
    "launch",
    "like",
    "limited",
    "namespace",
    "require_memory",
    "resident_blocks",
    "synchronize",
    "to_device",
    "to_host",
    "unrolled",
    "xp",
]
