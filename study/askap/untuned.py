"""Jobs of sizes that no kernel was tuned for, which `study bench` times beside the peers."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.askap import experiment, peers
from study.askap.experiment import Problem
from study.askap.model import Samples
from study.bench.draws import Detour, Draw, Job, Kind, Way, between, prime
from study.gpu.arrays import Array

OPERATIONS = {"grid": "gridding", "degrid": "degridding"}
PERIOD = 100_003  # large inputs repeat a random pattern of this prime length
TOLERANCES = {"complex64": experiment.TOLERANCE, "complex128": 1e-13}
PEERS: dict[str, dict[str, tuple[Callable[..., Array], ...]]] = {
    "cuda": {"CUDA C": (peers.cuda_c_grid, peers.cuda_c_degrid)},
    "cpu": {
        "NumPy slices": (peers.numpy_grid, peers.numpy_degrid),
        "NumPy in chunks": (peers.chunked_grid, peers.chunked_degrid),
    },
}


class Drawn(NamedTuple):
    samples: int
    height: int
    width: int
    stamps: int
    stamp: int  # its width
    clustered: bool = False


def _problem(sizes: Drawn, way: Way, seed: int) -> Problem:
    rng, (count, *shape, stamps, size, clustered) = np.random.default_rng(seed), sizes

    def noise(*shape: int) -> Array:
        pattern = way.put(experiment.noise(rng, min(math.prod(shape), PERIOD)).astype(way.dtype))
        return gpu.namespace(pattern).resize(pattern, shape)

    where = experiment.scattered(rng, count, shape, (stamps, size), clustered=clustered)
    samples = Samples(*(way.put(each.astype(np.int64)) for each in where))
    data = "clustered" if clustered else "random"
    return Problem(data, noise(count), noise(*shape), samples, noise(stamps, size, size))


def _call(pair: tuple[Callable[..., Array], ...], p: Problem, gridding: bool) -> Callable[[], Any]:
    """One of a peer's two functions, on inputs that are where it needs them."""
    if gridding:
        return partial(pair[0], p.values, p.samples, p.table, p.image.shape)
    return partial(pair[1], p.image, p.samples, p.table)


def _in_double_precision(p: Problem, gridding: bool) -> Array:
    """The answer by the CUDA C kernels, which share nothing with the solver's."""
    names = ("values" if gridding else "image", "table")
    wide = {name: gpu.to_device(getattr(p, name)).astype(np.complex128) for name in names}
    p = dataclasses.replace(p, samples=Samples(*map(gpu.to_device, p.samples)), **wide)
    return _call(PEERS["cuda"]["CUDA C"], p, gridding)()


def _demand(p: Problem, gridding: bool) -> dict[str, float]:
    """The bytes that random samples are expected to touch, less what the L2 cache could keep."""
    table, image = (each.nbytes * -math.expm1(-p.points / each.size) for each in (p.table, p.image))
    image = p.image.nbytes if gridding else 0 if p.data == "clustered" else image
    return {"copy": max(0, table + image - gpu.current_device().l2), "launch": 1}


def _job(function: str, sizes: Drawn, way: Way, seed: int) -> Job:
    p, operation, gridding = _problem(sizes, way, seed), OPERATIONS[function], function == "grid"
    on_gpu, case = way.backend == "cuda", experiment.case(function, operation, p)
    answer = partial(_in_double_precision, p, gridding) if on_gpu else case.reference
    case = dataclasses.replace(case, reference=answer, tolerance=TOLERANCES[way.dtype])
    data = sum(each.nbytes for each in (p.values, p.image, p.table, *p.samples))
    demand, copied = _demand(p, gridding) if on_gpu else {}, on_gpu and way.arrays == "NumPy"
    if copied:
        output = (p.image if gridding else p.values).nbytes
        demand |= {"upload": data - output, "download": output}

    pairs = {name: tuple(map(way.served_by, pair)) for name, pair in PEERS[way.backend].items()}
    theirs = [
        way.variant(name, "peer", _call(pair, p, gridding), demand=demand)
        for name, pair in pairs.items()
    ]
    ours = way.variant("solver", "ours", p.call(operation, backend=way.backend), demand=demand)
    return Job(case, ours, theirs, data)


def _gpu_sizes(rng: np.random.Generator) -> Iterator[tuple[Kind, Drawn, str, str]]:
    some, odd = partial(between, rng), partial(prime, rng)
    for arrays in ("CuPy", "NumPy"):
        tiny = Drawn(some(1, 300), some(33, 200), some(33, 200), some(1, 64), some(1, 32))
        yield "tiny", tiny, arrays, "complex64"
    narrow = Drawn(odd(1e4, 3e6), odd(500, 5000), odd(500, 5000), odd(2, 4000), odd(3, 13))
    yield "prime", narrow, "CuPy", "complex64"
    huge = Drawn(odd(300, 3e4), odd(3000, 12_000), odd(3000, 12_000), odd(2, 1000), odd(17, 200))
    yield "prime", huge, "CuPy", "complex64"
    precisions = rng.permutation(list(TOLERANCES))
    crowd = Drawn(odd(3e3, 3e5), odd(500, 4000), odd(500, 4000), odd(2, 1000), odd(5, 100), True)
    yield "prime", crowd, "CuPy", str(precisions[0])
    copied = Drawn(odd(1e4, 1e6), odd(500, 3000), odd(500, 3000), odd(2, 1000), odd(5, 60))
    yield "prime", copied, "NumPy", str(precisions[1])
    size = some(3, 40)
    height, width = rng.permutation([size + some(1, 30), some(2e4, 3e5)]).tolist()
    yield "skinny", Drawn(some(3e4, 1e6), height, width, some(1, 500), size), "CuPy", "complex64"
    base = Drawn(
        some(12e4, 2e5), some(3500, 4700), some(3500, 4700), some(1500, 2500), some(110, 140)
    )
    yield "base", base, "CuPy", "complex64"
    yield "tenfold", base._replace(samples=10 * base.samples), "CuPy", "complex64"


def _cpu_sizes(rng: np.random.Generator) -> Iterator[tuple[Kind, Drawn, str, str]]:
    some, odd = partial(between, rng), partial(prime, rng)
    tiny = Drawn(some(1, 300), some(33, 200), some(33, 200), some(1, 64), some(1, 32))
    yield "tiny", tiny, "NumPy", "complex64"
    crowd = Drawn(odd(1e3, 5e4), odd(200, 2000), odd(200, 2000), odd(2, 1000), odd(3, 31), True)
    yield "prime", crowd, "NumPy", "complex128"
    size = some(3, 20)
    height, width = rng.permutation([size + some(1, 30), some(1e4, 1e5)]).tolist()
    yield "skinny", Drawn(some(3e3, 5e4), height, width, some(1, 500), size), "NumPy", "complex64"
    base = Drawn(some(1000, 2000), some(800, 1500), some(800, 1500), some(100, 500), some(30, 90))
    yield "base", base, "NumPy", "complex64"
    yield "tenfold", base._replace(samples=10 * base.samples), "NumPy", "complex64"


def draws(rng: np.random.Generator, backend: str) -> Iterator[Draw]:
    for function in OPERATIONS:
        for kind, sizes, arrays, dtype in (_gpu_sizes if backend == "cuda" else _cpu_sizes)(rng):
            count, height, width, stamps, size, clustered = sizes
            label = f"{count} samples on {height} × {width}, {stamps} stamps {size} wide"
            way, seed = Way(backend, arrays, dtype), int(rng.integers(2**32))
            build = partial(_job, function, sizes, way, seed)
            yield Draw(function, kind, label, "clustered" if clustered else "", way, build)


def through_run(rng: np.random.Generator) -> Detour:
    """The notebook's rungs and peers are bare kernels, replayed with no allocation or clearing."""
    scale = 10 if gpu.available() else 1
    sizes = {"samples": prime(rng, 3e3 * scale, 1e4 * scale), "side": prime(rng, 700, 2000)}
    sizes |= {"support": between(rng, 10, 60), "cpu_samples": prime(rng, 500, 4000)}
    return Detour({**sizes, "sizes": [], "counts": []}, "log" if gpu.available() else "cpu")
