"""Bus Speed Download and Readback: one copy from or to pinned memory, by the device's clock."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import cuda

from study import gpu
from study.bench import Case, Trial, Variant
from study.gpu.streams import pinned, transfer
from study.shoc import opencl
from study.shoc.benchmarks.common import kernel_time, nearby

# SHOC downloads *to* the card. The ceilings name the two directions from the host's side.
CEILINGS = {"Bus Speed Download": "upload", "Bus Speed Readback": "download"}


@dataclass(frozen=True)
class Problem:
    values: np.ndarray  # int32, each different from the rest and from zero
    ceiling: str

    @property
    def to_card(self) -> bool:
        return self.ceiling == "upload"

    @property
    def demand(self) -> dict[str, float]:
        return {self.ceiling: self.values.nbytes}

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """What the host and the card hold before the copy."""
        blank = np.zeros(self.values.shape, self.values.dtype)
        return (self.values, blank) if self.to_card else (blank, self.values)

    def answer(self) -> np.ndarray:
        return nearby().asarray(self.values)


def cases(sizes_kib: tuple[int, ...]) -> Iterator[Case]:
    values = np.arange(1, 1 + 256 * max(sizes_kib, default=0), dtype=np.int32)
    for name, ceiling in CEILINGS.items():
        for kib in sizes_kib:
            p = Problem(values[: 256 * kib], ceiling)
            yield Case(name, {"kib": kib}, p, p.answer, 0, p.values.nbytes, "bytes")


def numba_copy(case: Case) -> Trial:
    """Numba's own device array. Naming a stream makes its copies asynchronous."""
    p, stream = case.problem, cuda.stream() if gpu.SIMULATED else cuda.legacy_default_stream()
    on_host, on_card = p.ends()
    host, card = pinned(on_host), cuda.to_device(on_card)
    if p.to_card:
        return kernel_time(
            lambda: card.copy_to_device(host, stream), card.copy_to_host, demand=p.demand
        )
    return kernel_time(lambda: card.copy_to_host(host, stream), lambda: host, demand=p.demand)


def _cuda_c(case: Case) -> Trial:
    """``cudaMemcpyAsync``, as the ceilings call it."""
    p = case.problem
    on_host, on_card = p.ends()
    host, card = pinned(on_host), gpu.xp().array(on_card)
    target, source = (card, host) if p.to_card else (host, card)
    return kernel_time(lambda: transfer(target, source), lambda: target, demand=p.demand)


def _opencl(on: opencl.Target, case: Case) -> Trial:
    p = case.problem
    on_host, on_card = p.ends()
    host, card = on.pinned(on_host), on.upload(on_card)
    target, source = (card, host) if p.to_card else (host, card)
    return opencl.timed(
        lambda: on.cl.enqueue_copy(on.queue, target, source, is_blocking=False),
        lambda: on.download(card, host.shape, host.dtype) if p.to_card else host,
        demand=p.demand,
    )


def variants() -> list[Variant]:
    return [
        Variant("CUDA", numba_copy, "log"),
        opencl.variant(_opencl),
        Variant("CUDA C", _cuda_c, "peer"),
    ]
