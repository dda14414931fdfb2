"""The public calls: each checks its request, then drives a back end."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array
from study.gpu.routes import Routes
from study.nbody import cpu, cuda
from study.nbody.album import Album
from study.nbody.problem import pose, velocities_for
from study.progress import pieces

NEVER = 1 << 62  # steps
NO_STEPS = np.zeros(0, int)
_forces, _energies = Routes(), Routes()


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
    single = masses is None or type(masses) is float
    arrays = (positions,) if single else (positions, masses)
    options = backend, masses if single else (), softening, G, dtype, variant
    if route := _forces.find(arrays, options):  # checks would take longer than a small job
        return route(arrays)
    p = pose(positions, masses, softening, G, dtype)
    engine = _engine(backend, variant)
    if not len(p.positions):
        return gpu.namespace(p.positions).zeros((0, 3), p.real)
    route = engine.accelerations(p, variant)
    if p.positions is positions and (single or p.masses is masses):
        _forces.keep(route, arrays, options)
    return route(p.arrays)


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
    single = masses is None or type(masses) is float
    arrays = (positions, velocities) if single else (positions, masses, velocities)
    options = backend, masses if single else (), softening, G, dtype
    if route := _energies.find(arrays, options):
        return route(arrays)
    p = pose(positions, masses, softening, G, dtype)
    v, engine = velocities_for(p, velocities), _engine(backend, None)
    if not len(v):
        return 0.0
    route = engine.energy(p, v)
    if p.positions is positions and v is velocities and (single or p.masses is masses):
        _energies.keep(route, arrays, options)
    return route((*p.arrays, v))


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
    given, engine = velocities_for(p, velocities), _engine(backend, variant)
    dt, steps = checks.real("dt", dt), checks.integer("steps", steps, 0)
    home, side = p.positions, "cuda" if gpu.is_device_array(p.positions) else "cpu"
    every, pictured = _moments("snapshot_every", snapshot_every, steps, 2 * home.nbytes, side)
    audit, audited = _moments("energy_every", energy_every, steps, 8, "cpu")
    if not len(home):
        none = gpu.namespace(home).empty((len(pictured), 0, 3), home.dtype)
        kept = (none, none, dt * pictured, np.zeros(len(audited)), dt * audited)
        return Result(home.copy(), home.copy(), steps, dt * steps, *kept)

    def refuse_faults(now: int) -> None:
        if run.faulty():
            # This raises if the bodies were at fault from the start.
            engine.accelerations(p, variant)(p.arrays)
            checks.finite("velocities", given)
            raise ValueError(
                f"bodies collided, or left the range of {home.dtype}, by step {now}: "
                "try more softening or a smaller dt"
            )

    def observe(now: int) -> None:
        if len(audited) and (now % audit == 0 or now == steps):
            run.audit()
        if album and (now == 0 or (now == steps and now % every)):
            run.show(*album.rows(1))

    album = Album(len(pictured), home, engine.namespace()) if len(pictured) else None
    run, now = engine.Leapfrog(p, given, dt, variant), 0
    end = Album(1, home, engine.namespace())
    last_frame = end.rows(1)
    observe(0)
    for count in pieces(steps, run.quantum, show=progress):
        stop = now + count
        while now < stop:
            until = min(stop, now - now % audit + audit, now + every * (album.room if album else 1))
            if album:
                frames = album.rows(until // every - now // every)
                run.advance(until - now, every - now % every, every, *frames)
            else:  # the end is then the run's one snapshot
                run.advance(until - now, steps - now, NEVER, *last_frame)
            observe(now := until)
        if now < steps:
            refuse_faults(now)
    if album or not steps:
        run.show(*last_frame)
    rest, state = (dt * pictured, np.array(run.energies()), dt * audited), end.close()
    x, v = album.close() if album else 2 * [state[0, :0]]
    result = Result(state[0, 0], state[1, 0], steps, dt * steps, x, v, *rest)
    refuse_faults(steps)  # last, so that the host's work above overlaps the card's
    return result


def _engine(backend: str, variant: str | None) -> Any:
    backend = gpu.choose_backend(backend)
    engine = cuda if backend == "cuda" else cpu
    if variant is not None:
        checks.choice(f"variant on backend {backend!r}", variant, engine.VARIANTS)
    return engine


def _moments(name: str, every: int | None, steps: int, size: int, side: str) -> tuple[int, Any]:
    """How often to keep something of this many bytes, and at which steps."""
    if every is None:
        return NEVER, NO_STEPS
    every = min(checks.integer(name, every, 1), steps + 1)
    count = gpu.blocks_for(steps, every) + 1
    gpu.require_memory(count * (size + 32), side)
    return every, np.minimum(every * np.arange(count), steps)
