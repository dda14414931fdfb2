"""The same jobs in tuned CUDA C."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from study import gpu
from study.gpu.streams import transfer
from study.nbody.peers import LEAST_SOFTENING, Schedule

CUDA_C = r"""
struct __align__(16) Body { real x, y, z, m; };

__device__ Body load(const real* __restrict__ x, const real* __restrict__ m, int i) {
    if (PACKED) return ((const Body*)x)[i];
    return {x[3 * i], x[3 * i + 1], x[3 * i + 2], WEIGHTED ? m[i] : 1};
}

extern "C" __global__ void __launch_bounds__(THREADS)
pull(const real* __restrict__ x, const real* __restrict__ m, real* __restrict__ out, int n,
     real eps2) {
    __shared__ Body tile[THREADS];
    int first = blockIdx.x * 2 * THREADS + threadIdx.x;
    Body me[2];
    real ax[2] = {}, ay[2] = {}, az[2] = {};
    for (int k = 0; k < 2; k++) me[k] = load(x, m, min(first + k * THREADS, n - 1));
    for (int start = blockIdx.y * THREADS; start < n; start += gridDim.y * THREADS) {
        int j = start + threadIdx.x;
        __syncthreads();
        tile[threadIdx.x] = j < n ? load(x, m, j) : Body{(real)1e18, 0, 0, 0};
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

// The same tiles, but only those of later bodies.
extern "C" __global__ void __launch_bounds__(THREADS)
energy(const real* x, const real* v, const real* m, double* total, int n, real eps2) {
    __shared__ Body tile[THREADS];
    int base = blockIdx.x * 2 * THREADS, first = base + threadIdx.x;
    Body me[2];
    double sum = 0;
    for (int k = 0; k < 2; k++) {
        int i = min(first + k * THREADS, n - 1);
        me[k] = load(x, m, i);
        if (first + k * THREADS >= n) me[k].m = 0;
        for (int c = 3 * i; blockIdx.y == 0 && c < 3 * i + 3; c++) sum += me[k].m * v[c] * v[c] / 2;
    }
    for (int start = base + blockIdx.y * THREADS; start < n; start += gridDim.y * THREADS) {
        int j = start + threadIdx.x;
        __syncthreads();
        tile[threadIdx.x] = j < n ? load(x, m, j) : Body{(real)1e18, 0, 0, 0};
        __syncthreads();
        real depth[2] = {};
        auto sweep = [&](bool all) {
            #pragma unroll UNROLL
            for (int s = 0; s < THREADS; s++) {
                Body other = tile[s];
                #pragma unroll
                for (int k = 0; k < 2; k++) {
                    real dx = other.x - me[k].x, dy = other.y - me[k].y, dz = other.z - me[k].z;
                    real inverse = rsqrt(fma(dz, dz, fma(dy, dy, fma(dx, dx, eps2))));
                    if (all || start + s > first + k * THREADS)
                        depth[k] += WEIGHTED ? inverse * other.m : inverse;
                }
            }
        };
        if (start >= base + 2 * THREADS) sweep(true); else sweep(false);
        sum -= me[0].m * depth[0] + me[1].m * depth[1];
    }
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0 && sum != 0) atomicAdd(total, sum);
}

// Ends a step, keeps its state, begins the next, and clears the accelerations.
extern "C" __global__ void
turn(real* x, real* v, real* a, real* kept_x, real* kept_v, int size, real closing, real dt) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= size) return;
    real velocity = v[i] + closing * a[i];
    kept_x[i] = x[i], kept_v[i] = velocity;
    v[i] = velocity += dt / 2 * a[i];
    x[i] += dt * velocity, a[i] = 0;
}
"""
THREADS, SPLIT, UNROLL = 256, 16, 32


@cache
def _module(real: Any, weighted: bool, packed: bool) -> Any:
    header = (
        f"typedef {'double' if real is np.float64 else 'float'} real;\n"
        f"const int THREADS = {THREADS}, UNROLL = {UNROLL};\n"
        f"const bool WEIGHTED = {int(weighted)}, PACKED = {int(packed)};"
    )
    return gpu.xp().RawModule(code=header + CUDA_C, options=("--use_fast_math",))


class CudaC:
    """Two bodies a thread, a shared tile, sources split 16 ways and fast maths. It checks nothing.

    It takes contiguous device arrays, and None for equal masses.
    """

    def __init__(self, n: int, real: Any, weighted: bool, softening: float, packed: bool = False):
        functions = map(_module(real, weighted, packed).get_function, ("pull", "energy", "turn"))
        self._pull, self._energy, self._turn = functions
        self.n, self.real, self.empty = n, real, gpu.xp().empty
        self.shape = (gpu.blocks_for(n, 2 * THREADS), SPLIT), (THREADS,)
        self.args = np.int32(n), real(max(softening, LEAST_SOFTENING) ** 2)

    def accelerations(self, x: Any, masses: Any, out: Any = None) -> Any:
        out = self.empty((self.n, 3), self.real) if out is None else out
        out.data.memset_async(0, out.nbytes)
        self._pull(*self.shape, (x, masses, out, *self.args))
        return out

    def energy(self, x: Any, v: Any, masses: Any) -> float:
        total = self.empty((), np.float64)
        total.data.memset_async(0, 8)
        self._energy(*self.shape, (x, v, masses, total, *self.args))
        return float(total)

    def leapfrog(self, run: Schedule) -> Callable[[Any, Any, Any], Any]:
        """The whole run as one graph. It takes arrays on either side, and answers on that side."""
        cupy, n, real = gpu.xp(), self.n, self.real
        x, v, a, *spare = cupy.zeros((5, n, 3), real)
        masses, frames = cupy.empty(n, real), cupy.empty((2, len(run.frames), n, 3), real)
        energies, shape = (
            cupy.empty(len(run.frames)),
            ((gpu.blocks_for(3 * n, THREADS),), (THREADS,)),
        )

        def work() -> None:
            energies.data.memset_async(0, energies.nbytes)
            for step in range(run.steps + 1):
                self._pull(*self.shape, (x, masses, a, *self.args))
                k = run.frames.index(step) if step in run.frames else None
                kept = spare if k is None else frames[:, k]
                times = real(run.dt / 2 if step else 0), real(run.dt)
                self._turn(*shape, (x, v, a, kept[0], kept[1], np.int32(3 * n), *times))
                if run.audited and k is not None:
                    self._energy(*self.shape, (kept[0], kept[1], masses, energies[k:], *self.args))

        replay = gpu.capture(work)

        def simulate(*given: Any) -> Any:
            for target, source in zip((x, v, masses), given, strict=True):
                if source is not None:
                    transfer(target, source)
            replay()
            found = frames.copy() if gpu.is_device_array(given[0]) else frames.get()
            return (found[0], found[1]) + ((energies.get(),) if run.audited else ())

        return simulate


def cuda_c(positions: Any, masses: Any, softening: float) -> Callable[[], Any]:
    """The bare kernel: its bodies are already packed, and its output is already allocated."""
    cupy, n, real = gpu.xp(), len(positions), positions.dtype.type
    bodies, out = cupy.ones((n, 4), real), cupy.empty((n, 3), real)
    bodies[:, :3] = cupy.asarray(positions)
    if masses is not None:
        bodies[:, 3] = cupy.asarray(masses)
    peer = CudaC(n, real, masses is not None, softening, packed=True)
    return partial(peer.accelerations, bodies, None, out)
