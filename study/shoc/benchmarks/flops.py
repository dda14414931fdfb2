"""Max SP Flops: chains of additions, multiplications or FMAs, with no memory traffic."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from study import gpu
from study.bench import Case, Trial, Variant
from study.bench.cases import Role
from study.gpu import probes
from study.gpu.arrays import Array
from study.gpu.maths import prefer_wide_vectors
from study.gpu.probes import UNROLL, multiply_add
from study.shoc import opencl, peers, reference
from study.shoc.benchmarks.common import PERIOD, kernel_time, nearby, repeated

# Every step moves a value by at least three times the tolerance, so none can be left out.
A, B, TOLERANCE = 1 + 2.0**-15, 2.0**-14, 1e-5
# The flops of each operation, and the a and b with which a·x + b replays it.
OPERATIONS = {"add": (1, 1, B), "multiply": (1, A, 0), "multiply_add": (2, A, B)}
BLOCK = 256


@dataclass(frozen=True)
class Problem:
    operation: str
    chains: int
    threads: int
    rounds: int
    seed: int

    @property
    def arguments(self) -> tuple[Any, ...]:
        return np.float32(A), np.float32(B), np.int32(self.rounds)

    @property
    def macros(self) -> dict[str, Any]:
        return {"OPERATION": self.operation, "CHAINS": self.chains, "UNROLL": UNROLL}

    @property
    def instructions(self) -> int:
        return self.threads * self.chains * self.rounds * UNROLL

    def values(self, xp: Any = np, steps: int = 0) -> Array:
        start = 1 + np.random.default_rng(self.seed).random(PERIOD, np.float32)
        _, a, b = OPERATIONS[self.operation]
        return repeated(reference.chain(start, a, b, steps), (self.chains, self.threads), xp)

    def answer(self) -> Array:
        return self.values(nearby(), self.rounds * UNROLL)


def cases(threads: int, operations: int, chains: tuple[int, ...], seed: int) -> Iterator[Case]:
    """Each thread does about this many operations, shared between its chains."""
    for operation, (flops, _, _) in OPERATIONS.items():
        for count in chains:
            p = Problem(operation, count, threads, max(1, operations // count // UNROLL), seed)
            axes = {"operation": operation, "chains": count}
            yield Case(
                "Max SP Flops", axes, p, p.answer, TOLERANCE, flops * p.instructions, "flops"
            )


def _on_gpu(name: str, queue: Callable[[Problem, Array], None], role: Role) -> Variant:
    def prepare(case: Case) -> Trial:
        p = case.problem
        start = p.values(gpu.xp())
        values = start.copy()
        return kernel_time(
            lambda: queue(p, values),
            lambda: values,
            reset=lambda: gpu.xp().copyto(values, start),
            demand={"fp32": p.instructions},
        )

    return Variant(name, prepare, role)


def _numba(p: Problem, values: Array) -> None:
    kernel = probes.chains_of(getattr(probes, p.operation), p.chains)
    gpu.launch(kernel, p.threads // BLOCK, BLOCK, values, *p.arguments)


def _cuda_c(p: Problem, values: Array) -> None:
    peers.cuda_c("chains", **p.macros)((p.threads // BLOCK,), (BLOCK,), (values, *p.arguments))


def _opencl(on: opencl.Target, case: Case) -> Trial:
    p = case.problem
    kernel, start = on.kernel("chains", "chains", **p.macros), on.upload(p.values())
    values = on.buffer(start.size)
    return opencl.timed(
        lambda: kernel(on.queue, (p.threads,), (BLOCK,), values, *p.arguments),
        lambda: on.download(values, (p.chains, p.threads), np.float32),
        reset=lambda: on.copy(values, start),
        demand={"fp32": p.instructions},
    )


@numba.njit(parallel=True)
def _chains_on_cpu(tiles: Any, a: Any, b: Any, rounds: Any) -> None:
    """A tile stays in the L1 cache, and its values fill the vector lanes."""
    for i in numba.prange(len(tiles)):
        prefer_wide_vectors()
        tile = tiles[i]
        for _ in range(rounds):
            for k in range(tile.size):
                x = tile[k]
                for _ in range(UNROLL):
                    x = multiply_add(x, a, b)
                tile[k] = x


def _cpu(case: Case) -> Trial:
    """For the cases of multiply_add."""
    p = case.problem
    start = p.values()
    values = start.copy()
    return Trial(
        lambda: _chains_on_cpu(values.reshape(-1, BLOCK), *p.arguments),
        lambda: values,
        lambda: np.copyto(values, start),
    )


def variants() -> list[Variant]:
    return [
        _on_gpu("CUDA", _numba, "log"),
        opencl.variant(_opencl, most_on_cpu=2e9),
        _on_gpu("CUDA C", _cuda_c, "peer"),
    ]


CPU = Variant("CPU", _cpu, "ours", "cpu")
