"""The same jobs in CUDA C and in cuFFT, through CuPy."""

from collections.abc import Callable
from functools import cache
from typing import Any

from study.gpu.arrays import Array
from study.shoc import opencl

# With these, NVRTC compiles the plain C of chains.cl and md5.cl as CUDA C.
AS_CUDA_C = """
#define __kernel extern "C" __global__
#define __global
#define __constant __device__ const
#define get_global_id(axis) ((size_t)blockIdx.x * blockDim.x + threadIdx.x)
#define get_global_size(axis) ((size_t)gridDim.x * blockDim.x)
#define rotate(x, bits) __funnelshift_l(x, x, bits)
#define fma fmaf
#define uint unsigned
#define long long long
"""


@cache
def cuda_c(name: str, **macros: Any) -> Any:
    """The kernel of one of the OpenCL programs."""
    import cupy

    return cupy.RawKernel(AS_CUDA_C + opencl.source(name, **macros), name)


def cufft_in_place(data: Array) -> Callable[[], None]:
    """The forward transform of each complex64 row, with its plan made beforehand."""
    from cupy.cuda import cufft

    plan = cufft.Plan1d(data.shape[1], cufft.CUFFT_C2C, data.shape[0])
    return lambda: plan.fft(data, data, cufft.CUFFT_FORWARD)
