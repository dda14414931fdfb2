"""Triad, c = a + s·b: SHOC's form, whose arrays are on the host, and the one in device memory."""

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
from study.gpu.bus.mapped import mapped
from study.gpu.streams import Streams, pinned
from study.shoc import opencl, reference
from study.shoc.benchmarks.common import PERIOD, host_time, kernel_time, nearby, repeated, traffic

S = np.float32(1.75)
SHOC_VALUES = 1 << 22
BLOCK = 256


@dataclass(frozen=True)
class Problem:
    size: int
    seed: int
    chunk: int = 0  # values that cross the bus at a time

    @property
    def patterns(self) -> np.ndarray:
        """Whole numbers, so that the answer is exact whether or not the operations are fused."""
        return np.random.default_rng(self.seed).integers(1 << 20, size=(2, PERIOD)).astype("f")

    def arrays(self, xp: Any = np) -> list[Array]:
        """a, b, and a c that is full of NaN."""
        a, b = (repeated(pattern, (self.size,), xp) for pattern in self.patterns)
        return [a, b, xp.full_like(a, np.nan)]

    def answer(self) -> Array:
        a, b = self.patterns
        return repeated(reference.triad(a, b, S), (self.size,), nearby())

    def chunks(self) -> list[slice]:
        return [np.s_[i : min(i + self.chunk, self.size)] for i in range(0, self.size, self.chunk)]

    def demand(self) -> dict[str, float]:
        if self.chunk:
            return {"upload": 8 * self.size, "download": 4 * self.size}
        return traffic(12 * self.size, 12 * self.size)


def _case(name: str, p: Problem, **axes: int) -> Case:
    return Case(name, axes, p, p.answer, 0, 12 * p.size, "bytes")


def cases(chunks_kib: tuple[int, ...], seed: int, size: int = SHOC_VALUES) -> Iterator[Case]:
    """SHOC's test, by the host's clock, transfers included."""
    return (_case("Triad", Problem(size, seed, 256 * kib), kib=kib) for kib in chunks_kib)


def memory_cases(arrays_kib: tuple[int, ...], seed: int) -> Iterator[Case]:
    """Arrays that are already in the memory of whatever works on them."""
    return (_case("Triad in memory", Problem(256 * kib, seed), kib=kib) for kib in arrays_kib)


def queue_triad(a: Array, b: Array, c: Array, s: Any = S) -> None:
    gpu.launch(probes.triad, gpu.blocks_for(c.size // 4, BLOCK), BLOCK, a, b, c, s)


def pipelined(name: str, queue: Callable[..., None], role: Role, *, graph: bool) -> Variant:
    """A variant made of ``queue(host, card, chunks, streams)``; host and card are (a, b, c)."""

    def prepare(case: Case) -> Trial:
        p, streams = case.problem, Streams(2)
        host, chunks = [pinned(each) for each in p.arrays()], p.chunks()
        card = [gpu.xp().zeros(p.size, np.float32) for _ in host]

        def work() -> None:
            with streams.forked():
                queue(host, card, chunks, streams)

        return host_time(gpu.capture(work) if graph else work, lambda: host[2], demand=p.demand())

    return Variant(name, prepare, role)


def _no_copies(case: Case) -> Trial:
    """One launch, whose threads read and write the host's memory across the bus."""
    p = case.problem
    a, b, c = (mapped((p.size,), np.float32) for _ in range(3))
    a.host[:], b.host[:], c.host[:] = p.arrays()
    return host_time(
        lambda: queue_triad(a.device, b.device, c.device), lambda: c.host, demand=p.demand()
    )


def _opencl_pipeline(on: opencl.Target, case: Case) -> Trial:
    p, kernel = case.problem, on.kernel("triad", "triad")
    a, b, c = (on.pinned(each) for each in p.arrays())
    queues = [on.cl.CommandQueue(on.context) for _ in range(2)]
    buffers = [[on.buffer(4 * p.chunk) for _ in range(3)] for _ in queues]

    def run() -> None:
        pending = []  # PyOpenCL waits for a copy whose event is dropped
        for i, part in enumerate(p.chunks()):
            queue, (x, y, z) = queues[i % 2], buffers[i % 2]
            pending.append(on.cl.enqueue_copy(queue, x, a[part], is_blocking=False))
            pending.append(on.cl.enqueue_copy(queue, y, b[part], is_blocking=False))
            kernel(queue, (part.stop - part.start,), None, x, y, z, S)
            pending.append(on.cl.enqueue_copy(queue, c[part], z, is_blocking=False))
            queue.flush()
        for queue in queues:
            queue.finish()

    return Trial(run, lambda: c, demand=p.demand())


NO_COPIES = Variant("no copies", _no_copies, "ours")


def variants() -> list[Variant]:
    return [opencl.variant(_opencl_pipeline), NO_COPIES]


def in_memory(name: str, queue: Callable[..., Any], role: Role = "yours") -> Variant:
    """A variant made of ``queue(a, b, c, s)``, on device arrays."""

    def prepare(case: Case) -> Trial:
        a, b, c = case.problem.arrays(gpu.xp())
        return kernel_time(lambda: queue(a, b, c, S), lambda: c, demand=case.problem.demand())

    return Variant(name, prepare, role)


def _opencl_in_memory(on: opencl.Target, case: Case) -> Trial:
    p, kernel = case.problem, on.kernel("triad", "triad4")
    a, b, c = (on.upload(each) for each in p.arrays())
    return opencl.timed(
        lambda: kernel(on.queue, (p.size // 4,), None, a, b, c, S),
        lambda: on.download(c, p.size, np.float32),
        demand=p.demand(),
    )


def memory_variants() -> list[Variant]:
    return [in_memory("CUDA", queue_triad, "ours"), opencl.variant(_opencl_in_memory)]


@numba.njit(parallel=True)
def _triad_on_cpu(a: Any, b: Any, c: Any, s: Any) -> None:
    for i in numba.prange(c.size):
        c[i] = a[i] + s * b[i]


def _cpu(case: Case) -> Trial:
    a, b, c = case.problem.arrays()
    return Trial(lambda: _triad_on_cpu(a, b, c, S), lambda: c)


CPU = Variant("CPU", _cpu, "ours", "cpu")
