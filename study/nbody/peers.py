"""The same jobs in JAX and REBOUND, each in its fastest plain form. CUDA C is in c_peers.py."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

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
