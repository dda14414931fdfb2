"""The same jobs in CUDA C, with one launch and a block for each sample, and in NumPy."""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from study.askap.model import Samples
from study.gpu.arrays import Array, xp

SOURCE = r"""
#define SAMPLES const INDEX* __restrict__ rows, const INDEX* __restrict__ cols, \
    const INDEX* __restrict__ stamps, const PAIR* __restrict__ table, int width

__device__ PAIR times(PAIR a, PAIR b) {
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

template <bool paired>
__device__ void scatter(const PAIR* values, PAIR* image, SAMPLES) {
    int i = blockIdx.x;
    PAIR value = values[i];
    const PAIR* stamp = table + (size_t)stamps[i] * SIZE * SIZE;
    PAIR* corner = image + (size_t)rows[i] * width + cols[i];
    #pragma unroll 4
    for (unsigned k = threadIdx.x; k < SIZE * SIZE; k += THREADS) {
        PAIR term = times(value, stamp[k]), *pixel = corner + k / SIZE * width + k % SIZE;
#if __CUDA_ARCH__ >= 900 && SINGLE
        if (paired) { atomicAdd(pixel, term); continue; }
#endif
        atomicAdd(&pixel->x, term.x);
        atomicAdd(&pixel->y, term.y);
    }
}

extern "C" __global__ void atomics(const PAIR* values, PAIR* image, SAMPLES) {
    scatter<false>(values, image, rows, cols, stamps, table, width);
}

extern "C" __global__ void paired_atomics(const PAIR* values, PAIR* image, SAMPLES) {
    scatter<true>(values, image, rows, cols, stamps, table, width);
}

extern "C" __global__ void shuffles(PAIR* values, const PAIR* __restrict__ image, SAMPLES) {
    __shared__ PAIR totals[THREADS / 32];
    int i = blockIdx.x;
    const PAIR* stamp = table + (size_t)stamps[i] * SIZE * SIZE;
    const PAIR* corner = image + (size_t)rows[i] * width + cols[i];
    PAIR total = {0, 0};
    #pragma unroll 4
    for (unsigned k = threadIdx.x; k < SIZE * SIZE; k += THREADS) {
        PAIR term = times(corner[k / SIZE * width + k % SIZE], stamp[k]);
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
CHUNK_POINTS = 1 << 16  # NumPy's temporary arrays then stay in the cache


@cache
def _kernel(name: str, size: int, pair_bytes: int, index_bytes: int) -> tuple[Any, int]:
    """A kernel with the stamp's size compiled in, and the block size that suits it."""
    import cupy

    threads, single = 256 if size > 32 else 64, pair_bytes == 8
    macros = {"SIZE": size, "THREADS": threads, "INDEX": "int" if index_bytes == 4 else "long long"}
    macros |= {"SINGLE": int(single), "PAIR": "float2" if single else "double2"}
    lines = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
    return cupy.RawKernel(lines + SOURCE, name), threads


def launch(name: str, values: Array, image: Array, samples: Samples, table: Array) -> None:
    """Run ``atomics``, ``paired_atomics`` or ``shuffles``. They trust the indices."""
    kernel, threads = _kernel(name, table.shape[1], table.itemsize, samples.rows.itemsize)
    kernel((len(values),), (threads,), (values, image, *samples, table, np.int32(image.shape[1])))


def cuda_c_grid(values: Array, samples: Samples, table: Array, shape: tuple[int, int]) -> Array:
    """With the two-float atomic, where the card and the precision have one."""
    image = xp().zeros(shape, table.dtype)
    launch("paired_atomics", values, image, samples, table)
    return image


def cuda_c_degrid(image: Array, samples: Samples, table: Array) -> Array:
    values = xp().empty(len(samples.rows), table.dtype)
    launch("shuffles", values, image, samples, table)
    return values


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


def _chunks(samples: Samples, table: Any) -> list[slice]:
    step = max(1, CHUNK_POINTS // table[0].size)
    return [slice(start, start + step) for start in range(0, len(samples.rows), step)]


def chunked_grid(values: Any, samples: Samples, table: Any, shape: tuple[int, int]) -> np.ndarray:
    """Many samples in each ``add.at``, which suits small stamps."""
    image, span = np.zeros(shape, table.dtype), np.arange(table.shape[1])
    corners, offsets = samples.rows * shape[1] + samples.cols, span[:, None] * shape[1] + span
    for some in _chunks(samples, table):
        terms = values[some, None, None] * table[samples.stamps[some]]
        np.add.at(image.ravel(), (corners[some, None, None] + offsets).ravel(), terms.ravel())
    return image


def chunked_degrid(image: Any, samples: Samples, table: Any) -> np.ndarray:
    """Many samples in each ``einsum``."""
    (rows, cols, stamps), windows = samples, sliding_window_view(image, table.shape[1:])
    return np.concatenate(
        [
            np.einsum("kji,kji->k", windows[rows[some], cols[some]], table[stamps[some]])
            for some in _chunks(samples, table)
        ]
    )
