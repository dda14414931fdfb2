"""The same jobs in CUDA C, JAX and REBOUND, each in its fastest plain form."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu.streams import transfer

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
JAX_BATCH = 1 << 28  # interactions
LEAST_SOFTENING = 1e-12  # stands for none where a peer lets each body meet itself


class Schedule(NamedTuple):
    """A leapfrog run. It gives (positions, velocities, energies), a row for each frame."""

    dt: float
    steps: int
    every: int = 0  # steps between frames, from the start on; 0 keeps only the end
    audited: bool = False  # whether there are energies

    @property
    def frames(self) -> range:
        return range(0 if self.every else self.steps, self.steps + 1, self.every or 1)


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


def _jax_pulls(offsets: Any, masses: Any, softening: float) -> Any:
    import jax

    r2 = sum(d * d for d in offsets) + max(softening, LEAST_SOFTENING) ** 2
    strength = jax.lax.rsqrt(r2) ** 3
    return [d * (strength if masses is None else strength * masses) for d in offsets]


def _jax_map(function: Any, *targets: Any) -> Any:
    """XLA may store the strengths rather than fuse them, so targets go in bounded batches."""
    import jax

    n = len(targets[0])
    batch = min(n, max(1, JAX_BATCH // n))
    return jax.lax.map(lambda each: function(*each), targets, batch_size=batch)


def jax_broadcast(softening: float, x: Any, masses: Any = None) -> Any:
    """Targets against all sources as one expression. The best form on a GPU."""
    import jax

    axes = list(x.T)

    def on(target: Any) -> Any:
        offsets = [axis - target[i] for i, axis in enumerate(axes)]
        return jax.numpy.stack([each.sum() for each in _jax_pulls(offsets, masses, softening)])

    return _jax_map(on, x)


def jax_loop(softening: float, x: Any, masses: Any = None) -> Any:
    """A loop over the sources, each step vectorised over the targets. The best form on a CPU."""
    import jax

    axes = list(x.T)

    def add(j: Any, totals: Any) -> Any:
        offsets, mass = [axis[j] - axis for axis in axes], None if masses is None else masses[j]
        return [a + b for a, b in zip(totals, _jax_pulls(offsets, mass, softening), strict=True)]

    return jax.numpy.stack(jax.lax.fori_loop(0, len(x), add, [0 * axis for axis in axes]), axis=1)


def jax_energy(softening: float, x: Any, v: Any, masses: Any = None) -> Any:
    import jax

    axes, index, masses = list(x.T), jax.numpy.arange(len(x)), 1 if masses is None else masses

    def depth(i: Any, target: Any) -> Any:
        r2 = sum((axis - target[c]) ** 2 for c, axis in enumerate(axes)) + softening**2
        return jax.numpy.where(index > i, masses * jax.lax.rsqrt(r2), 0).sum()

    return (masses * ((v * v).sum(axis=1) / 2 - _jax_map(depth, index, x))).sum()


def jax_leapfrog(pull: Any, run: Schedule, x: Any, v: Any, masses: Any = None) -> Any:
    import jax

    def step(_: Any, state: Any) -> Any:
        x, v, a = state
        v = v + run.dt / 2 * a
        x = x + run.dt * v
        a = pull(x, masses)
        return x, v + run.dt / 2 * a, a

    def frame(state: Any, count: Any) -> Any:
        state = jax.lax.fori_loop(0, count, step, state)
        return state, state[:2]

    return jax.lax.scan(frame, (x, v, pull(x, masses)), np.diff(run.frames, prepend=0))[1]


class Rebound:
    """REBOUND's direct sum and leapfrog, with its particles read and written as one array."""

    def __init__(self, n: int, softening: float):
        import rebound

        self.system = system = rebound.Simulation()
        system.integrator, system.gravity, system.softening = "leapfrog", "basic", softening
        for _ in range(n):
            system.add(m=1)
        start = ctypes.cast(system._particles, ctypes.POINTER(ctypes.c_double))
        table = np.ctypeslib.as_array(start, (n, ctypes.sizeof(rebound.Particle) // 8))
        self.x, self.v, self.a, self.masses = *np.split(table[:, :9], 3, axis=1), table[:, 9]

    def accelerations(self, x: Any, masses: Any) -> Any:
        """A step of length zero: one direct sum, and nobody moves."""
        self.x[...], self.system.dt = x, 0
        if masses is not None:
            self.masses[...] = masses
        self.system.steps(1)
        return self.a.copy()

    def energy(self, x: Any, v: Any, masses: Any) -> float:
        """It takes no notice of softening."""
        self.x[...], self.v[...], self.masses[...] = x, v, 1 if masses is None else masses
        return self.system.energy()

    def leapfrog(self, x: Any, v: Any, masses: Any, run: Schedule) -> Any:
        """REBOUND drifts first. Half a step before and after turns that into kick-drift-kick."""
        half, frames = run.dt / 2, np.empty((2, len(run.frames), *x.shape))
        self.v[...] = v + half * self.accelerations(x, masses)
        self.x[...], self.system.dt, now = x + half * self.v, run.dt, 0
        for k, step in enumerate(run.frames):
            if step > now:
                self.system.steps(step - now)
            frames[0, k], frames[1, k], now = self.x - half * self.v, self.v - half * self.a, step
        return frames[0], frames[1]
