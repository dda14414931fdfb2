"""Chooses a kernel and its launch shape, from the swarm and the card.

Whatever fixes the order of a sum must not depend on the number of swarms, so that each of many
swarms gives the bits that it would alone.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from study.gpu import Device, blocks_for, teams
from study.gpu.warp import WARP
from study.pso.kernels.chunks import MOST_ROWS, MOST_THREADS, STATIC_SHARED, Plan
from study.pso.kernels.teamwork import Teams
from study.pso.model import pitch_of

ONE_BLOCK = 896  # chunks; a swarm of no more is faster with no barrier between blocks
FEWEST_CHUNKS = 256  # to a block, where several share a swarm
SHORT = 2  # chunks; one thread reads a particle of no more without wasting the cache's lines
NARROW = 64  # chunks; a streamed particle of no more has a lane for each
WIDEST_HELD = 256  # chunks of a resident particle; one thread has to combine their totals
SQUADS = (WARP, 128, 256, 512, 1024)  # threads; a block has only 15 barriers to give its squads
WORTH_A_TEAM = 256  # values that scoring a point reads; half as many will do in a small swarm
# What a team's steps cost, in the time that a full multiprocessor spends on one coordinate.
LATENCY, PARTICLE, BARRIERS, EXCHANGE = 400, 4000, 800, 4000


class Launch(NamedTuple):
    variant: str
    plan: Any
    width: int  # coordinates in a chunk
    grid: tuple[int, int]  # swarms at once, and blocks to a swarm
    block: tuple[int, int]
    shared: int  # bytes
    posts: int  # on the board

    @property
    def options(self) -> dict[str, Any]:
        return {"shared": self.shared, "together": self.grid[1] > 1}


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


def choose_team(particles: int, work: int, device: Device) -> tuple[int, int]:
    """The threads of a squad, and the squads of a team, that should finish soonest."""
    places = device.multiprocessors if device.cooperative else 1

    def cost(team: tuple[int, int]) -> int:
        (squad, parts), each = team, blocks_for(work, team[0] * team[1])
        squads = blocks_for(particles * parts, places)
        rounds = blocks_for(squads, MOST_THREADS // squad)
        fixed = PARTICLE + BARRIERS * (squad > WARP) + EXCHANGE * (parts > 1)
        return rounds * (fixed + max(each, 4) * max(LATENCY, squad * blocks_for(squads, rounds)))

    options = [(WARP, 1)]
    for squad in SQUADS[1:]:
        most = min(WARP, places * (MOST_THREADS // squad) // particles)
        most = most if device.cooperative and work >= teams.WORTH_A_TEAM * squad else 1
        options += [(squad, parts) for parts in range(1, max(1, most) + 1)]
    return min(options, key=cost)


def in_teams(
    variant: str, shape: tuple[int, int, int], width: int, work: int, device: Device
) -> Launch:
    (swarms, particles, dimensions), places = shape, device.multiprocessors
    squad, parts = (WARP, 1) if variant == "solo" else choose_team(particles, work, device)
    needed = blocks_for(particles, WARP) if variant == "solo" else particles * parts  # squads
    most = MOST_THREADS // squad
    fewest = blocks_for(needed, most) if parts > 1 else 1  # no part of a team can wait its turn
    share = blocks_for(needed, max(fewest, places // swarms) if device.cooperative else 1)
    blocks, squads = blocks_for(needed, share), blocks_for(share, blocks_for(share, most))
    grid = (min(swarms, places // blocks) if blocks > 1 else swarms, blocks)
    posts = 2 * swarms * blocks + 2 * grid[0] * blocks * squads if blocks * parts > 1 else 0
    plan = Teams(*map(np.int32, (swarms, particles, dimensions, pitch_of(dimensions), parts)))
    return Launch(variant, plan, width, grid, (squad, squads), teams.SHARED, posts)


def wants_teams(shape: tuple[int, int, int], totals: int, work: int, device: Device) -> bool:
    """``work`` is the most values that scoring a point reads from one array."""
    few = shape[1] <= 32 * device.multiprocessors
    if totals:
        return work > 4 * WIDEST_HELD and shape[1] < 4 * device.multiprocessors
    return work >= WORTH_A_TEAM // (2 if few else 1)


@lru_cache(256)
def choose_launch(
    shape: tuple[int, int, int], itemsize: int, totals: int, work: int, device: Device, variant: Any
) -> Launch:
    """``totals`` is that of a separable objective, or 0 for one that needs the whole point."""
    (swarms, particles, dimensions), pitch = shape, pitch_of(shape[2])
    width = min(pitch, 16 // itemsize)
    chunks, share = pitch // width, share_of(particles, pitch // width, swarms, device)
    lanes, partials, alone = chunks, chunks, share_of(particles, chunks, 1, device)
    if variant is None and chunks <= SHORT and not can_hold(chunks, alone):
        variant = "solo"
    if variant in ("teams", "solo"):
        return in_teams(variant, shape, width, work, device)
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
    sizes = (swarms, particles, dimensions, pitch, lanes, partials, bands, share, rows, stride)
    plan, shared = Plan(*map(np.int32, sizes)), max(1, rows * stride) * itemsize
    blocks = blocks_for(particles, share)
    posts = 2 * swarms * blocks if blocks > 1 else 0
    return Launch(variant, plan, width, (swarms, blocks), (threads, 1), shared, posts)
