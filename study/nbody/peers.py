"""The same job in CUDA C, JAX and REBOUND, each in its fastest plain form."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from study import gpu

TILED = r"""
struct __align__(16) Body { real x, y, z, m; };

extern "C" __global__ void __launch_bounds__(THREADS)
pull(const Body* __restrict__ bodies, real* __restrict__ out, int n, real eps2) {
    __shared__ Body tile[THREADS];
    int first = blockIdx.x * 2 * THREADS + threadIdx.x;
    Body me[2];
    real ax[2] = {}, ay[2] = {}, az[2] = {};
    for (int k = 0; k < 2; k++) me[k] = bodies[min(first + k * THREADS, n - 1)];
    for (int start = blockIdx.y * THREADS; start < n; start += gridDim.y * THREADS) {
        int j = start + threadIdx.x;
        __syncthreads();
        tile[threadIdx.x] = j < n ? bodies[j] : Body{(real)1e18, 0, 0, 0};
        __syncthreads();
        #pragma unroll UNROLL
        for (int s = 0; s < THREADS; s++) {
            Body other = tile[s];
            #pragma unroll
            for (int k = 0; k < 2; k++) {
                real dx = other.x - me[k].x, dy = other.y - me[k].y, dz = other.z - me[k].z;
                real inverse = rsqrt(fma(dz, dz, fma(dy, dy, fma(dx, dx, eps2))));
                real strength = inverse * inverse * (WEIGHTED ? inverse * other.m : inverse);
                ax[k] += dx * strength, ay[k] += dy * strength, az[k] += dz * strength;
            }
        }
    }
    for (int k = 0; k < 2; k++) {
        int i = first + k * THREADS;
        if (i >= n) return;
        atomicAdd(out + 3 * i, ax[k]);
        atomicAdd(out + 3 * i + 1, ay[k]);
        atomicAdd(out + 3 * i + 2, az[k]);
    }
}
"""
THREADS, SPLIT, UNROLL = 256, 16, 32
JAX_BATCH = 1 << 28  # interactions


def cuda_c(positions: Any, masses: Any, softening: float) -> Callable[[], Any]:
    """Two bodies a thread, a shared tile, sources split 16 ways and fast maths.

    It is handed its bodies already packed, checks nothing, and needs some softening.
    """
    import cupy

    n, real = len(positions), positions.dtype.type
    bodies, out = cupy.ones((n, 4), real), cupy.empty((n, 3), real)
    bodies[:, :3] = cupy.asarray(positions)
    if masses is not None:
        bodies[:, 3] = cupy.asarray(masses)
    header = (
        f"typedef {'double' if real is np.float64 else 'float'} real;\n"
        f"const int THREADS = {THREADS}, UNROLL = {UNROLL}, WEIGHTED = {int(masses is not None)};"
    )
    kernel = cupy.RawKernel(header + TILED, "pull", ("--use_fast_math",))
    grid, args = (gpu.blocks_for(n, 2 * THREADS), SPLIT), (np.int32(n), real(softening**2))

    def run() -> Any:
        out.data.memset_async(0, out.nbytes)
        kernel(grid, (THREADS,), (bodies, out, *args))
        return out

    return run


@cache
def jax_broadcast(softening: float) -> Callable[[Any], Any]:
    """Targets against all sources as one expression. The best form on a GPU.

    XLA may store the strengths rather than fuse them, so targets go in batches of bounded size.
    """
    import jax

    def pull(x: Any) -> Any:
        axes = list(x.T)

        def on(target: Any) -> Any:
            offsets = [axis - target[i] for i, axis in enumerate(axes)]
            strength = jax.lax.rsqrt(sum(d * d for d in offsets) + softening**2) ** 3
            return jax.numpy.stack([(d * strength).sum() for d in offsets])

        return jax.lax.map(on, x, batch_size=min(len(x), max(1, JAX_BATCH // len(x))))

    return jax.jit(pull)


@cache
def jax_loop(softening: float) -> Callable[[Any], Any]:
    """A loop over the sources, each step vectorised over the targets. The best form on a CPU."""
    import jax

    def pull(x: Any) -> Any:
        axes = list(x.T)

        def add(j: Any, totals: Any) -> Any:
            offsets = [axis[j] - axis for axis in axes]
            strength = jax.lax.rsqrt(sum(d * d for d in offsets) + softening**2) ** 3
            return [total + d * strength for total, d in zip(totals, offsets, strict=True)]

        totals = jax.lax.fori_loop(0, len(x), add, [0 * axis for axis in axes])
        return jax.numpy.stack(totals, axis=1)

    return jax.jit(pull)


def rebound_system(positions: Any, velocities: Any, masses: Any, softening: float) -> Any:
    """A REBOUND simulation with direct summation and its leapfrog."""
    import rebound

    system = rebound.Simulation()
    system.integrator, system.gravity, system.softening = "leapfrog", "basic", softening
    for (x, y, z), (vx, vy, vz), m in zip(
        positions.tolist(), velocities.tolist(), masses.tolist(), strict=True
    ):
        system.add(m=m, x=x, y=y, z=z, vx=vx, vy=vy, vz=vz)
    return system
