"""Measures an experiment's draws: each public call beside its peers, cold and warm."""

import contextlib
import dataclasses
import tracemalloc
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from study import catalogue, gpu
from study.bench import timing
from study.bench.cases import Trial
from study.bench.draws import Draw
from study.bench.run import Measurements
from study.gpu import launching
from study.gpu.bus.mailbox import Mailboxes

PLACES = {"cuda": "GPU", "cpu": "CPU"}


@dataclasses.dataclass(frozen=True)
class Parameters:
    seed: int


def generator(seed: int, name: str, part: str) -> np.random.Generator:
    """Each experiment and part has its own stream, so running fewer changes no sizes."""
    return np.random.default_rng([seed, *f"{name} {part}".encode()])


def axes(draw: Draw) -> dict[str, str]:
    """The columns that tell a draw from the others of its function."""
    backend, arrays, dtype = draw.way
    job = {"kind": draw.kind, "size": draw.size, "options": draw.options}
    return job | {"on": PLACES[backend], "arrays": arrays, "dtype": dtype}


@contextlib.contextmanager
def _fresh_pool() -> Iterator[Callable[[], int]]:
    """Yields the size of a new pool for all threads. It keeps what is freed, so that is a peak."""
    cuda = gpu.xp().cuda
    Mailboxes.forget()  # or the job would not have to allocate what an earlier one left
    gpu.xp().get_default_memory_pool().free_all_blocks()
    pool, usual = cuda.MemoryPool(), cuda.get_allocator()
    cuda.set_allocator(pool.malloc)
    try:
        yield pool.total_bytes
    finally:
        cuda.set_allocator(usual)
        pool.free_all_blocks()


def costs(trial: Trial, on_gpu: bool) -> dict[str, tuple[float, str]]:
    """The first call's time, as if no kernel had been compiled yet, and peak memory."""
    kernels = launching.ledger()
    with _fresh_pool() if on_gpu else contextlib.nullcontext(lambda: 0) as pooled:
        seconds = timing.once(trial.run, trial.reset)[0] + launching.seconds_spared(kernels)
        device = pooled()
    tracemalloc.start()  # only now, or it would slow the compiler and count its memory
    try:
        timing.once(trial.run, trial.reset)
        host = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return {"cold call": (seconds, "s"), "host memory": (host, "B"), "device memory": (device, "B")}


class Survey(Measurements):
    """One experiment's draws on one back end. Given ``kinds``, it takes only those."""

    def __init__(self, name: str, backend: str, seed: int, kinds: Sequence[str] = ()):
        overrides = {"kinds": list(kinds)} if kinds else {}
        super().__init__(name, catalogue.UNTUNED + backend, Parameters(seed), overrides)
        self.backend, self.kinds = backend, kinds
        if backend == "cuda":
            self.measure_ceilings()

    def draws(self) -> Iterator[Draw]:
        rng = generator(self.parameters.seed, self.name, self.backend)
        for draw in catalogue.room(self.name, "untuned").draws(rng, self.backend):
            if not self.kinds or draw.kind in self.kinds:
                yield draw

    def take(self, draw: Draw) -> None:
        """Check and time a draw, and note its other costs."""
        job, where = draw.build(), axes(draw)
        with timing.machine_lock():
            trial = job.ours.prepare(job.case)
            found = costs(trial, self.backend == "cuda") | {"data": (job.data, "B")}
        case = dataclasses.replace(job.case, name=draw.function, axes=where)
        self.race(case, [dataclasses.replace(job.ours, prepare=lambda _: trial), *job.peers])
        for quantity, (value, unit) in found.items():
            self.note(draw.function, job.ours.name, quantity, value, unit, **where)
