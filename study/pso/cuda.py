"""The GPU back end: chooses a kernel and its launch shape from the swarm and the card."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import Device, blocks_for
from study.gpu.arrays import Array
from study.gpu.warp import WARP
from study.pso.functions import Separable
from study.pso.kernels import scatter
from study.pso.kernels.chunks import MOST_ROWS, MOST_THREADS, STATIC_SHARED, Job, Plan
from study.pso.kernels.resident import resident
from study.pso.kernels.streaming import streaming
from study.pso.model import pitch_of
from study.pso.swarm import Swarm

KERNELS = {"resident": resident, "streaming": streaming}
VARIANTS = tuple(KERNELS)
ONE_BLOCK = 896  # chunks; a swarm of no more is faster with no barrier between blocks
FEWEST_CHUNKS = 256  # to a block, where several share a swarm
SMALL_BLOCK = 384  # threads; it leaves a scorer the registers to overlap several coordinates
NARROW = 64  # chunks; a streamed particle of no more has a lane for each
WIDEST_HELD = 256  # chunks of a resident particle; one thread has to combine their totals


class Launch(NamedTuple):
    variant: str
    plan: Plan
    width: int  # coordinates in a chunk
    blocks: int  # to a swarm
    threads: int
    shared: int  # bytes


def whole_warps(threads: int) -> int:
    return WARP * blocks_for(threads, WARP)


def share_of(particles: int, chunks: int, swarms: int, device: Device) -> int:
    """Particles to a block. Blocks that share a swarm must all run at once, and meet slowly."""
    if particles * chunks <= ONE_BLOCK or not device.cooperative:
        return particles
    blocks = min(device.multiprocessors // swarms, blocks_for(particles * chunks, FEWEST_CHUNKS))
    return blocks_for(particles, max(1, blocks))


def choose_lanes(chunks: int, share: int) -> int:
    """The band that covers a block's share in the fewest turns. Whole warps read whole lines."""

    def cost(lanes: int) -> tuple[int, int]:
        turns = blocks_for(chunks, lanes) * blocks_for(share, MOST_THREADS // lanes)
        return turns, abs(lanes - 8 * WARP)

    widths = [*range(WARP, min(chunks, MOST_THREADS + 1), WARP), min(chunks, MOST_THREADS)]
    return min(widths, key=cost)


def resident_threads(chunks: int, share: int) -> int:
    """Movers, scorers and the warp that holds the election."""
    return whole_warps(share * chunks) + whole_warps(share) + WARP


def can_hold(chunks: int, share: int) -> bool:
    return chunks <= WIDEST_HELD and resident_threads(chunks, share) <= MOST_THREADS


@lru_cache(256)
def choose_launch(
    shape: tuple[int, int, int], itemsize: int, totals: int, device: Device, variant: str | None
) -> Launch:
    """``totals`` is that of a separable objective, or 0 for one that needs the whole point."""
    (swarms, particles, dimensions), pitch = shape, pitch_of(shape[2])
    width = min(pitch, 16 // itemsize)
    chunks, share = pitch // width, share_of(particles, pitch // width, swarms, device)
    # Lanes fix the order of a sum, so they must not depend on the number of swarms.
    lanes, partials, alone = chunks, chunks, share_of(particles, chunks, 1, device)
    if chunks > NARROW and not can_hold(chunks, alone):
        lanes, partials = choose_lanes(chunks, alone), 1
    stride = (totals * lanes or pitch) | 1
    room = (device.shared_per_block - STATIC_SHARED) // itemsize
    fits = can_hold(chunks, share) and share * stride <= room
    if variant == "resident" and not fits:
        raise ValueError(f"variant 'resident' cannot hold {particles} × {dimensions} on this GPU")
    if fits and variant != "streaming":
        variant, bands, rows, threads = "resident", share, share, resident_threads(chunks, share)
    else:
        if not totals and room // stride < min(share, 2 * WARP):
            stride = 0  # a tile of so few points would leave too few threads scoring
        rows = blocks_for(share, blocks_for(share, min(MOST_ROWS, room // max(stride, 1))))
        bands = min(MOST_THREADS // lanes, rows)
        variant, threads = "streaming", whole_warps(max(lanes * bands, rows))
    sizes = (particles, dimensions, pitch, lanes, partials, bands, share, rows, stride)
    plan, shared = Plan(*map(np.int32, sizes)), max(1, rows * stride) * itemsize
    return Launch(variant, plan, width, blocks_for(particles, share), threads, shared)


def elements_in(args: Any) -> int:
    return sum(map(elements_in, args)) if isinstance(args, tuple) else getattr(args, "size", 1)


class Engine:
    """Advances swarms that live in device memory."""

    def __init__(self, swarm: Swarm, objective: Any, args: tuple[Any, ...], variant: str | None):
        totals = objective.totals if isinstance(objective, Separable) else 0
        problem = (swarm.shape, swarm.box.itemsize, totals)
        self.launch = choose_launch(*problem, gpu.current_device(), variant)
        self.swarm, self.args, self.variant = swarm, args, self.launch.variant
        self.kernel = KERNELS[self.variant](objective, self.launch.width)
        if self.variant == "resident" and not totals and self.launch.threads <= SMALL_BLOCK:
            self.kernel = resident(objective, self.launch.width, SMALL_BLOCK)
        self.box, self.seeds = gpu.to_device(swarm.box.ravel()), gpu.to_device(swarm.seeds)
        self.board = gpu.xp().zeros(4 * swarm.shape[0] * self.launch.blocks, np.int64)
        # About 10¹⁰ values read, counting every array argument once for each particle.
        reads = swarm.shape[2] + elements_in(args)
        work = max(swarm.shape[0] * swarm.shape[1], 4096) * reads
        self.quantum = max(1, min(10**10 // work, 16384 if totals else 1024))

    def scatter(self) -> None:
        (swarms, particles, _), pitch = self.swarm.shape, self.swarm.box.shape[1]
        blocks = blocks_for(swarms * particles * pitch // 2, scatter.THREADS)
        args = (self.swarm.state, self.box, self.seeds, particles, pitch)
        gpu.launch(scatter.scatter, blocks, scatter.THREADS, *args)

    def _arguments(self, begin: int, count: int) -> tuple[Array, tuple[Any, ...]]:
        (swarms, _, size), ring = self.swarm.shape, self.swarm.topology == "ring"
        report = gpu.xp().empty((swarms, count + size), self.box.dtype)
        job = Job(np.int32(begin), np.int32(begin + count), ring, self.board, report)
        return report, (self.swarm.state, self.box, self.seeds, self.launch.plan, job, self.args)

    def compile(self) -> None:
        args = self._arguments(0, 0)[1]
        gpu.resident_blocks(self.kernel, self.launch.threads, *args, shared=self.launch.shared)

    def advance(self, begin: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Run iterations from ``begin``. Returns each swarm's best values, and its best point."""
        (report, args), (*_, blocks, threads, shared) = self._arguments(begin, count), self.launch
        grid = (len(self.seeds), blocks)
        gpu.launch(self.kernel, grid, threads, *args, shared=shared, together=blocks > 1)
        report = gpu.to_host(report)
        return report[:, :count], report[:, count:].copy()
