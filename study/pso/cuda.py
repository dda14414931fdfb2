"""The GPU back end: chooses a launch shape from the swarm and the card."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import Device, blocks_for
from study.gpu.arrays import Array
from study.gpu.warp import WARP
from study.pso.functions import Separable
from study.pso.kernels import scatter
from study.pso.kernels.resident import MOST_ROWS, MOST_THREADS, STATIC_SHARED, Plan, resident
from study.pso.model import pitch_of
from study.pso.swarm import Swarm

VARIANTS = ("resident",)
KNOBS = dict(threads=512, per_sm=2, alone=1024, least=128, stage=1.0, lanes=0, width=0)


class Launch(NamedTuple):
    plan: Plan
    width: int  # coordinates that a lane moves at a time
    blocks: int  # to a swarm
    threads: int
    shared: int  # bytes


def choose_lanes(chunks: int, share: int, threads: int) -> int:
    """The band width that takes the fewest turns over a block's share, then the narrowest."""

    def turns(lanes: int) -> float:
        return blocks_for(chunks, lanes) * blocks_for(share, threads // lanes) + lanes / 256

    return min(range(min(chunks, WARP), min(chunks, threads) + 1), key=turns)


@lru_cache(256)
def choose_launch(shape: tuple[int, int, int], itemsize: int, totals: int, device: Device) -> Launch:
    """``totals`` is that of a separable objective, or 0 for one that needs the whole point."""
    (swarms, particles, dimensions), pitch = shape, pitch_of(shape[2])
    K = KNOBS
    width = K["width"] or min(pitch, 16 // itemsize)
    chunks = pitch // width
    room = K["per_sm"] * device.multiprocessors if device.cooperative else 1
    threads = K["threads"]
    wanted = 1 if particles * chunks <= K["alone"] else blocks_for(particles * chunks, K["least"])
    lanes = K["lanes"] or choose_lanes(chunks, blocks_for(particles, min(room, wanted)), threads)
    share = blocks_for(particles, max(1, min(room // swarms, wanted)))
    space = int(K["stage"] * (device.shared_per_block // K["per_sm"] - STATIC_SHARED - 1024)) // itemsize
    stride = (totals * lanes or pitch) | 1
    if not totals and space // stride < min(share, WARP):
        stride = 0
    most = min(MOST_ROWS, threads, space // max(stride, 1))
    rows = blocks_for(share, blocks_for(share, most))
    bands = min(threads // lanes, rows)
    plan = Plan(*map(np.int32, (particles, dimensions, pitch, lanes, bands, share, rows, stride)))
    threads = WARP * blocks_for(max(lanes * bands, rows), WARP)
    return Launch(plan, width, blocks_for(particles, share), threads, max(1, rows * stride) * itemsize)


class Engine:
    """Advances swarms that live in device memory."""

    def __init__(self, swarm: Swarm, objective: Any, args: tuple[Any, ...], variant: str | None = None):
        totals = objective.totals if isinstance(objective, Separable) else 0
        self.launch = choose_launch(swarm.shape, swarm.box.itemsize, totals, gpu.current_device())
        self.swarm, self.kernel, self.variant = swarm, resident(objective, self.launch.width), "resident"
        self.args = args
        self.box, self.seeds = gpu.to_device(swarm.box.ravel()), gpu.to_device(swarm.seeds)
        # About 10¹⁰ values read, counting every array argument once for each particle.
        reads = swarm.shape[2] + sum(getattr(arg, "size", 1) for arg in args)
        work = max(swarm.shape[0] * swarm.shape[1], 4096) * reads
        self.quantum = max(1, min(10**10 // work, 16384 if totals else 1024))
        posts = 2 * swarm.shape[0] * self.launch.blocks
        self.posts = gpu.xp().empty(posts, swarm.box.dtype), gpu.xp().empty(posts, np.int32)

    def scatter(self) -> None:
        state, pitch = self.swarm.state, self.swarm.box.shape[1]
        blocks = blocks_for(state.velocities.size // 2, scatter.THREADS)
        args = (state, self.box, self.seeds, self.swarm.shape[1], pitch)
        gpu.launch(scatter.scatter, blocks, scatter.THREADS, *args)

    def _arguments(self, begin: int, count: int) -> tuple[Array, tuple[Any, ...]]:
        swarms, _, size = self.swarm.shape
        report = gpu.xp().empty((swarms, count + size), self.box.dtype)
        shared_by_blocks = self.launch.blocks > 1
        arrivals = gpu.xp().zeros(WARP * swarms, np.int32) if shared_by_blocks else self.posts[1]
        job = (report, np.int32(begin), np.int32(count), self.swarm.topology == "ring")
        swarm = (self.swarm.state, self.box, self.seeds, self.launch.plan)
        return report, (*swarm, (*self.posts, arrivals), job, self.args)

    def compile(self) -> None:
        args = self._arguments(0, 0)[1]
        gpu.resident_blocks(self.kernel, self.launch.threads, *args, shared=self.launch.shared)

    def advance(self, begin: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Run iterations from ``begin``. Returns each swarm's best values, and its best point."""
        (report, args), (_, _, blocks, threads, shared) = self._arguments(begin, count), self.launch
        grid = (len(self.seeds), blocks)
        gpu.launch(self.kernel, grid, threads, *args, shared=shared, together=blocks > 1)
        report = gpu.to_host(report)
        return report[:, :count], report[:, count:].copy()
