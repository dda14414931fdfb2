"""The public calls: each checks its request, then drives a back end."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array
from study.nbody import cpu, cuda
from study.nbody.problem import Problem, explain_fault, pose, vectors
from study.progress import pieces

Gravity = cpu.Gravity | cuda.Gravity
FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Result:
    """The bodies at the end of a run, and what was kept on the way."""

    positions: Array = field(repr=False)
    velocities: Array = field(repr=False)
    steps: int
    time: float
    snapshots: Array = field(repr=False)  # positions, of shape (frames, N, 3)
    snapshot_velocities: Array = field(repr=False)
    snapshot_times: np.ndarray = field(repr=False)
    energies: np.ndarray = field(repr=False)  # kinetic plus potential
    energy_times: np.ndarray = field(repr=False)


def accelerations(
    positions: Any,
    masses: Any = None,
    *,
    softening: float = 0.0,
    G: float = 1.0,
    dtype: Any = None,
    backend: str = "auto",
    variant: str | None = None,
) -> Array:
    """Each body's acceleration, G Σ m d / (d² + softening²)^(3/2) over all the others.

    Args:
        positions: of shape (N, 3), in any units. CuPy positions give a CuPy result.
        masses: one for each body, or one for all. By default, 1.
        softening: Plummer's length.
        dtype: of the arithmetic and the result. By default, that of the positions. With float32,
            float64 positions still keep their digits until they have been subtracted.
        variant: "pairs", "blocked" or "split" on a GPU; "pairs" on the CPU.
    """
    p = pose(positions, masses, softening, G, dtype)
    engine = _engine(backend, variant)
    if not len(p.positions):
        return gpu.namespace(p.positions).zeros((0, 3), p.real)
    result = cuda.in_given_units(p, variant) if engine is cuda else None
    if result is None:
        gravity = engine.Gravity(p, variant)
        result = gravity.accelerations(gravity.x)
        if gravity.faulty() or (result.dtype != p.real and abs(result).max() > FLOAT32_MAX):
            explain_fault(p)
        result = result.astype(p.real, copy=False)
    return gpu.like(result, p.positions)


def energy(
    positions: Any,
    velocities: Any,
    masses: Any = None,
    *,
    softening: float = 0.0,
    G: float = 1.0,
    dtype: Any = None,
    backend: str = "auto",
) -> float:
    """Kinetic plus potential energy. The arguments are those of ``accelerations``."""
    p = pose(positions, masses, softening, G, dtype)
    v, engine = _velocities(velocities, p), _engine(backend, None)
    if not len(v):
        return 0.0
    gravity = engine.Gravity(p)
    total = _energy(gravity, p, gravity.x, gpu.like(v, gravity.x))
    if gravity.faulty():
        explain_fault(p)
    return total


def simulate(
    positions: Any,
    velocities: Any,
    masses: Any = None,
    *,
    dt: float,
    steps: int,
    softening: float = 0.0,
    G: float = 1.0,
    snapshot_every: int | None = None,
    energy_every: int | None = None,
    dtype: Any = None,
    progress: bool = True,
    backend: str = "auto",
    variant: str | None = None,
) -> Result:
    """Advance the bodies by the kick-drift-kick leapfrog. See ``accelerations`` for the rest.

    Args:
        dt: the time step. A negative one runs backwards.
        snapshot_every, energy_every: keep these at step 0, every so many steps, and at the end.
        dtype: of the forces' arithmetic. The state is float64 if this or the positions are.
        progress: whether a run of over a second shows a bar.
    """
    p = pose(positions, masses, softening, G, dtype)
    given, engine = _velocities(velocities, p), _engine(backend, variant)
    dt, steps = checks.real("dt", dt), checks.integer("steps", steps, 0)
    home, side = p.positions, "cuda" if gpu.is_device_array(p.positions) else "cpu"
    pictured = _moments("snapshot_every", snapshot_every, steps, 2 * home.nbytes, side)
    audited = _moments("energy_every", energy_every, steps, 8, "cpu")
    frames = gpu.namespace(home).empty((2, len(pictured), *home.shape), home.dtype)
    energies = np.zeros(len(audited))

    def result(x: Array, v: Array) -> Result:
        kept = (frames[0], frames[1], dt * pictured, energies, dt * audited)
        return Result(gpu.like(x, home), gpu.like(v, home), steps, dt * steps, *kept)

    if not len(home):
        return result(home.copy(), home.copy())
    origin = _exact_origin(home)
    gravity = engine.Gravity(p._replace(positions=home - origin), variant)
    x, origin = gravity.x, gpu.like(origin, gravity.x)
    v = gpu.like(given, x).astype(x.dtype, order="C")
    a = gravity.accelerations(x)
    if gravity.faulty():
        explain_fault(p)

    events, now, seen = np.union1d(pictured, audited), 0, 0
    for count in pieces(steps, gravity.quantum, show=progress) if steps else [0]:
        stop = now + count
        while seen < len(events) and (step := int(events[seen])) <= stop:
            gravity.advance(x, v, a, dt, step - now)
            now, seen = step, seen + 1
            if (k := _place(step, pictured)) is not None:
                frames[0, k], frames[1, k] = gpu.like(x + origin, home), gpu.like(v, home)
            if (k := _place(step, audited)) is not None:
                energies[k] = _energy(gravity, p, x, v)
        gravity.advance(x, v, a, dt, stop - now)
        now = stop
        if gravity.faulty():
            raise ValueError(
                f"bodies collided, or left the range of {x.dtype}, by step {now}: "
                "try more softening or a smaller dt"
            )
    return result(x + origin, v)


def _engine(backend: str, variant: str | None) -> Any:
    backend = gpu.choose_backend(backend)
    engine = cuda if backend == "cuda" else cpu
    if variant is not None:
        checks.choice(f"variant on backend {backend!r}", variant, engine.VARIANTS)
    return engine


def _velocities(velocities: Any, p: Problem) -> Array:
    v = vectors("velocities", velocities)
    if v.shape != p.positions.shape:
        raise ValueError(f"velocities must have shape {p.positions.shape}, not {v.shape}")
    checks.finite("velocities", v)
    return v


def _moments(name: str, every: int | None, steps: int, size: int, side: str) -> np.ndarray:
    """The steps at which to keep something of this many bytes."""
    if every is None:
        return np.zeros(0, int)
    every = checks.integer(name, every, 1)
    gpu.require_memory((gpu.blocks_for(steps, every) + 1) * (size + 32), side)
    return np.append(np.arange(0, steps, every), steps)


def _place(step: int, moments: np.ndarray) -> int | None:
    k = int(np.searchsorted(moments, step))
    return k if k < len(moments) and moments[k] == step else None


def _exact_origin(x: Array) -> Array:
    """A point near a system that lies far from zero, where a short drift would be rounded away.

    Subtracting numbers within a factor of two of each other rounds nothing.
    """
    with np.errstate(all="ignore"):  # the back end reports values that are not finite
        remote = abs(x - x[0]).max(axis=0) < abs(x[0]) / 4
    return gpu.namespace(x).where(remote, x[0], 0)


def _energy(gravity: Gravity, p: Problem, x: Array, v: Array) -> float:
    masses = p.common if p.masses is None else gpu.like(p.masses, x)
    per_mass = (v.astype(np.float64) ** 2).sum(axis=1) / 2 + gravity.potentials(x)
    return float((masses * per_mass).sum())
