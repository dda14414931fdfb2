"""The swarm's presets, cases and variants, as the harness takes them."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from study import bench, checks, gpu
from study.bench import Case, Trial, Variant
from study.bench.cases import Role
from study.pso import minimize, peers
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


def _search(p: Problem, func: Any = None, **options: Any) -> Any:
    settings: Any = {"maxiter": p.iterations, "topology": "global", "dtype": np.float32} | options
    func = func or p.function
    return minimize(func, p.bounds, particles=p.particles, seed=p.seed, progress=False, **settings)


def _case(name: str, p: Problem, **axes: Any) -> Case:
    work = p.particles * p.dimensions * p.iterations
    axes |= {"particles": p.particles, "dimensions": p.dimensions, "iterations": p.iterations}

    def answer() -> Any:
        return _search(p, backend="cpu" if work <= CPU_UPDATES else "auto").history

    return Case(name, axes, p, answer, 1, work, "coordinate updates", error_of(p))


def log_case(run: int, seed: int = 1) -> Case:
    """One of the log's runs: a sum of squares, from values that are uniform in ±1."""
    return _case("log", Problem("sphere", 1.0, *LOG_RUNS[run], seed), run=run)


def race(name: str, sizes: Sizes, seed: int = 1) -> Iterator[Case]:
    """Rastrigin's function. Small swarms run as long as the quality table's, large ones less."""
    for particles, dimensions in sizes:
        iterations = min(6000, max(100, 10**10 // (particles * dimensions)))
        iterations = min(iterations, 200) if name == "cpu" else iterations
        yield _case(name, Problem("rastrigin", 5.12, particles, dimensions, iterations, seed))


def _snapshot(p: Problem, result: Any) -> Snapshot:
    swarm, values = result.swarm, result.swarm.best_values
    points = [swarm.marked(which, p.sample) for which in (PRESENT, PREVIOUS, BEST)]
    guide = swarm.marked(BEST, [values.argmin()])
    return Snapshot(points[0], points[1], points[2], values[p.sample], guide)


def solver(name: str, func: Any = None, backend: str = "cuda", role: Role = "ours") -> Variant:
    """The whole public call. ``func`` stands in for the case's built-in function."""

    def prepare(case: Case) -> Trial:
        p, latest = case.problem, {}

        def run() -> None:
            result = _search(p, func, backend=backend)
            latest["run"] = Outcome(result.x, result.fun)  # which frees the swarm

        def output() -> Outcome:
            old, new = (
                _snapshot(p, _search(p, func, backend=backend, maxiter=count))
                for count in (AUDITED - 1, AUDITED)
            )
            return latest["run"]._replace(replay=(old, new))

        # At the least, a coordinate needs two loads and a store.
        state = 12 * p.particles * p.dimensions
        uncached = backend == "cuda" and state > 4 * gpu.current_device().l2
        return Trial(run, output, demand={"copy": state * p.iterations} if uncached else {})

    return Variant(name, prepare, role, backend)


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
    result, xp = _search(p, maxiter=0, backend="cpu"), gpu.xp()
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


def _jax(backend: str) -> Variant:
    def prepare(case: Case) -> Trial:
        p, device = case.problem, bench.jax_on(backend, x64=False)
        import jax

        search = peers.jax_loop(p.particles, p.dimensions, p.iterations, p.bound)
        seed = jax.device_put(np.uint32(p.seed), device)
        return Trial(lambda: Outcome(*jax.device_get(search(seed))))

    return Variant("JAX" if backend == "cuda" else "CPU JAX", prepare, "peer", backend)


def _pyswarms(case: Case) -> Trial:
    p = case.problem
    job = (p.particles, p.dimensions, p.iterations, p.bound)
    return Trial(lambda: Outcome(*peers.pyswarms_search(*job)))


MINIMIZE, ON_THE_CPU = solver("minimize"), solver("CPU minimize", backend="cpu")
JAX = _jax("cuda")
CPU_PEERS = [_jax("cpu"), Variant("CPU pyswarms", _pyswarms, "peer", "cpu")]
