"""The same job in CUDA C and in JAX, each in its fastest plain form."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from study import gpu
from study.stencil.model import Model

FUSED = r"""
extern "C" __global__ void step(const real* __restrict__ e, real* __restrict__ next,
        real* __restrict__ r, int n, real alpha, real dt,
        real a, real b, real k, real mu1, real mu2, real eps) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    size_t i = (size_t)y * n + x;
    real here = e[i], rec = r[i];
    real around = e[x + 1 < n ? i + 1 : i - 1] + e[x ? i - 1 : i + 1]
                + e[y + 1 < n ? i + n : i - n] + e[y ? i - n : i + n];
    real u = here + alpha * (around - 4 * here);
    u -= dt * (k * u * (u - a) * (u - 1) + u * rec);
    next[i] = u;
    r[i] = rec + dt * (eps + mu1 * rec / (u + mu2)) * (-rec - k * u * (u - b - 1));
}
"""


def cuda_c(n: int, dtype: Any, dx: float, dt: float, m: Model) -> Callable[[Any, Any, Any], None]:
    """``step(e, e_next, r)``: one fused launch, to be replayed from a graph."""
    import cupy

    real = cupy.dtype(dtype).type
    name = "double" if real is cupy.float64 else "float"
    kernel = cupy.RawKernel(f"typedef {name} real;{FUSED}", "step")
    numbers = [real(x) for x in (m.d * dt / dx**2, dt, m.a, m.b, m.k, m.mu1, m.mu2, m.eps)]
    block = (32, 16) if 3 * n * n * real().itemsize < gpu.current_device().l2 / 2 else (64, 4)
    grid = tuple(gpu.blocks_for(n, side) for side in block)
    return lambda *fields: kernel(grid, block, (*fields, cupy.int32(n), *numbers))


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
