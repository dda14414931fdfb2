"""Jobs for ``study bench``: grids, runs and options that no kernel was tuned for."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from study import bench, gpu
from study.bench import Case, Trial, Variant
from study.bench.draws import Detour, Draw, Job, Kind, Way, between, prime
from study.stencil import Model, peers, simulate
from study.stencil.experiment import TOLERANCE
from study.stencil.problem import Problem

LOGS_START = "the log's start"
FEW = "few steps"
MODEL = "other constants"
SNAPSHOTS = "snapshots"
SLICES, MASK = "stimuli on slices", "stimuli on a mask"
# Runs have up to a few steps, or from there to the most that the reference can afford.
FEW_STEPS, MOST_STEPS = {"cuda": 100, "cpu": 20}, {"cuda": 10_000, "cpu": 2000}
MOST_UPDATES = {"cuda": 5e9, "cpu": 3e7}
LATEST = 30.0  # later, random fields amplify rounding beyond the tolerance
NUMPY_UPDATES = 2e6  # on a GPU, a larger job's answer comes from CUDA C in float64


def _problem(rng: Any, shape: tuple[int, int], steps: int, dtype: str, options: Any) -> Problem:
    """Draws the options' values. A stimulus's region is added when the job is built."""
    model = Model()
    if MODEL in options:
        model = Model(**{name: x * rng.uniform(0.7, 1.3) for name, x in vars(model).items()})
    dx = 1 / (shape[0] if LOGS_START in options else between(rng, 400, 2000))
    steps = min(steps, int(LATEST / model.time_step(dx)))
    stimulated = SLICES in options or MASK in options
    legs = between(rng, 2, min(100, steps // 2)) if stimulated or SNAPSHOTS in options else 1
    shocks = rng.integers(1, legs, between(rng, 1, 8)).tolist() if stimulated else []
    events = (legs, SNAPSHOTS in options, tuple(sorted({*shocks})))
    return Problem(shape, steps // legs * legs, dx, dtype, model, *events)


def _trial(call: Callable[[], tuple[Any, ...]], p: Problem, demand: Any = None) -> Trial:
    latest: list[Any] = []

    def run() -> None:
        latest[:] = call()

    return Trial(run, lambda: _comparable(latest, p), latest.clear, demand=demand or {})


def _comparable(outputs: Any, p: Problem) -> tuple[Any, ...]:
    e, r, frames, summary = outputs
    arrays = (e, r, frames) if p.frames else (e, r)
    on_card = hasattr(e, "devices") and e.device.platform != "cpu"  # JAX's own arrays
    return *(gpu.xp().asarray(each) if on_card else each for each in arrays), np.array(summary)


def _ours(p: Problem, way: Way, fields: Any) -> Variant:
    options: dict[str, Any] = {"t_final": p.steps * p.dt, "dtype": p.dtype, "backend": way.backend}
    options |= {"n": p.shape[0]} if fields is None else {"initial": fields, "dx": p.dx}
    if p.model != Model():
        options["model"] = p.model
    if p.snapshots:
        options["snapshots"] = np.arange(1, p.legs) * p.gap * p.dt
    if p.shocks:
        options["stimuli"] = [(leg * p.gap * p.dt, p.region) for leg in p.shocks]

    def call() -> tuple[Any, ...]:
        result = simulate(**options)
        return result.excitation, result.recovery, result.snapshots, (result.max, result.l2norm)

    return Variant("simulate", lambda _: _trial(call, p), "ours", way.backend)


def _demand(p: Problem, way: Way, fields: Any) -> dict[str, float]:
    if way.backend == "cpu":
        return {}
    moved = {"upload": 2 * (fields is not None), "download": 2 + p.frames}
    bus = {name: count * p.field_bytes for name, count in moved.items() if count}
    return p.demand() | (bus if way.arrays == "NumPy" else {})


def _cuda_c(p: Problem, way: Way, fields: Any) -> Variant:
    def prepare(_: Case) -> Trial:
        whole, given = peers.cuda_c_call(p), fields or tuple(p.start(gpu.xp()))

        def through_host() -> tuple[Any, ...]:
            e, r, frames, summary = whole(*map(gpu.to_device, given))
            return e.get(), r.get(), frames.get() if p.frames else None, summary

        call = through_host if way.arrays == "NumPy" else partial(whole, *given)
        return _trial(call, p, _demand(p, way, fields))

    return Variant("CUDA C graph", prepare, "peer")


def _jax(p: Problem, way: Way, fields: Any) -> Variant:
    def prepare(_: Case) -> Trial:
        device = bench.jax_on(way.backend, x64=p.dtype == "float64")
        import jax

        whole, given = peers.jax_call(p, device), fields or tuple(p.start())
        if fields is None or way.arrays == "CuPy":
            given = jax.device_put([gpu.to_host(field) for field in given], device)

        def call() -> tuple[Any, ...]:
            e, r, frames, summary = whole(*given)
            if way.arrays == "NumPy":
                e, r, frames = np.asarray(e), np.asarray(r), np.asarray(frames)
            return e, r, frames, np.asarray(summary)

        return _trial(call, p, _demand(p, way, fields))

    return Variant("JAX", prepare, "peer", way.backend)


def _job(p: Problem, way: Way, options: Any, seed: int) -> Job:
    random = (gpu.xp() if way.backend == "cuda" else np).random.default_rng(seed).random
    fields = None
    if LOGS_START not in options:
        fields = tuple(way.put(random(p.shape, dtype=p.dtype)) for _ in "er")
    if p.shocks:
        corner = np.s_[: 1 + p.shape[0] // 3, : 1 + p.shape[1] // 2]
        mask = random(p.shape) < 0.3
        mask[0, 0] = True
        p = dataclasses.replace(p, region=way.put(mask) if MASK in options else corner)

    def answer() -> tuple[Any, ...]:
        given = fields or p.start()
        if way.backend == "cpu" or p.updates <= NUMPY_UPDATES:
            return _comparable(p.by_numpy(*map(gpu.to_host, given)), p)
        exact = peers.cuda_c_call(dataclasses.replace(p, dtype="float64"))
        return _comparable(exact(*(gpu.to_device(field, np.float64) for field in given)), p)

    case = Case("", {}, p, answer, TOLERANCE[p.dtype], p.updates, "cell updates")
    rivals = [_cuda_c, _jax] if way.backend == "cuda" else [_jax]
    data = (2 + 2 * (fields is not None) + p.frames) * p.field_bytes
    return Job(case, _ours(p, way, fields), [each(p, way, fields) for each in rivals], data)


def draws(rng: np.random.Generator, backend: str) -> Iterator[Draw]:
    """Each kind of grid, with the options and the ways in spread over them."""
    on_gpu = backend == "cuda"

    def drawn(kind: Kind, p: Problem, arrays: str, *options: str) -> Draw:
        way = Way(backend, arrays if on_gpu else "NumPy", p.dtype)
        size = f"{p.shape[0]} × {p.shape[1]}, {p.steps} steps"
        size += f" in {p.legs} legs" if p.legs > 1 else ""
        build = partial(_job, p, way, options, int(rng.integers(1 << 31)))
        return Draw("simulate", kind, size, ", ".join(options), way, build)

    def one(kind: Kind, shape: Any, bits: int, arrays: str, *options: str) -> Draw:
        most = min(MOST_STEPS[backend], MOST_UPDATES[backend] / (shape[0] * shape[1]))
        few = FEW_STEPS[backend]
        steps = between(rng, 1, few) if FEW in options else between(rng, few, max(2 * few, most))
        return drawn(kind, _problem(rng, shape, steps, f"float{bits}", options), arrays, *options)

    def pair(side: int, steps: int, bits: int, arrays: str, *options: str) -> Iterator[Draw]:
        p = _problem(rng, (side, side + between(rng, 1, 30)), steps, f"float{bits}", options)
        yield drawn("base", p, arrays, *options)
        height, width = (round(10**0.5 * each) for each in p.shape)
        yield drawn("tenfold", dataclasses.replace(p, shape=(height, width)), arrays, *options)

    def sides(draw: Any, low: int, high: int) -> tuple[int, int]:
        return draw(rng, low, high), draw(rng, low, high)

    def ribbon() -> tuple[int, int]:
        return between(rng, 2, 40), between(rng, 2000, 200_000 if on_gpu else 20_000)

    yield one("tiny", sides(between, 2, 48), 64, "CuPy", FEW)
    yield one("tiny", 2 * (between(rng, 2, 48),), 64, "NumPy", LOGS_START)
    yield one("prime", sides(prime, 50, 400), 32, "NumPy", SNAPSHOTS, MASK)
    yield one("skinny", ribbon(), 64, "CuPy", MODEL)
    yield one("skinny", ribbon()[::-1], 32, "CuPy")
    if not on_gpu:
        yield one("prime", sides(prime, 300, 1500), 64, "NumPy", FEW)
        yield from pair(between(rng, 200, 300), between(rng, 20, 50), 64, "NumPy", SLICES)
        return
    yield one("tiny", sides(between, 2, 48), 32, "CuPy", SLICES)
    yield one("prime", sides(prime, 100, 900), 64, "CuPy", SNAPSHOTS, SLICES)
    yield one("prime", sides(prime, 500, 2500), 32, "CuPy", MODEL, MASK)
    yield one("prime", 2 * (prime(rng, 200, 1500),), 64, "NumPy", LOGS_START)
    yield one("prime", sides(prime, 1000, 5000), 64, "CuPy", FEW)
    yield from pair(between(rng, 800, 1300), between(rng, 200, 1000), 64, "CuPy")
    yield from pair(between(rng, 800, 1300), between(rng, 100, 2000), 32, "NumPy")


def through_run(rng: np.random.Generator) -> Detour:
    """The log's own case, on another grid."""
    return Detour({"n": prime(rng, 60, 300), "t_final": float(between(rng, 5, 30))}, "log")
