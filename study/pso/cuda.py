"""The GPU back end. A short call is all Python's time, so it makes as few CuPy arrays as it can."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from study import gpu
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.bus import arena
from study.gpu.bus.mailbox import clear
from study.gpu.bus.windows import download
from study.gpu.prepared import Count, Prepared, Slot
from study.pso import launches
from study.pso.kernels import scatter
from study.pso.kernels.resident import resident
from study.pso.kernels.streaming import streaming
from study.pso.kernels.teamed import teamed
from study.pso.swarm import Swarm

KERNELS: dict[str, Any] = {"resident": resident, "streaming": streaming, "teams": teamed}
KERNELS["solo"] = partial(teamed, alone=True)
VARIANTS = tuple(KERNELS)
SMALL_BLOCK = 384  # threads; it leaves a scorer the registers to overlap several coordinates
FEW = 8192  # coordinates; no more come back with the values, whether or not they are needed
POST, BYTE = 16, np.dtype(np.uint8)


@lru_cache(64)
def _scatter(card: int, shape: Any, edges: Any, box: Any, real: Any) -> Prepared:
    (swarms, particles, _), (pairs, _, pitch) = shape, box
    blocks = blocks_for(swarms * particles * blocks_for(pitch, 2), scatter.THREADS)
    args = (Slot(edges[-1], BYTE), edges, swarms, particles, pitch, pairs)
    return Prepared(scatter.scatter(real.type), blocks, scatter.THREADS, *args)


@lru_cache(64)
def _flight(card: int, kernel: Any, launch: Any, frame: Any, size: int, real: Any) -> Prepared:
    """The launch for an objective that has no arguments."""
    args = (Slot(frame[0][-1], BYTE), Slot(size, real), Count, frame, launch.plan, ())
    return Prepared(kernel, launch.grid, launch.block, *args, **launch.options)


class Engine:
    """Advances swarms that live in device memory."""

    def __init__(self, swarm: Swarm, objective: Any, variant: str | None):
        shape, totals, device = swarm.shape, objective.totals, gpu.current_device()
        work = max(shape[2], objective.longest)
        if variant is None:
            variant = launches.preferred(shape[1:], swarm.box.itemsize, totals, work, device)
            if variant == "teams" and not objective.is_shared(swarm.box.dtype):
                variant = None
        launch = launches.choose_launch(shape, swarm.box.itemsize, totals, work, device, variant)
        self.swarm, self.launch, self.variant = swarm, launch, launch.variant
        function, self.args = objective.on("cuda", swarm.box.dtype, teamed=variant == "teams")
        is_roomy = launch.block[0] <= SMALL_BLOCK and shape[0] <= 2 * device.multiprocessors
        if self.variant == "resident" and not totals and is_roomy:
            self.kernel = resident(function, launch.width, SMALL_BLOCK)
        else:
            self.kernel = KERNELS[self.variant](function, launch.width)
        # A piece of the run reads about 10¹⁰ values.
        reads = max(shape[0] * shape[1], 64 if variant == "teams" else 4096) * work
        self.quantum = max(1, min(10**10 // reads, 16384 if totals else 1024))
        self.card = 0 if gpu.SIMULATED else swarm.memory.data.device_id
        self.edges = edges = swarm.edges
        arena.place(swarm.memory, edges[3], swarm.box)
        arena.place(swarm.memory, edges[4], swarm.seeds)

    def scatter(self) -> None:
        swarm = self.swarm
        _scatter(self.card, swarm.shape, self.edges, swarm.box.shape, swarm.box.dtype)(swarm.memory)

    def queue(self, begin: int, count: int) -> Array:
        """Launch ``count`` iterations, and return the array that they report to."""
        swarm, launch, real = self.swarm, self.launch, self.swarm.box.dtype
        each = POST // real.itemsize
        board = each * blocks_for(swarm.shape[0] * (count + swarm.shape[2]), each)
        report = gpu.xp().empty(board + each * launch.posts, real)
        if launch.posts:
            clear(report[board:])
        frame = (self.edges, board, count, swarm.topology == "ring")
        if self.args:
            args = (swarm.memory, report, begin, frame, launch.plan, self.args)
            gpu.launch(self.kernel, launch.grid, launch.block, *args, **launch.options)
        else:
            _flight(self.card, self.kernel, launch, frame, report.size, real)(
                swarm.memory, report, begin
            )
        return report

    def advance(self, begin: int, count: int) -> np.ndarray:
        """Run iterations from ``begin``, and return each swarm's best value after each."""
        (swarms, _, size), self.report = self.swarm.shape, self.queue(begin, count)
        split, stop = swarms * count, swarms * (count + size)
        self.span = slice(split, stop)
        self.fetched = download(self.report[: stop if swarms * size <= FEW else split])
        return self.fetched[:split].reshape(swarms, count)

    def points(self) -> np.ndarray:
        """Each swarm's best point, in a new array."""
        near = self.fetched[self.span]
        flat = near.copy() if len(near) else download(self.report[self.span])
        return flat.reshape(-1, self.swarm.shape[2])

    def points_on_device(self) -> Array:
        return self.report[self.span].reshape(-1, self.swarm.shape[2])
