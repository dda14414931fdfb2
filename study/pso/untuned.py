"""Swarms of shapes that no kernel was tuned for, each beside one jitted JAX loop.

pyswarms is left out, since JAX is faster on the CPU. The answer is the solver's own run, of which
audit.py replays an iteration in float64.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from study import gpu
from study.bench.draws import Detour, Draw, Job, Kind, Way, between, prime
from study.pso import experiment
from study.pso.audit import Problem
from study.pso.functions import BUILT_IN

BOUND = 5.12
PROBES = 16  # random points, whose values show how much luck there is in a small search


def own_loop(x: Any) -> Any:
    total = 0.0
    for i in range(len(x) - 1):
        total += 100 * (x[i + 1] - x[i] ** 2) ** 2 + (x[i] - 1) ** 2
    return total


def own_numpy(x: Any) -> Any:
    cone, rings = np.sqrt(np.mean(x**2)), np.mean(np.cos(2 * np.pi * x))
    return 20 - 20 * np.exp(-0.2 * cone) + math.e - np.exp(rings)


def own_fit(x: Any, t: Any, y: Any) -> Any:
    return np.mean((x[0] * np.exp(-x[1] * t) + x[2] - y) ** 2)


# Objectives as users write them, and the reference's name for each.
OWN = {own_loop: "rosenbrock", own_numpy: "ackley", own_fit: "decay"}


def _job(p: Problem, func: Any, samples: int, way: Way) -> Job:
    rng = np.random.default_rng(p.seed)
    if samples:
        t = rng.random(samples)
        y = 2.5 * np.exp(-1.3 * t) + rng.normal(0.5, 0.1, samples)
        p = p._replace(data=(t.astype(p.dtype), y.astype(p.dtype)))
    luck = np.ptp(p.value(rng.uniform(-BOUND, BOUND, (PROBES, p.dimensions))))
    case = experiment.case_of("minimize", p, {"func": func, "backend": way.backend}, luck)
    ours = experiment.solver("minimize", func, way.backend, way.put)
    held = p.swarms * (3 * p.particles * p.dimensions + p.iterations) + 2 * samples
    peer = experiment.jax_peer(way.backend, way.arrays)
    return Job(case, ours, [peer], held * np.dtype(p.dtype).itemsize)


def _options(rng: np.random.Generator, backend: str) -> tuple[Way, str]:
    arrays = str(rng.choice(["NumPy", "CuPy"])) if backend == "cuda" else "NumPy"
    dtype, topology = rng.choice(["float32", "float64"]), rng.choice(["ring", "global"])
    return Way(backend, arrays, str(dtype)), str(topology)


def draws(rng: np.random.Generator, backend: str) -> Iterator[Draw]:
    """JAX compiles each shape for a second or two, and that limits their number."""
    on_gpu = backend == "cuda"
    scale, names = 1 if on_gpu else 0.1, [str(name) for name in rng.permutation([*BUILT_IN])]

    def draw(
        kind: Kind, func: Any, *size: int, swarms: int = 1, samples: int = 0, like: Any = None
    ) -> Draw:
        """``size`` is the particles, the dimensions and the iterations."""
        way, topology = like or _options(rng, backend)
        name, seed = OWN.get(func, func), between(rng, 10**4, 10**9)
        size = size[0], max(size[1], 2 if name == "rosenbrock" else 1), size[2]
        p = Problem(name, BOUND, *size, seed, way.dtype, topology, swarms)
        shape = f"{swarms} × " * (swarms > 1) + "{} × {}, {} it.".format(*size)
        label = func.__name__.replace("_", " ") if func in OWN else func
        label += f", {samples} samples" * bool(samples) + f", {topology}"
        return Draw("minimize", kind, shape, label, way, partial(_job, p, func, samples, way))

    def long(low: float, high: float) -> int:
        return between(rng, low * scale, high * scale)

    brief = between(rng, 2, 9), between(rng, 1, 3), between(rng, 5, 50)
    way, topology = _options(rng, backend)
    for arrays in ("NumPy", "CuPy")[: 1 + on_gpu]:
        yield draw("tiny", names[0], *brief, like=(way._replace(arrays=arrays), topology))
    particles = prime(rng, 20, 5000 * scale)
    yield draw("prime", own_loop, particles, prime(rng, 5, 1000), long(1000, 2000))
    size = prime(rng, 20, 300), 3, long(300, 1000)
    yield draw("prime", own_fit, *size, samples=prime(rng, 50, 1e5 * scale))
    swarms = prime(rng, 5, 1000 * scale)
    size = prime(rng, 10, 100), prime(rng, 2, 50), long(300, 1000)
    yield draw("prime", names[1], *size, swarms=swarms)
    yield draw("skinny", names[2], between(rng, 2, 50), long(5e3, 3e5), long(200, 1000))
    if on_gpu:
        yield draw("prime", names[3], prime(rng, 50, 20_000), prime(rng, 10, 1000), long(100, 1000))
        yield draw("skinny", own_numpy, between(rng, 5, 200), long(1e3, 5e4), long(200, 1000))
        yield draw("skinny", names[4], long(1e5, 3e6), between(rng, 1, 3), long(50, 200))
    particles, dimensions, iterations = long(600, 1600), between(rng, 600, 1600), long(100, 100)
    like = _options(rng, backend)
    yield draw("base", names[5], particles, dimensions, iterations, like=like)
    yield draw("tenfold", names[5], 10 * particles, dimensions, iterations, like=like)


def through_run(rng: np.random.Generator) -> Detour:
    """One race on the GPU, or with no GPU the CPU's, and nothing else."""
    size = ((prime(rng, 100, 3000), prime(rng, 5, 100)),)
    nothing = {"runs": (), "own_sizes": (), "seeds": 0}
    if gpu.available():
        return Detour(nothing | {"sizes": size, "cpu_sizes": ()}, "race")
    return Detour(nothing | {"sizes": (), "cpu_sizes": size}, "cpu")
