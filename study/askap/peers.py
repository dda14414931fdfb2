"""The same jobs in CUDA C, with one launch and a block for each sample, and in NumPy."""

from functools import cache
from typing import Any

import numpy as np

from study.askap.model import Samples
from study.gpu.arrays import Array

SOURCE = r"""
#define SAMPLES const int* __restrict__ rows, const int* __restrict__ cols, \
    const int* __restrict__ stamps, const float2* __restrict__ table, int width

__device__ float2 times(float2 a, float2 b) {
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

template <bool paired>
__device__ void scatter(const float2* values, float2* image, SAMPLES) {
    int i = blockIdx.x;
    float2 value = values[i];
    const float2* stamp = table + (size_t)stamps[i] * SIZE * SIZE;
    float2* corner = image + (size_t)rows[i] * width + cols[i];
    #pragma unroll 4
    for (unsigned k = threadIdx.x; k < SIZE * SIZE; k += THREADS) {
        float2 term = times(value, stamp[k]), *pixel = corner + k / SIZE * width + k % SIZE;
#if __CUDA_ARCH__ >= 900
        if (paired) { atomicAdd(pixel, term); continue; }
#endif
        atomicAdd(&pixel->x, term.x);
        atomicAdd(&pixel->y, term.y);
    }
}

extern "C" __global__ void atomics(const float2* values, float2* image, SAMPLES) {
    scatter<false>(values, image, rows, cols, stamps, table, width);
}

extern "C" __global__ void paired_atomics(const float2* values, float2* image, SAMPLES) {
    scatter<true>(values, image, rows, cols, stamps, table, width);
}

extern "C" __global__ void shuffles(float2* values, const float2* __restrict__ image, SAMPLES) {
    __shared__ float2 totals[THREADS / 32];
    int i = blockIdx.x;
    const float2* stamp = table + (size_t)stamps[i] * SIZE * SIZE;
    const float2* corner = image + (size_t)rows[i] * width + cols[i];
    float2 total = {0, 0};
    #pragma unroll 4
    for (unsigned k = threadIdx.x; k < SIZE * SIZE; k += THREADS) {
        float2 term = times(corner[k / SIZE * width + k % SIZE], stamp[k]);
        total.x += term.x, total.y += term.y;
    }
    for (int distance = 16; distance; distance /= 2) {
        total.x += __shfl_down_sync(~0u, total.x, distance);
        total.y += __shfl_down_sync(~0u, total.y, distance);
    }
    if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int w = 1; w < THREADS / 32; w++) total.x += totals[w].x, total.y += totals[w].y;
        values[i] = total;
    }
}
"""


@cache
def _kernel(name: str, size: int) -> tuple[Any, int]:
    """A kernel with the stamp's size compiled in, and the block size that suits it."""
    import cupy

    threads = 256 if size > 32 else 64
    return cupy.RawKernel(f"#define SIZE {size}\n#define THREADS {threads}{SOURCE}", name), threads


def launch(name: str, values: Array, image: Array, samples: Samples, table: Array) -> None:
    """Run ``atomics``, ``paired_atomics`` or ``shuffles`` on complex64 and int32 arrays."""
    kernel, threads = _kernel(name, table.shape[1])
    kernel((len(values),), (threads,), (values, image, *samples, table, np.int32(image.shape[1])))


def numpy_grid(values: Any, samples: Samples, table: Any, shape: tuple[int, int]) -> np.ndarray:
    """A slice at a time, in the data's own precision."""
    image, size = np.zeros(shape, table.dtype), table.shape[1]
    for value, y, x, stamp in zip(values, *(each.tolist() for each in samples), strict=True):
        image[y : y + size, x : x + size] += value * table[stamp]
    return image


def numpy_degrid(image: Any, samples: Samples, table: Any) -> np.ndarray:
    """A dot product for each sample."""
    size, places = table.shape[1], zip(*(each.tolist() for each in samples), strict=True)
    flat = table.reshape(len(table), -1)
    return np.array([image[y : y + size, x : x + size].ravel() @ flat[s] for y, x, s in places])
