"""FFT SP: forward 512-point complex64 transforms, in place."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from study import gpu
from study.bench import Case, Trial, Variant
from study.bench.cases import Role
from study.gpu.arrays import Array
from study.gpu.fft import roots
from study.shoc import cuda, fft512, opencl, peers, reference
from study.shoc.benchmarks.common import PERIOD, host_time, kernel_time, nearby, repeated, traffic
from study.shoc.kernels.fft import FIRST_PITCH, POINTS, SECOND_PITCH, THREADS

TRANSFORMS = {1: 256, 4: 65536}  # by size class
FLOPS = 5 * POINTS * 9  # the usual 5 n log₂ n, whatever is really done
TOLERANCE = 5e-7


@cache
def _pattern(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((PERIOD, 2 * POINTS), "f").view("F")


@dataclass(frozen=True)
class Problem:
    transforms: int
    seed: int
    by_host: bool  # whether the host's clock times it, launch and synchronisation included

    def signals(self, xp: Any = np) -> Array:
        return repeated(_pattern(self.seed), (self.transforms, POINTS), xp)

    def answer(self) -> Array:
        spectra = reference.fft512(_pattern(self.seed)[: self.transforms]).astype(np.complex64)
        return repeated(spectra, (self.transforms, POINTS), nearby())

    def demand(self) -> dict[str, float]:
        return traffic(held := 8 * POINTS * self.transforms, 2 * held)


def _case(name: str, p: Problem, **axes: int) -> Case:
    axes["transforms"] = p.transforms
    return Case(name, axes, p, p.answer, TOLERANCE, FLOPS * p.transforms, "flops", "l2")


def cases(size_classes: tuple[int, ...], seed: int, name: str = "FFT SP") -> Iterator[Case]:
    """SHOC's test, by the host's clock."""
    for size_class in size_classes:
        yield _case(name, Problem(TRANSFORMS[size_class], seed, True), size_class=size_class)


def sweep(transforms: tuple[int, ...], seed: int) -> Iterator[Case]:
    """The kernel alone, by the device's clock."""
    return (_case("FFT kernel", Problem(count, seed, False)) for count in transforms)


def in_place(
    name: str, plan: Callable[[Array], Callable[[], Any]], role: Role = "yours"
) -> Variant:
    """A variant made of ``plan(data)``, which returns a function that queues the transforms."""

    def prepare(case: Case) -> Trial:
        p = case.problem
        signals = p.signals(gpu.xp())
        data = signals.copy()
        options = {"reset": lambda: gpu.xp().copyto(data, signals), "demand": p.demand()}
        return (host_time if p.by_host else kernel_time)(plan(data), lambda: data, **options)

    return Variant(name, prepare, role)


def _radix8(data: Array) -> Callable[[], None]:
    return partial(cuda.plan(data), data, data)


def _opencl(on: opencl.Target, case: Case) -> Trial:
    p = case.problem
    kernel = on.kernel("fft", "radix8", FIRST_PITCH=FIRST_PITCH, SECOND_PITCH=SECOND_PITCH)
    signals, table = on.upload(p.signals()), on.upload(roots(POINTS, np.complex64))
    data = on.buffer(signals.size)
    arguments = data, table  # the kernel does not keep them alive, so `enqueue` must
    kernel.set_args(*arguments)
    shape = (THREADS * p.transforms,), (THREADS,)

    def enqueue(_alive: object = arguments) -> Any:
        return on.cl.enqueue_nd_range_kernel(on.queue, kernel, *shape)

    trial = opencl.timed(
        enqueue,
        lambda: on.download(data, (p.transforms, POINTS), np.complex64),
        reset=lambda: on.copy(data, signals),
        demand=p.demand(),
    )
    return replace(trial, clock=None) if p.by_host else trial


def variants() -> list[Variant]:
    return [
        in_place("CUDA", _radix8, "log"),
        opencl.variant(_opencl, most_on_cpu=2e9),
        in_place("cuFFT", peers.cufft_in_place, "peer"),
    ]


def _call(name: str, function: Callable[[Array], Array], role: Role, backend: str) -> Variant:
    def prepare(case: Case) -> Trial:
        on_gpu = backend == "cuda"
        signals = case.problem.signals(gpu.xp() if on_gpu else np)
        return Trial(lambda: function(signals), demand=case.problem.demand() if on_gpu else {})

    return Variant(name, prepare, role, backend)


_on_cpu = partial(fft512, backend="cpu")
CPU = _call("CPU", _on_cpu, "ours", "cpu")
CPU_SCIPY = _call("CPU scipy.fft", peers.threaded_fft, "peer", "cpu")
# Whole calls that return a new array, on data that is already where it is needed.
CALLS = [
    _call("fft512", fft512, "ours", "cuda"),
    _call("cupy.fft", lambda x: gpu.xp().fft.fft(x), "peer", "cuda"),
]
CPU_CALLS = [
    _call("CPU fft512", _on_cpu, "ours", "cpu"),
    _call("CPU numpy.fft", np.fft.fft, "peer", "cpu"),
]
