"""The filter's presets, cases and variants, as the harness takes them."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import psutil

from study import checks, gpu
from study.bench import Case, Trial, Variant
from study.bench.cases import Role
from study.filtering import correlate, cuda, peers
from study.filtering.kernels import spectral
from study.filtering.model import alternate
from study.filtering.problems import Problem
from study.gpu.arrays import Array
from study.gpu.bus import transfer
from study.gpu.cpu.threads import in_threads

SHORT_REACH = 32  # beyond this CuPy's direct sum is far behind its FFT, unless the signal is short
WIDE_REACH = 400  # beyond this a direct sum is not expected to keep up with an FFT
# Taps, passes and signs of the filters that are run on the long signal.
FILTERS = (
    *((taps, 1, "positive") for taps in (3, 9, 33, 401, 2001)),
    *((taps, passes, "positive") for taps, passes in ((3, 200), (9, 50), (41, 10), (3, 1000))),
    *((taps, passes, "alternating") for taps, passes in ((3, 100), (9, 50), (21, 20), (3, 200))),
)


@dataclasses.dataclass(frozen=True)
class Parameters:
    n: int
    passes: int
    sizes: tuple[int, ...]  # of the sweep over n
    pass_counts: tuple[int, ...]  # of the sweep over passes
    long: int  # the length for other filters and for transfers; 0 leaves them out
    block: int = 512
    on_cpu: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        least = {"n": 1, "passes": 1, "sizes": 1, "pass_counts": 1, "long": 0, "seed": 0}
        for name, bound in (least | {"block": 32}).items():
            for value in np.ravel(getattr(self, name)):
                checks.integer(name, value, bound)
        if self.block > 1024:
            raise ValueError(f"block must be at most 1024, not {self.block}")


PRESETS = {
    "quick": Parameters(1 << 18, 100, (1 << 14, 1 << 16, 1 << 18), (1, 10, 100), 1 << 20),
    "published": Parameters(
        1 << 22,
        100,
        (10_000, 300_007, 1 << 22, 30_000_001, 1 << 28),
        (1, 4, 16, 100, 200, 1000),
        1 << 28,
    ),
    "large": Parameters(1 << 28, 100, (), (), 0, on_cpu=False),
}


def fit(p: Parameters, device: gpu.Device) -> dict[str, Any]:
    """Lengths that leave room for the FFT peer on the card, and for six copies on the host."""
    largest = 1 << min(device.memory // 64, psutil.virtual_memory().total // 48).bit_length() - 1
    sizes = tuple(dict.fromkeys(min(n, largest) for n in p.sizes))
    return {"n": min(p.n, largest), "sizes": sizes, "long": min(p.long, largest)}


def stepwise(
    name: str, step: Callable[..., None], role: Role = "yours", *, graph: bool = True, most: int = 1
) -> Variant:
    """A variant made of ``step(x, y, weights)``, which launches one pass from x to y.

    With ``most`` above 1, ``step`` takes a fourth argument: how many passes to do, up to that.
    """

    def prepare(case: Case) -> Trial:
        p, xp = case.problem, gpu.xp()
        weights, y = tuple(p.weights.astype(np.float32)), xp.full_like(p.on_card, np.nan)
        whole, rest = divmod(p.passes, most)
        rounds = [(most, whole), (rest, int(rest > 0))]
        trips = list(alternate(rounds, p.on_card, y, y.copy))

        def queue() -> None:
            for passes, source, target in trips:
                step(source, target, weights, *[passes] * (most > 1))

        demand = p.demand(p.taps * p.passes, len(trips))
        return Trial(gpu.capture(queue) if graph else queue, lambda: y, demand=demand)

    return Variant(name, prepare, role)


def _demand(p: Problem, variant: str | None) -> dict[str, float]:
    """What the method that the solver picks has to do."""
    if not cuda.suits_transform(p.filter, (1, p.n, 1), variant, gpu.current_device()):
        return p.demand(p.reach + (p.passes if variant in ("tiled", "registers") else 1))
    rounds = p.filter.transform_rounds(cuda.TRANSFORM_REACH)
    tiled = sum(repeats * p.n / (1 - r.reach / spectral.POINTS) for r, repeats in rounds)
    return p.demand(0, sum(repeats for _, repeats in rounds)) | {
        "fp64": spectral.OPERATIONS * tiled
    }


def solver(backend: str, variant: str | None = None) -> Variant:
    """The whole public call, on a signal that is already where it will be filtered."""

    def prepare(case: Case) -> Trial:
        p = case.problem
        x, w = p.on_card if backend == "cuda" else p.on_host, p.weights
        return Trial(
            lambda: correlate(x, w, passes=p.passes, backend=backend, variant=variant),
            demand=_demand(p, variant) if backend == "cuda" else {},
        )

    return Variant("CPU " * (backend == "cpu") + (variant or "correlate"), prepare, "ours", backend)


def peer(name: str, signal: Array | None = None) -> Variant:
    """Another library's call. Unless given a signal, it takes the case's and may prepare for it."""
    make, backend = peers.MAKERS[name], "cpu" if name.startswith("CPU") else "cuda"
    in_turn, ahead = name.endswith("pass by pass"), signal is None

    def prepare(case: Case) -> Trial:
        p, x = case.problem, signal
        if ahead:
            x = p.on_host if backend == "cpu" or case.name == "transfer" else p.on_card
        if backend == "cpu":
            some = dataclasses.replace(p, passes=gpu.blocks_for(p.passes, 20))
            part = (some.passes / p.passes, make(x, some, ahead)) if in_turn else None
            return Trial(make(x, p, ahead), slice=part)
        trips = p.passes if in_turn else 1
        sums = 0 if name == "CuPy oaconvolve" else p.reach + trips
        bus = {} if gpu.is_device_array(x) else _both_ways(p)
        return Trial(make(x, p, ahead), demand={} if ahead else p.demand(sums, trips) | bus)

    return Variant(name, prepare, "peer", backend)


def _both_ways(p: Problem) -> dict[str, float]:
    return dict.fromkeys(("upload", "download"), p.on_host.nbytes)


def _round_trip(name: str, make: Callable[[Problem], peers.Call]) -> Variant:
    def prepare(case: Case) -> Trial:
        return Trial(make(case.problem), demand=_both_ways(case.problem))

    return Variant(name, prepare, "ours")


def _pageable(p: Problem) -> peers.Call:
    """The log's way: load all, filter, unload all, from and to ordinary memory."""
    return lambda: gpu.to_host(correlate(gpu.to_device(p.on_host), p.weights, passes=p.passes))


def _pinned(p: Problem, pieces: int) -> peers.Call:
    """The same between arrays that are already pinned, in pieces that overlap in time."""
    import cupyx

    x, y = cupyx.empty_like_pinned(p.on_host), cupyx.empty_like_pinned(p.on_host)
    x[:], y[:] = p.on_host, np.nan
    step, halo, device = gpu.blocks_for(p.n, pieces), p.reach // 2, transfer.current_queue()[0]

    def move(start: int) -> None:
        first = max(0, start - halo)
        piece, into = x[first : start + step + halo], y[start : start + step]
        with transfer.lane(device):
            card = gpu.xp().empty(piece.shape, piece.dtype)
            card.set(piece)
            result = correlate(card, p.weights, passes=p.passes)
            result[start - first : start - first + len(into)].get(out=into)

    def run() -> np.ndarray:
        list(in_threads(move, range(0, p.n, step), 4))
        return y

    return run


def _from_host(p: Problem, devices: list[int] | None = None) -> peers.Call:
    return lambda: correlate(p.on_host, p.weights, passes=p.passes, devices=devices, progress=False)


CORRELATE, CPU_CORRELATE = solver("cuda"), solver("cpu")
KERNELS = [solver("cuda", variant) for variant in reversed(cuda.VARIANTS)]
FFT, DIRECT = peer("CuPy oaconvolve"), peer("CuPy folded")
PEERS = [peer("CuPy pass by pass"), DIRECT, FFT]
CPU = [solver("cpu", "tiled"), CPU_CORRELATE]
CPU_PEERS = [
    peer("CPU SciPy pass by pass"),
    peer("CPU NumPy pass by pass"),
    peer("CPU NumPy folded"),
    peer("CPU SciPy oaconvolve"),
]
TRANSFERS = [
    FFT,
    _round_trip("pageable", _pageable),
    _round_trip("pinned", lambda p: _pinned(p, 1)),
    _round_trip("pinned, overlapped", lambda p: _pinned(p, min(32, 1 + p.n // (1 << 20)))),
    _round_trip("correlate", _from_host),
    _round_trip("four shards on one card", lambda p: _from_host(p, [0, 0, 0, 0])),
]


def log_case(p: Parameters) -> Case:
    return Problem(p.n, p.passes, seed=p.seed).case("log")


def sweeps(p: Parameters) -> Iterator[tuple[Case, list[Variant]]]:
    """Every case besides the log's, with the variants that are raced on it."""
    problems = [("size", n, p.passes, 3, "positive") for n in p.sizes]
    problems += [("passes", p.n, passes, 3, "positive") for passes in p.pass_counts]
    problems += [("filters", p.long, passes, t, signs) for t, passes, signs in FILTERS if p.long]
    for name, *facts in problems:
        problem = Problem(*facts, seed=p.seed)  # type: ignore[arg-type, misc]
        variants = [CORRELATE, FFT]
        if problem.reach <= SHORT_REACH or name == "size" and problem.n <= 8 * p.n:
            variants.append(DIRECT)
        if problem.reach > WIDE_REACH and name == "filters":
            variants.append(solver("cuda", "folded"))
        if p.on_cpu and problem.n <= 4 * p.n:
            variants += [CPU_CORRELATE, CPU_PEERS[-1]]
        if p.on_cpu and problem.n <= 4 * p.n and problem.reach <= SHORT_REACH:
            variants.append(CPU_PEERS[-2])
        yield problem.case(name), variants
        _release()
    for n in sorted({p.n, p.long}) if p.long else ():
        yield Problem(n, p.passes, seed=p.seed).case("transfer"), TRANSFERS


def _release() -> None:
    """Free the FFT plans, each with a work area as large as the signal, and the idle memory."""
    if gpu.available() and not gpu.SIMULATED:
        gpu.xp().fft.config.get_plan_cache().clear()
        gpu.xp().get_default_memory_pool().free_all_blocks()
