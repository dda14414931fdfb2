"""Drawn jobs for ``study bench``: each public function, at sizes that nothing was tuned for."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr

from study import gpu, wave
from study.bench import Case, Trial, Variant
from study.bench.draws import Detour, Draw, Job, Kind, Way, between, prime
from study.wave import experiment, flow_peers, steady, surfaces
from study.wave.layers import FIELDS
from study.wave.surfaces import Grid

Shape = tuple[int, ...]
DEPTH = 30.0
SEA = {"significant_height": 2.0, "peak_period": 7.0}
SEA_STEPS = (0.1, 5.0, 5.0)
FLOW_TOLERANCE = 1e-6  # of each field's largest value, and of the residual


def _size(shape: Shape) -> str:
    return " × ".join(map(str, shape))


def _listed(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in options.items())


def potential_draw(kind: Kind, shape: Shape, way: Way, seed: int, **options: Any) -> Draw:
    def build() -> Job:
        p = experiment.Problem(shape, way.dtype, seed, on_host=way.arrays == "NumPy", **options)
        work = math.prod(shape) * math.log2(2 * p.rate.size)
        case = dataclasses.replace(p.case("", way.backend), work=work)
        peer = experiment.PEERS[1] if way.backend == "cuda" else experiment.CPU[0]
        ours = experiment.solver("potential", way.backend)
        return Job(case, ours, [peer], (shape[0] + 1) * p.rate.nbytes)

    return Draw("potential", kind, _size(shape), _listed(options), way, build)


def flow_error(flow: xr.Dataset, answer: xr.Dataset) -> float:
    """The worst field's error, over its size. The air must be masked alike."""
    errors = [abs(flow.residual.values - answer.residual.values).max()]
    for ours, theirs in ((flow[name].values, answer[name].values) for name in FIELDS):
        if not np.array_equal(np.isnan(ours), np.isnan(theirs)):
            return math.inf
        errors.append(np.fmax.reduce(abs(ours - theirs), None) / np.fmax.reduce(abs(theirs), None))
    return float(np.max(errors))


@cache
def _steep_wave() -> steady.SteadyWave:
    return steady.steady_wave(0.2)


def _steep_sea(shape: Shape) -> tuple[Grid, np.ndarray, float]:
    """Fenton's wave, running obliquely, with some forty points to a wavelength along each axis."""
    exact, (_, nx, ny) = _steep_wave(), shape
    lengths = 2 * np.pi / np.array([0.8, 0.6]) * np.maximum(1, np.array([nx, ny]) // 40)
    grid = Grid((shape[0], nx, ny), (0.005, lengths[0] / nx, lengths[1] / ny))
    t, x, y = np.ix_(*map(grid.axis, range(3)))
    return grid, exact.elevation(0.8 * x + 0.6 * y - exact.speed * t), exact.depth


def flow_draw(kind: Kind, shape: Shape, way: Way, seed: int, **options: Any) -> Draw:
    """``shape`` is (nt, nz, nx, ny). An expansion gets a steep wave, and linear theory a sea."""

    def build() -> Job:
        (nt, nz, nx, ny), order = shape, options.get("order", 1)
        if order > 1:
            grid, values, depth = _steep_sea((nt, nx, ny))
            z = np.linspace(-0.9 * depth, 0.2, nz)
        else:
            grid, depth = Grid((nt, nx, ny), SEA_STEPS), options.get("depth", DEPTH)
            box = {"dt": grid.steps[0], "spacing": grid.steps[1:], "depth": depth}
            values = wave.jonswap(grid.shape, **box, **SEA, direction=25, seed=seed).values
            z = np.linspace(-DEPTH, 1, nz)
        surface = grid.label((values - values.mean()).astype(way.dtype))
        xp = gpu.xp() if way.backend == "cuda" else np
        where: dict[str, Any] = {"depth": depth, "z": z} | options
        peer = partial(flow_peers.Flow(xp, grid, depth, z, order, options.get("cutoff")), surface)
        ours = partial(wave.kinematics, surface, **where, backend=way.backend, progress=False)
        size = 8 * len(FIELDS) * math.prod(shape)
        work, demand = size * math.log2(2 * values[0].size), {} if xp is np else {"download": size}
        case = Case("", {}, None, peer, FLOW_TOLERANCE, work, "points", flow_error)
        name = "NumPy and SciPy" if xp is np else "CuPy"
        return Job(
            case,
            way.variant("kinematics", "ours", ours, demand=demand),
            [way.variant(name, "peer", peer, demand=demand)],
            size + surface.nbytes,
        )

    return Draw("kinematics", kind, _size(shape), _listed(options), way, build)


def _surface(function: str, kind: Kind, grid: Grid, peer: Callable[[], Any], **state: Any) -> Draw:
    def build() -> Job:
        box = {"dt": grid.steps[0], "spacing": grid.steps[1:], "depth": DEPTH}
        ours = partial(getattr(wave, function), grid.shape, **box, **state)
        size = math.prod(grid.shape)

        def variant(name: str, run: Callable[[], Any], role: Any) -> Variant:
            return Variant(name, lambda _: Trial(run, lambda: run().values), role, "cpu")

        case = Case("", {}, None, lambda: peer().values, 1e-11, size, "points")
        peers = [variant("NumPy", peer, "peer")]
        return Job(case, variant(function, ours, "ours"), peers, 8 * size)

    return Draw(function, kind, _size(grid.shape), "", Way("cpu", "", "float64"), build)


def draws(rng: np.random.Generator, backend: str) -> Iterator[Draw]:
    """The sides are any whole numbers, so most have a prime factor that no butterfly takes."""
    seed, on_gpu = int(rng.integers(1 << 31)), backend == "cuda"
    double = Way(backend, "CuPy" if on_gpu else "NumPy", "float64")
    single = double._replace(dtype="float32")
    host_double, host_single = (way._replace(arrays="NumPy") for way in (double, single))
    potential, kinematics = partial(potential_draw, seed=seed), partial(flow_draw, seed=seed)

    def drawn(*ranges: tuple[int, int], draw: Callable[..., int] = between) -> Any:
        return tuple(draw(rng, *each) for each in ranges)

    def turned(shape: Shape) -> Any:
        return (*shape[:-2], *rng.permutation(shape[-2:]).tolist())

    yield potential("tiny", drawn((2, 8), (2, 24), (2, 24)), double)
    sides = (200, 1100) if on_gpu else (60, 300)
    yield potential("prime", drawn((8, 64), sides, sides, draw=prime), double, even=False)
    long = (4000, 20000) if on_gpu else (1000, 4000)
    yield potential("skinny", turned(drawn((16, 128), long, (2, 12))), single, depth=math.inf)
    nz, nx, ny = drawn((96, 160) if on_gpu else (40, 64), (96, 160), (30, 54))
    yield potential("base", (nz, nx, ny), double)
    yield potential("tenfold", (2 * nz, 5 * nx, ny), double)
    nt, nz, nx, ny = drawn((9, 12), (8, 16), (48, 96), (40, 64))
    yield kinematics("base", (nt, nz, nx, ny), host_double)
    shape = drawn((9, 12), (4, 8), (31, 90), (31, 90), draw=prime)
    yield kinematics("prime", shape, host_double, order=5, cutoff=6.5)
    yield kinematics("tiny", drawn((3, 6), (1, 4), (20, 32), (20, 32)), host_double, order=3)
    if on_gpu:
        yield kinematics("tenfold", (nt, nz, 5 * nx, 2 * ny), host_double)
        shape = turned(drawn((9, 12), (4, 12), (500, 2000), (4, 8)))
        yield kinematics("skinny", shape, host_single, depth=math.inf)
        yield potential("tiny", (1, *drawn((8, 64), (8, 64))), host_single)
        shape = drawn((32, 128), (40, 200), (40, 200), draw=prime)
        yield potential("prime", shape, single, cutoff=2.0)
        yield potential("prime", drawn((32, 128), (60, 200), (60, 200), draw=prime), host_double)
        yield potential("skinny", drawn((4000, 20000), (20, 60), (20, 60)), double)
        return
    grid = Grid(drawn((50, 200), (64, 160), (30, 100)), SEA_STEPS)
    peer = flow_peers.jonswap(grid, DEPTH, *SEA.values(), surfaces.Form(), seed)
    yield _surface("jonswap", "base", grid, peer, **SEA, seed=seed)
    grid = Grid(turned(drawn((20, 100), (500, 2000), (3, 8))), SEA_STEPS)
    peer = flow_peers.plain_wave(grid, DEPTH, 0.5, (1, -1))
    yield _surface("plain_wave", "skinny", grid, peer, amplitude=0.5, waves=(1, -1))


def through_run(rng: np.random.Generator) -> Detour:
    """A square plane on a GPU, and a shape near the log's on a CPU."""
    nz, nx, ny = between(rng, 64, 256), between(rng, 64, 256), between(rng, 20, 80)
    if gpu.available():
        return Detour({"levels": nz, "sides": [nx]}, "plane")
    return Detour({"cpu_shapes": [[nz, nx, ny]]}, "cpu")
