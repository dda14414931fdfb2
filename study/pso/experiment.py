"""The swarm's presets, cases and variants, as the harness takes them."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from study import bench, checks, gpu
from study.bench import Case, Trial, Variant
from study.bench.cases import Role
from study.pso import minimize, peers, reference
from study.pso.audit import AUDITED, Outcome, Problem, Snapshot, error_of
from study.pso.model import BEST, PRESENT, PREVIOUS

# Particles, dimensions and iterations. The log gives only a hint of the first two's product.
LOG_RUNS = {1: (8, 4, 8), 2: (256, 256, 10), 3: (1024, 1024, 100)}
CPU_UPDATES = 1.5e8  # beyond this many, the answer comes from the GPU
Sizes = tuple[tuple[int, ...], ...]  # pairs of particles and dimensions


@dataclasses.dataclass(frozen=True)
class Parameters:
    runs: tuple[int, ...]  # which of the log's runs to reconstruct
    sizes: Sizes  # for the race with JAX on the GPU
    own_sizes: Sizes  # for the same race with a Python objective
    cpu_sizes: Sizes
    seeds: int  # swarms for each function of the quality table; 0 leaves it out
    maxiter: int = 6000  # of those swarms
    seed: int = 1

    def __post_init__(self) -> None:
        if not set(self.runs) <= set(LOG_RUNS):
            raise ValueError(f"runs must be among 1, 2 and 3, not {self.runs}")
        for name in ("sizes", "own_sizes", "cpu_sizes"):
            for size in getattr(self, name):
                if len(size) != 2 or size[0] < 2 or size[1] < 1:
                    raise ValueError(f"{name} must be pairs such as [[1024, 30]], not {size}")
        checks.integer("seeds", self.seeds, 0)
        checks.integer("maxiter", self.maxiter, 1)
        if checks.integer("seed", self.seed, 0) >= 2**32:
            raise ValueError(f"seed must be below 2³², not {self.seed}")


PRESETS = {
    "quick": Parameters((1, 2), ((1024, 30),), ((1024, 30),), ((256, 30),), seeds=6),
    "published": Parameters(
        (1, 2, 3),
        ((64, 30), (1024, 30), (1000, 1000), (65536, 100), (5000, 3000), (10000, 10000)),
        ((1024, 30), (65536, 100)),
        ((1024, 30),),
        seeds=30,
    ),
    "large": Parameters((), ((2_000_000, 100),), ((2_000_000, 100),), (), seeds=0),
}


def fit(p: Parameters, device: gpu.Device) -> dict[str, Any]:
    """Leave out the swarms that this card cannot hold. JAX needs some twelve arrays of each."""
    return {
        name: tuple(size for size in getattr(p, name) if 64 * math.prod(size) <= device.memory)
        for name in ("sizes", "own_sizes")
    }


def _call(p: Problem, func: Any = None, put: Any = np.asarray, **options: Any) -> Any:
    """``minimize`` with the problem's arguments. ``put`` places its arrays."""
    given: Any = {"particles": p.particles, "maxiter": p.iterations, "topology": p.topology}
    given |= {"seed": p.seeds, "dtype": p.dtype, "args": tuple(map(put, p.data)), "progress": False}
    return partial(minimize, func or p.function, put(p.bounds), **given | options)


def case_of(name: str, p: Problem, trusted: Any = None, luck: float = 0, **axes: Any) -> Case:
    """The answer is the history of a run on the CPU, or with the ``trusted`` options."""
    axes |= {"particles": p.particles, "dimensions": p.dimensions, "iterations": p.iterations}

    def answer() -> Any:
        options = trusted or {"backend": "cpu" if p.updates <= CPU_UPDATES else "auto"}
        return _call(p, **options)().history

    return Case(name, axes, p, answer, 1, p.updates, "coordinate updates", error_of(p, luck))


def log_case(run: int, seed: int = 1) -> Case:
    """One of the log's runs: a sum of squares, from values that are uniform in ±1."""
    return case_of("log", Problem("sphere", 1.0, *LOG_RUNS[run], seed), run=run)


def race(name: str, sizes: Sizes, seed: int = 1) -> Iterator[Case]:
    """Rastrigin's function. Small swarms run as long as the quality table's, large ones less."""
    for particles, dimensions in sizes:
        iterations = min(6000, max(100, 10**10 // (particles * dimensions)))
        iterations = min(iterations, 200) if name == "cpu" else iterations
        yield case_of(name, Problem("rastrigin", 5.12, particles, dimensions, iterations, seed))


def _snapshot(p: Problem, result: Any) -> Snapshot:
    swarm, skipped = result.swarm, (p.swarms - 1) * p.particles
    values = swarm.best_values.ravel()[skipped:]
    points = [swarm.marked(which, skipped + p.sample) for which in (PRESENT, PREVIOUS, BEST)]
    guides = swarm.marked(BEST, skipped + reference.guides(values, p.topology)[p.sample])
    return Snapshot(points[0], points[1], points[2], values[p.sample], guides)


def _traffic(p: Problem, backend: str, accesses: int) -> dict[str, float]:
    """The bytes of so many loads and stores for each update, if the L2 cache cannot serve them."""
    needed = accesses * np.dtype(p.dtype).itemsize * p.updates
    uncached = backend == "cuda" and needed / p.iterations > 4 * gpu.current_device().l2
    return {"copy": needed} if uncached else {}


def solver(name: str, func: Any = None, backend: str = "cuda", put: Any = np.asarray) -> Variant:
    """The whole public call. ``func`` stands in for the case's built-in function."""

    def prepare(case: Case) -> Trial:
        p, latest = case.problem, {}
        search = _call(p, func, put, backend=backend)

        def run() -> None:
            result = search()
            latest["run"] = result["x"], result["fun"]  # which frees the swarm

        def output() -> Outcome:
            old, new = (_snapshot(p, search(maxiter=count)) for count in (AUDITED - 1, AUDITED))
            return Outcome(*latest["run"])._replace(replay=(old, new))

        return Trial(run, output, demand=_traffic(p, backend, 3))  # two loads and a store

    return Variant(name, prepare, "ours", backend)


class Plain(NamedTuple):
    """A swarm as the ladder's kernels keep it, in device memory."""

    x: Any  # [particle, coordinate]
    before: Any  # the previous positions
    own: Any  # each particle's best point
    best: Any  # and its value
    guide: Any  # [coordinate]: the swarm's best point
    words: Any  # [particle, pair of coordinates, 4]: room for an iteration's random numbers
    history: Any  # [iteration]
    walls: Any  # (low, high)
    seed: int


def started(p: Problem) -> tuple[Plain, Callable[[], None]]:
    """A swarm after iteration 0, and a function that puts it back there."""
    result, xp = _call(p, maxiter=0, backend="cpu")(), gpu.xp()
    points = [result.swarm.marked(which) for which in (PRESENT, PREVIOUS, BEST)]
    words = np.zeros((p.particles, (p.dimensions + 1) // 2, 4), np.uint32)
    history = np.full(max(p.iterations, AUDITED) + 1, result.fun, np.float32)
    first = [
        gpu.to_device(a) for a in (*points, result.swarm.best_values, result.x, words, history)
    ]
    arrays = [array.copy() for array in first]

    def reset() -> None:
        for array, values in zip(arrays, first, strict=True):
            xp.copyto(array, values)

    return Plain._make([*arrays, (np.float32(-p.bound), np.float32(p.bound)), p.seed]), reset


def stepwise(
    name: str, step: Callable[[Plain, int], None], role: Role = "yours", *, graph: bool = False
) -> Variant:
    """A variant made of ``step(swarm, t)``, which launches the kernels of iteration t."""

    def prepare(case: Case) -> Trial:
        p = case.problem
        s, reset = started(p)

        def steps(last: int = p.iterations) -> None:
            for t in range(1, last + 1):
                step(s, t)

        def snapshot(last: int) -> Snapshot:
            reset()
            steps(last)
            x, before, own, best = (gpu.to_host(array) for array in s[:4])
            guide, k = own[best.argmin()].copy(), p.sample
            return Snapshot(x[k], before[k], own[k], best[k], guide)

        def output() -> Outcome:
            x, fun = gpu.to_host(s.guide).copy(), float(gpu.to_host(s.history)[p.iterations])
            return Outcome(x, fun, (snapshot(AUDITED - 1), snapshot(AUDITED)))

        some = 10
        part = None if graph or p.iterations <= some else (some / p.iterations, lambda: steps(some))
        return Trial(gpu.capture(steps) if graph else steps, output, reset, slice=part)

    return Variant(name, prepare, role)


def jax_peer(backend: str, arrays: str = "") -> Variant:
    """Given ``arrays``, the box is an input: on the host for "NumPy", else on the device."""

    def prepare(case: Case) -> Trial:
        p, latest = case.problem, {}
        device = bench.jax_on(backend, x64=p.dtype == "float64")
        import jax

        search = peers.jax_loop(p._replace(seed=0, data=()))
        seed = jax.device_put(np.array(p.seeds, np.uint32), device)
        inputs = [p.bounds.astype(p.dtype) if arrays else None, *p.data]
        inputs = jax.device_put(inputs, device) if arrays == "CuPy" else inputs

        def run() -> None:
            latest["run"] = np.asarray(search(seed, *inputs))

        def output() -> Outcome:
            return Outcome(latest["run"][..., :-1], latest["run"][..., -1])

        return Trial(run, output, demand=_traffic(p, backend, 5))  # x, v and p in; x and v out

    return Variant("JAX" if backend == "cuda" else "CPU JAX", prepare, "peer", backend)


def _pyswarms(case: Case) -> Trial:
    return Trial(lambda: Outcome(*peers.pyswarms_search(case.problem)))


MINIMIZE, ON_THE_CPU = solver("minimize"), solver("CPU minimize", backend="cpu")
JAX = jax_peer("cuda")
CPU_PEERS = [jax_peer("cpu"), Variant("CPU pyswarms", _pyswarms, "peer", "cpu")]
