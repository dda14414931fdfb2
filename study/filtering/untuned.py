"""Signals, filters and options that no kernel was tuned for, each beside its peers."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from study.bench.draws import Detour, Draw, Job, Kind, Way, between, prime
from study.filtering import correlate, experiment
from study.filtering.model import MODES
from study.filtering.problems import Problem

Range = tuple[int, int]


def _filter(rng: np.random.Generator, taps: Range, passes: Range, **fixed: Any) -> Problem:
    """Half of the filters are as a smoother usually is: centred, and with reflecting ends."""
    count, usual = between(rng, *taps), rng.random() < 0.5
    drawn: dict[str, Any] = {
        "taps": count | 1 if usual else count,
        "passes": between(rng, *passes),
        "signs": str(rng.choice(["positive", "alternating"], p=[0.7, 0.3])),
        "mode": "reflect" if usual else str(rng.choice(MODES)),
        "origin": 0 if usual else int(rng.integers(-(count // 2), (count + 1) // 2)),
        "seed": int(rng.integers(1 << 30)),
    }
    return Problem(1, **drawn | fixed)


def _peers(p: Problem, backend: str) -> list[str]:
    """Those that give this answer, less the ones that are sure to be far behind another."""
    folds, flat = p.filter.keeps_extension, len(p.shape) == 1
    fft = folds and p.reach >= 8
    direct = folds and not (fft and p.reach > experiment.SHORT_REACH and p.size * p.reach > 2e9)
    if backend == "cuda":
        wanted = {"CuPy pass by pass": not folds, "CuPy folded": direct, "CuPy oaconvolve": fft}
    else:
        wanted = {
            "CPU SciPy pass by pass": not folds,
            "CPU NumPy pass by pass": flat and p.passes > 1,
            "CPU SciPy folded": direct,
            "CPU NumPy folded": direct and flat,
            "CPU SciPy oaconvolve": fft,
        }
    return [name for name, raced in wanted.items() if raced]


def _job(p: Problem, way: Way, options: dict[str, Any]) -> Job:
    x = p.on_card if way.arrays == "CuPy" else p.on_host
    call = partial(correlate, x, p.weights, **options, backend=way.backend)
    ours = way.variant("correlate", "ours", call)
    peers = [experiment.peer(name, x) for name in _peers(p, way.backend)]
    return Job(p.case("correlate"), ours, peers, 2 * x.nbytes)


def _draw(kind: Kind, way: Way, p: Problem, shape: tuple[int, ...], axis: int, **more: Any) -> Draw:
    sides = {"before": shape[:axis], "n": shape[axis], "after": shape[axis + 1 :]}
    p = dataclasses.replace(p, **sides, dtype=way.dtype)  # type: ignore[arg-type]
    options = {"passes": p.passes, "mode": p.mode, "origin": p.origin, "axis": axis}
    usual = {"passes": 1, "mode": "reflect", "origin": 0, "axis": len(shape) - 1}
    options = {key: value for key, value in options.items() if value != usual[key]} | more
    words = [f"{p.taps} taps" + " of mixed sign" * (p.signs != "positive")]
    words += [f"{key}={value}" for key, value in options.items()]
    size = " × ".join(f"{side:,}" for side in shape)
    return Draw("correlate", kind, size, ", ".join(words), way, partial(_job, p, way, options))


def _pair(way: Way, p: Problem, n: int) -> Iterator[Draw]:
    yield _draw("base", way, p, (n,), 0)
    yield _draw("tenfold", way, p, (10 * n,), 0)


def _on_gpu(rng: np.random.Generator) -> Iterator[Draw]:
    single, double, host_single, host_double = (
        Way("cuda", arrays, real) for arrays in ("CuPy", "NumPy") for real in ("float32", "float64")
    )
    any_filter = partial(_filter, rng)
    for way, passes in ((single, (1, 1)), (double, (2, 200)), (host_double, (1, 20))):
        yield _draw("tiny", way, any_filter((2, 9), passes), (between(rng, 2, 3000),), 0)
    for way, p, most in (
        (single, any_filter((10, 400), (1, 1)), 3e7),
        (double, any_filter((2, 25), (2, 40), signs="alternating"), 1e7),
        (single, any_filter((200, 2000), (1, 3)), 3e6),
        (host_single, any_filter((2, 30), (1, 30)), 3e6),
    ):
        yield _draw("prime", way, p, (prime(rng, 1e5, most),), 0)
    split = (prime(rng, 1e6, 1e7),)
    yield _draw("prime", host_double, any_filter((2, 9), (1, 50)), split, 0, devices=[0, 0])
    cube = tuple(prime(rng, 40, 400) for _ in range(3))
    yield _draw("prime", single, any_filter((2, 30), (1, 10)), cube, int(rng.integers(3)))
    for way, order, axis in ((single, 1, 0), (single, 1, 1), (double, -1, 0)):
        shape = (between(rng, 1e5, 1e6), between(rng, 2, 30))[::order]
        yield _draw("skinny", way, any_filter((2, 15), (1, 12)), shape, axis)
    yield from _pair(single, any_filter((3, 5), (50, 100)), between(rng, 3e6, 6e6))


def _on_cpu(rng: np.random.Generator) -> Iterator[Draw]:
    single, double = (Way("cpu", "NumPy", real) for real in ("float32", "float64"))
    any_filter = partial(_filter, rng)
    yield _draw("tiny", double, any_filter((2, 9), (1, 4)), (between(rng, 2, 3000),), 0)
    yield _draw("prime", single, any_filter((10, 400), (1, 1)), (prime(rng, 1e4, 1e6),), 0)
    yield _draw("prime", single, any_filter((400, 20_000), (1, 1)), (prime(rng, 3e4, 1e6),), 0)
    mixed = any_filter((2, 25), (2, 40), signs="alternating")
    yield _draw("prime", double, mixed, (prime(rng, 1e4, 1e6),), 0)
    for way, axis in ((double, 0), (single, 1)):
        shape = (between(rng, 1e4, 1e5), between(rng, 2, 30))[:: rng.choice([1, -1])]
        yield _draw("skinny", way, any_filter((2, 15), (1, 12)), shape, axis)
    yield from _pair(single, any_filter((3, 5), (50, 100)), between(rng, 2e5, 5e5))


def draws(rng: np.random.Generator, backend: str) -> Iterator[Draw]:
    return _on_gpu(rng) if backend == "cuda" else _on_cpu(rng)


def through_run(rng: np.random.Generator) -> Detour:
    drawn = {"n": prime(rng, 1e5, 1e6), "passes": between(rng, 10, 200)}
    return Detour(drawn | {"sizes": (), "pass_counts": (), "long": 0}, "log")
