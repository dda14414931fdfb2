"""The same job in CUDA C and in JAX, each in its fastest plain form."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from study import gpu
from study.gpu.bus.mapped import mapped
from study.stencil.model import Model
from study.stencil.problem import Problem

KERNELS = r"""
extern "C" __global__ void step(const real* __restrict__ e, const real* r,
        real* __restrict__ e_next, real* r_next, int height, int width, real alpha, real dt,
        real a, real b, real k, real mu1, real mu2, real eps) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    size_t i = (size_t)y * width + x;
    real here = e[i], rec = r[i];
    real around = e[x + 1 < width ? i + 1 : i - 1] + e[x ? i - 1 : i + 1]
                + e[y + 1 < height ? i + width : i - width] + e[y ? i - width : i + width];
    real u = here + alpha * (around - 4 * here);
    u -= dt * (k * u * (u - a) * (u - 1) + u * rec);
    e_next[i] = u;
    r_next[i] = rec + dt * (eps + mu1 * rec / (u + mu2)) * (-rec - k * u * (u - b - 1));
}

extern "C" __global__ void summarise(const real* __restrict__ e, long long cells, double* parts) {
    __shared__ double peaks[1024], sums[1024];
    int t = threadIdx.x;
    double peak = e[0], sum = 0;
    #pragma unroll 4
    for (long long i = blockIdx.x * 1024 + t; i < cells; i += gridDim.x * 1024) {
        double value = e[i];
        peak = fmax(peak, value), sum += value * value;
    }
    for (int half = 512; half; half /= 2) {
        peaks[t] = peak, sums[t] = sum;
        __syncthreads();
        if (t < half) peak = fmax(peak, peaks[t + half]), sum += sums[t + half];
    }
    if (!t) parts[blockIdx.x] = peak, parts[gridDim.x + blockIdx.x] = sum;
}
"""
Call = Callable[[Any, Any], tuple[Any, ...]]  # from two fields to what `Problem.by_numpy` returns


@cache
def _kernel(name: str, dtype: str) -> Any:
    real = "double" if dtype == "float64" else "float"
    return gpu.xp().RawKernel(f"typedef {real} real;{KERNELS}", name)


def cuda_c(p: Problem) -> Callable[[Any, Any, Any, Any], None]:
    """``step(e, r, e_next, r_next)``: one fused launch. The recovery may be updated in place."""
    kernel, m, (height, width) = _kernel("step", p.dtype), p.model, p.shape
    constants = [m.d * p.dt / p.dx**2, p.dt, m.a, m.b, m.k, m.mu1, m.mu2, m.eps]
    numbers = (*np.array(p.shape, np.int32), *np.array(constants, p.dtype))
    wide, tall = (32, 16) if 3 * p.field_bytes < gpu.current_device().l2 / 2 else (64, 4)
    if width < wide:
        wide, tall = width, wide * tall // width
    elif height < tall:
        wide, tall = wide * (tall // height), height
    grid = gpu.blocks_for(width, wide), gpu.blocks_for(height, tall)
    return lambda *fields: kernel(grid, (wide, tall), (*fields, *numbers))


def cuda_c_call(p: Problem) -> Call:
    """The whole job on device arrays.

    The first step reads the caller's fields and the last writes new ones, so neither is copied.
    Everything between is one graph.
    """
    cupy, step, summarise = gpu.xp(), cuda_c(p), _kernel("summarise", p.dtype)
    excite = cupy.ElementwiseKernel("bool mask", "T e", "if (mask) e = 1", "excite")
    (*buffers, spent), mask = cupy.zeros((3, *p.shape), p.dtype), p.mask(cupy)
    frames, stream = cupy.empty((p.frames, *p.shape), p.dtype), cupy.cuda.get_current_stream()
    blocks = min(2 * gpu.current_device().multiprocessors, gpu.blocks_for(mask.size, 8192))
    parts, cells = mapped((2, blocks), np.float64), np.int64(mask.size)

    def between() -> None:
        for done in range(1, p.steps):
            e, (leg, into) = buffers[done % 2], divmod(done, p.gap)
            if p.snapshots and not into:
                frames[leg - 1] = e
            if leg in p.shocks and not into:
                excite(mask, e)
            if done < p.steps - 1:
                step(e, spent, buffers[1 - done % 2], spent)

    excite(mask, spent)  # nothing may be compiled during a capture
    step(buffers[0], spent, buffers[1], spent)
    replay = gpu.capture(between) if p.steps > 2 else between

    def call(e: Any, r: Any) -> tuple[Any, ...]:
        if p.steps > 1:
            step(e, r, buffers[1], spent)
            replay()
            e, r = buffers[1 - p.steps % 2], spent
        e_last, r_last = cupy.empty(p.shape, p.dtype), cupy.empty(p.shape, p.dtype)
        step(e, r, e_last, r_last)
        summarise((blocks,), (1024,), (e_last, cells, parts.device))
        kept = frames.copy() if p.frames else frames
        stream.synchronize()
        peaks, sums = parts.host.tolist()
        return e_last, r_last, kept, (max(peaks), math.sqrt(sum(sums) / e.size))

    return call


@cache
def jax_loop(steps: int, dx: float, dt: float, m: Model) -> Callable[..., Any]:
    """``run(e, r)``: one jitted loop over all the steps."""
    import jax
    import jax.numpy as jnp

    def step(_: Any, fields: Any) -> Any:
        e, r = fields
        g = jnp.pad(e, 1, "reflect")
        u = e + m.d * dt / dx**2 * (g[1:-1, 2:] + g[1:-1, :-2] - 4 * e + g[2:, 1:-1] + g[:-2, 1:-1])
        e = u - dt * (m.k * u * (u - m.a) * (u - 1) + u * r)
        return e, r + dt * (m.eps + m.mu1 * r / (e + m.mu2)) * (-r - m.k * e * (e - m.b - 1))

    loop = partial(jax.lax.fori_loop, 0, steps, step, unroll=4)
    return jax.jit(lambda e, r: loop((e, r)))


def jax_call(p: Problem, device: Any) -> Call:
    """The whole job as one jitted function, which takes NumPy arrays or JAX's own."""
    import jax
    import jax.numpy as jnp

    loop = jax_loop(p.gap, p.dx, p.dt, p.model)
    shocked = np.isin(range(1, p.legs), p.shocks)

    def whole(e: Any, r: Any, mask: Any = None) -> Any:
        def leg(fields: Any, shock: Any) -> Any:
            e, r = fields
            excited = jnp.where(shock & mask, 1, e) if p.shocks else e
            return loop(excited, r), e if p.snapshots else None

        fields = loop(e, r)
        (e, r), frames = jax.lax.scan(leg, fields, shocked) if p.legs > 1 else (fields, None)
        return e, r, frames, jnp.stack([e.max(), jnp.sqrt(jnp.mean(e**2))])

    jitted = jax.jit(whole, out_shardings=jax.sharding.SingleDeviceSharding(device))
    if not p.shocks:
        return jitted
    mask = jax.device_put(gpu.to_host(p.mask(gpu.namespace(p.region))), device)
    return lambda e, r: jitted(e, r, mask)
