"""Asks NVIDIA's driver what it has, with the standard library alone.

Run as a script, it prints the CUDA extra that suits this machine, before anything is installed.
"""

import ctypes
import sys

NO_DEVICE, STUB_LIBRARY = 100, 34  # the statuses of cuInit that mean "no GPU here"


def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None where there is no driver."""
    library, version = _library(), ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


def count_cards() -> int:
    """How many GPUs this process can see. Raises if the driver is installed but broken."""
    library, count = _library(), ctypes.c_int()
    if library is None:
        return 0
    status = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, NO_DEVICE, STUB_LIBRARY):
        raise RuntimeError(
            f"NVIDIA's driver is installed but failed with CUDA error {status}; "
            "check `nvidia-smi`, or pass backend='cpu'"
        )
    return count.value


def extra() -> str:
    """The name of the package extra for this driver, or "" where there is none."""
    version = cuda_version()
    return "" if version is None else "cu13" if version >= (13, 0) else "cu12"


if __name__ == "__main__":
    print(extra())
