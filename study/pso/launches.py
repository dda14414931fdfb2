"""Chooses a kernel and its launch shape, from the swarm and the card.

Whatever fixes the order of a sum must not depend on the number of swarms, so that each of many
swarms gives the bits that it would alone.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from study.gpu import Device, blocks_for
from study.gpu.guests import teams
from study.gpu.warp import WARP
from study.pso.kernels.chunks import MOST_ROWS, MOST_THREADS, STATIC_SHARED, Plan
from study.pso.kernels.teamed import Teams
from study.pso.model import pitch_of

ONE_BLOCK = 896  # chunks; a swarm of no more is faster with no barrier between blocks
FEWEST_CHUNKS = 256  # to a block, where several share a swarm
SHORT = 2  # chunks; one thread reads a particle of no more without wasting the cache's lines
NARROW = 96  # chunks; a separable point of no more would leave too much of a team idle
WIDEST = 256  # threads that move a particle, if one thread has to combine their totals
SQUADS = (128, 256, 512, 1024)  # threads; a block has only 15 barriers to give its squads
WORTH_A_TEAM = 256, 96  # values that scoring a point reads, in a large swarm and in a small one
# What a team's steps cost, in the time that a full multiprocessor spends on one coordinate.
LATENCY, PARTICLE, BARRIERS, EXCHANGE, POST = 400, 4000, 800, 3000, 100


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


def resident_threads(chunks: int, share: int) -> int:
    """Movers, scorers and the warp that holds the election."""
    return whole_warps(share * chunks) + whole_warps(share) + WARP


def can_hold(chunks: int, share: int) -> bool:
    return chunks <= WIDEST and resident_threads(chunks, share) <= MOST_THREADS


def choose_team(particles: int, work: int, exchanges: int, places: int) -> tuple[int, int]:
    """The threads of a squad, and the squads of a team, that should finish soonest."""

    def cost(team: tuple[int, int]) -> int:
        squad, parts = team
        squads = blocks_for(particles * parts, places)
        rounds = blocks_for(squads, MOST_THREADS // squad)
        turns = max(4, blocks_for(work, squad * parts))
        meetings = 2 * BARRIERS * (squad > WARP) + exchanges * EXCHANGE * (parts > 1)
        busy = turns * max(LATENCY, squad * blocks_for(squads, rounds))
        return rounds * (PARTICLE + meetings + busy) + POST * parts

    options = [(WARP, 1)]
    for squad in SQUADS:
        room = min(WARP, places * (MOST_THREADS // squad) // particles)
        most = room if places > 1 and work >= teams.WORTH_A_TEAM * squad else 1
        options += [(squad, parts) for parts in range(1, max(1, most) + 1)]
    return min(options, key=cost)


def in_teams(
    variant: str, shape: tuple[int, int, int], width: int, team: tuple[int, int, bool], places: int
) -> Launch:
    """``places`` is how many blocks can wait for each other."""
    (swarms, particles, dimensions), (squad, parts, is_short) = shape, team
    needed = blocks_for(particles, WARP) if variant == "solo" else particles * parts  # squads
    most = MOST_THREADS // squad
    fewest = blocks_for(needed, most) if parts > 1 else 1  # no part of a team can wait its turn
    share = blocks_for(needed, max(fewest, places // swarms))
    blocks, squads = blocks_for(needed, share), blocks_for(share, blocks_for(share, most))
    grid = (min(swarms, places // blocks) if blocks > 1 else swarms, blocks)
    posts = 2 * swarms * blocks + 2 * grid[0] * blocks * squads if blocks * parts > 1 else 0
    count = particles if parts > 1 else blocks * squads
    sizes = (
        swarms,
        particles,
        dimensions,
        pitch_of(dimensions),
        count,
        parts,
        is_short and parts > 1,
    )
    plan = Teams(*map(np.int32, sizes))
    return Launch(variant, plan, width, grid, (squad, squads), teams.SHARED, posts)


def chunked(dimensions: int, itemsize: int) -> tuple[int, int]:
    """The coordinates in a chunk, and the chunks in a point."""
    width = min(pitch := pitch_of(dimensions), 16 // itemsize)
    return width, pitch // width


@lru_cache(256)
def preferred(size: tuple[int, int], itemsize: int, totals: int, work: int, device: Device) -> Any:
    """The variant "teams" or "solo" where it is best for a swarm of this size, or else None.

    ``work`` is the length of the longest array that scoring a point reads.
    """
    particles, chunks = size[0], chunked(size[1], itemsize)[1]
    held = can_hold(chunks, share_of(particles, chunks, 1, device))
    few = particles <= WARP * device.multiprocessors
    if (chunks > NARROW and not held) if totals else work >= WORTH_A_TEAM[few]:
        return "teams"
    return "solo" if chunks <= SHORT and not held else None


@lru_cache(256)
def choose_launch(
    shape: tuple[int, int, int], itemsize: int, totals: int, work: int, device: Device, variant: Any
) -> Launch:
    """``totals`` is that of a separable objective, or 0 for one that needs the whole point."""
    (swarms, particles, dimensions), pitch = shape, pitch_of(shape[2])
    width, chunks = chunked(dimensions, itemsize)
    if variant in ("teams", "solo"):
        places = device.multiprocessors if device.cooperative else 1
        is_short = not totals and chunks <= SQUADS[0]  # so any squad can move it by itself
        exchanges = totals or (1 if is_short else 3)  # one that orders memory counts twice
        team = choose_team(particles, work, exchanges, places) if variant == "teams" else (WARP, 1)
        return in_teams(variant, shape, width, (*team, is_short), places)
    lanes, share = min(chunks, WIDEST), share_of(particles, chunks, swarms, device)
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
    sizes = (swarms, particles, dimensions, pitch, lanes, bands, share, rows, stride)
    plan, shared = Plan(*map(np.int32, sizes)), max(1, rows * stride) * itemsize
    blocks = blocks_for(particles, share)
    posts = 2 * swarms * blocks if blocks > 1 else 0
    return Launch(variant, plan, width, (swarms, blocks), (threads, 1), shared, posts)
