"""N-body jobs of sizes that no kernel was tuned for, each beside the same job in the peers.

On a GPU the one peer is CUDA C, since the notebook finds JAX far behind it.
"""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from study import gpu, nbody
from study.bench import Case, Trial, Variant
from study.bench.draws import Detour, Draw, Job, Kind, Way, between, prime
from study.nbody import experiment, peers, reference
from study.nbody.c_peers import CudaC
from study.nbody.experiment import SOFTENING, TOLERANCE, Cloud
from study.nbody.peers import Schedule

TENFOLD = 10**0.5  # times the bodies, for ten times the work
STEP_SOFTENING = 0.05  # with it a short run is not chaotic, so it has one right answer
REMOTE = 1e6  # the distance from the origin of a cloud that needs float64 positions
BROADCAST_UP_TO = 1000  # bodies; beyond them JAX's loop is its faster form on a CPU


def _variant(name: str, way: Way, given: Any, make: Callable[[], Any], **trial: Any) -> Variant:
    """``make()`` sets the variant up, and returns the function that takes the given arrays."""

    def prepare(case: Case) -> Trial:
        arrays = [None if each is None else way.put(each) for each in given]
        return Trial(partial(make(), *arrays), **trial)

    return Variant(name, prepare, "ours" if name == "study" else "peer", way.backend)


def _cuda_c(p: Cloud, dtype: Any = None) -> CudaC:
    return CudaC(p.n, np.dtype(dtype or p.dtype).type, p.weighted, p.softening)


def _jax(name: str, p: Cloud, way: Way, given: Any, form: Any) -> Variant:
    def make() -> Any:
        compiled = experiment.jitted(form, "cpu", p.dtype)

        def run(*arrays: Any) -> Any:
            found = compiled(*arrays)
            return tuple(map(np.asarray, found)) if type(found) is tuple else np.asarray(found)

        return run

    return _variant(name, way, given, make)


def _cpu_peers(p: Cloud, way: Way, given: Any, forms: dict[str, Any], method: Any) -> list[Variant]:
    def make() -> Any:
        return partial(method, peers.Rebound(p.n, p.softening))

    in_jax = [_jax(name, p, way, given, form) for name, form in forms.items()]
    return [*in_jax, _variant("REBOUND", way, given, make)]


def _jax_forces(p: Cloud) -> dict[str, Any]:
    forms = {"JAX loop": peers.jax_loop, "JAX broadcast": peers.jax_broadcast}
    names = list(forms)[: 2 if p.n <= BROADCAST_UP_TO else 1]
    return {name: partial(forms[name], p.softening) for name in names}


def _job(p: Cloud, way: Way, given: Any, case: Case, ours: Any, others: list[Variant]) -> Job:
    arrays = (*given, *(case.answer if isinstance(case.answer, tuple) else [case.answer]))
    data = sum(np.size(each) for each in arrays if each is not None) * p.state.itemsize
    return Job(case, _variant("study", way, given, lambda: ours), others, data)


def _accelerations(p: Cloud, way: Way) -> Job:
    options: dict[str, Any] = {"softening": p.softening, "backend": way.backend}
    given, case = (p.state[0], p.masses), experiment.forces(p)
    if p.offset:
        case = dataclasses.replace(case, tolerance=TOLERANCE["float32"])
        options["dtype"] = np.float32
    if way.backend == "cpu":
        others = _cpu_peers(p, way, given, _jax_forces(p), peers.Rebound.accelerations)
    else:
        make, demand = lambda: way.served_by(_cuda_c(p).accelerations), p.demand(paired=False)
        others = [_variant("CUDA C", way, given, make, demand=demand)]
    return _job(p, way, given, case, partial(nbody.accelerations, **options), others)


def _exactly(given: Any) -> list[Any]:
    return [None if each is None else gpu.to_device(each, np.float64) for each in given]


def _energy(p: Cloud, way: Way) -> Job:
    """The bodies are slow, so that the kinetic energy cannot cancel the potential."""
    x, v, masses = given = p.state[0], p.state[1] / 10, p.masses

    def answer() -> float:
        if way.backend == "cuda" and p.n > experiment.REFERENCE_BODIES:
            return _cuda_c(p, np.float64).energy(*_exactly(given))
        return reference.energy(x, v, 1.0 if masses is None else masses, p.softening)

    if way.backend == "cpu":
        forms = {"JAX": partial(peers.jax_energy, p.softening)}
        others = _cpu_peers(p, way, given, forms, peers.Rebound.energy)
    else:
        each = 8 if p.dtype == "float32" else 12  # instructions for a pair
        make, demand = lambda: way.served_by(_cuda_c(p).energy), each * p.n**2 / 2
        others = [_variant("CUDA C", way, given, make, demand={p.ceiling: demand})]
    case = Case("energy", {}, p, answer, TOLERANCE[p.dtype], p.n**2, "interactions", "l2")
    ours = partial(nbody.energy, softening=p.softening, backend=way.backend)
    return _job(p, way, given, case, ours, others)


def _simulate(p: Cloud, way: Way, run: Schedule) -> Job:
    given, evaluations = (p.state[0], p.state[1], p.masses), run.steps + 1
    options: dict[str, Any] = {"dt": run.dt, "steps": run.steps, "softening": p.softening}
    options |= {"snapshot_every": run.every or None, "backend": way.backend, "progress": False}
    options |= {"energy_every": run.every} if run.audited else {}

    def ours(*arrays: Any) -> Any:
        found = nbody.simulate(*arrays, **options)
        if not run.every:
            return found.positions[None], found.velocities[None]
        return (found.snapshots, found.snapshot_velocities, found.energies)[: 2 + run.audited]

    def answer() -> Any:
        if way.backend == "cuda":
            return _cuda_c(p, np.float64).leapfrog(run)(*_exactly(given))
        states, masses = [given[:2]], 1.0 if p.masses is None else p.masses
        for count in np.diff(run.frames, prepend=0).tolist():
            gravity = {"masses": masses, "softening": p.softening}
            states.append(reference.leapfrog(*states[-1], run.dt, count, **gravity))
        return tuple(np.swapaxes(states[1:], 0, 1))

    if way.backend == "cpu":
        forms = {name: partial(peers.jax_leapfrog, f, run) for name, f in _jax_forces(p).items()}
        others = _cpu_peers(p, way, given, forms, partial(peers.Rebound.leapfrog, run=run))
    else:
        demand = {name: evaluations * need for name, need in p.demand(paired=False).items()}
        others = [_variant("CUDA C", way, given, lambda: _cuda_c(p).leapfrog(run), demand=demand)]
    tolerance = TOLERANCE[p.dtype] + run.steps * np.finfo(p.dtype).eps  # each step rounds the state
    case = Case("simulate", {}, p, answer, tolerance, evaluations * p.n**2, "interactions", "l2")
    return _job(p, way, given, case, ours, others)


def _draw(
    rng: np.random.Generator,
    backend: str,
    function: str,
    kind: Kind,
    n: float,
    way_in: str,
    options: str = "",
    steps: int = 0,
) -> Draw:
    """The words of ``options`` turn the options on. ``simulate`` always has some softening."""
    way, on = Way(backend, *way_in.split()), options.split(", ")
    softening = STEP_SOFTENING if steps else SOFTENING * ("softening" in on)
    offset = REMOTE * ("far from the origin" in on)
    p = Cloud(int(n), way.dtype, "masses" in on, int(rng.integers(2**31)), softening, offset)
    if not steps:
        job = _energy if function == "energy" else _accelerations
        return Draw(function, kind, f"N = {p.n:,}", options, way, partial(job, p, way))
    every = between(rng, 1, steps / 2) if "snapshots" in on else 0
    steps -= steps % (every or 1)
    run = Schedule(0.2 / p.n**0.5 / steps, steps, every, "energies" in on)  # a tenth of a collapse
    size = f"N = {p.n:,}, {steps:,} steps" + f", a frame every {every}" * (every > 0)
    return Draw(function, kind, size, options, way, partial(_simulate, p, way, run))


def draws(rng: np.random.Generator, backend: str) -> Iterator[Draw]:
    """A skinny job has few bodies and many steps, or many bodies and few steps."""
    draw, size, odd = partial(_draw, rng, backend), partial(between, rng), partial(prime, rng)
    forces, steps = partial(draw, "accelerations"), partial(draw, "simulate")
    if backend == "cpu":
        base = size(1500, 3000)
        yield forces("tiny", size(2, 100), "NumPy float64", "masses")
        yield forces("prime", odd(100, 3000), "NumPy float64", "softening")
        yield forces("base", base, "NumPy float32", "masses, softening")
        yield forces("tenfold", TENFOLD * base, "NumPy float32", "masses, softening")
        yield steps("skinny", size(2, 20), "NumPy float64", "masses, snapshots", size(200, 2000))
        yield steps("prime", odd(100, 1500), "NumPy float32", "softening", size(3, 20))
        yield draw("energy", "tiny", size(2, 100), "NumPy float32")
        yield draw("energy", "prime", odd(100, 3000), "NumPy float64", "masses")
        return
    base, remote = size(100_000, 160_000), "masses, far from the origin, dtype=float32"
    yield forces("tiny", size(2, 100), "CuPy float32")
    yield forces("tiny", size(2, 1000), "NumPy float64", "masses")
    yield forces("prime", odd(1000, 5000), "CuPy float32", "softening")
    yield forces("prime", odd(5000, 15_000), "CuPy float32", "masses")
    yield forces("prime", odd(1000, 50_000), "NumPy float32", "softening")
    yield forces("prime", odd(1000, 50_000), "CuPy float64", "masses, softening")
    yield forces("prime", odd(1000, 50_000), "CuPy float64", remote)
    yield forces("base", base, "CuPy float32", "softening")
    yield forces("tenfold", TENFOLD * base, "CuPy float32", "softening")
    yield steps("tiny", size(2, 100), "CuPy float32", "softening", size(10, 100))
    yield steps("skinny", size(2, 20), "NumPy float64", "masses, snapshots", size(500, 2000))
    yield steps("skinny", size(10_000, 50_000), "NumPy float32", "softening", size(2, 10))
    yield steps(
        "prime", odd(500, 10_000), "CuPy float32", "masses, snapshots, energies", size(50, 300)
    )
    yield draw("energy", "tiny", size(2, 1000), "NumPy float64", "masses")
    yield draw("energy", "prime", odd(2000, 100_000), "CuPy float32", "softening")


def through_run(rng: np.random.Generator) -> Detour:
    n = prime(rng, 2000, 30_000)
    sizes = {"n": n, "sizes": [prime(rng, 100, 2000)], "replay_sizes": [1024]}
    on_cpu = {"cpu_sizes": [prime(rng, 100, 5000)]}
    return Detour(sizes | on_cpu, "forces" if gpu.available() else "cpu")
