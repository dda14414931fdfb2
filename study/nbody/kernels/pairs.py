"""Each pair once: the strength that pulls a target also gives the reaction on its source.

A lane keeps several targets, and the pulls on them, in registers. A chunk of 32 sources goes round
the warp, and each source's reaction travels with it from lane to lane. ``bands`` says which pairs
a warp takes.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import load4, wide_store
from study.gpu.warp import ALL_LANES, WARP
from study.nbody.kernels.bands import Band, row_start
from study.nbody.kernels.bodies import BODY, Form, body_at, keep_body, reading
from study.nbody.model import add_pull, strength

RESIDENT_WARPS = 8  # in a multiprocessor, which leaves each lane 255 registers
RUN = 16  # chunks summed in registers before the sum is put aside, which bounds its rounding
RESTS = 8 * WARP  # where the second parts of coordinates begin in the ring


def held_by(form: Form) -> int:
    """How many targets a lane holds: the fastest count that its registers have room for."""
    if form.real is np.float64:
        return 9
    return 10 if form.two_part else 17 if form.weighted else 20


@gpu.inlined
def pass_on(v: Any, lane: Any) -> Any:
    """Take over the next lane's vector."""
    ahead = np.int32((lane + 1) % WARP)
    x, y = cuda.shfl_sync(ALL_LANES, v[0], ahead), cuda.shfl_sync(ALL_LANES, v[1], ahead)
    return x, y, cuda.shfl_sync(ALL_LANES, v[2], ahead)


@cache
def meeting(form: Form) -> Kernel:
    """``meet``: all of a warp's targets against the chunk in the ring."""
    real, weighted, two_part = form
    offset, held, zero = reading(form)[1], held_by(form), real(0)

    @gpu.inlined
    def read(ring: Any, at: Any) -> Any:
        return load4(ring, at) + load4(ring, at + RESTS * two_part)

    @gpu.inlined
    def measure(targets: Any, source: Any, eps2: Any, d: Any, s: Any) -> None:
        for k in range(held):
            d[k, 0], d[k, 1], d[k, 2] = offset(body_at(targets, k), source)
        for k in range(held):
            s[k] = strength(d[k, 0], d[k, 1], d[k, 2], eps2)

    @gpu.inlined
    def apply(targets: Any, pulls: Any, reaction: Any, mass: Any, d: Any, s: Any) -> Any:
        for k in range(held):
            e, pull = (d[k, 0], d[k, 1], d[k, 2]), (pulls[k, 0], pulls[k, 1], pulls[k, 2])
            reaction = add_pull(reaction, e, s[k] * targets[k, 3] if weighted else s[k])
            pull = add_pull(pull, e, s[k] * mass if weighted else s[k])
            pulls[k, 0], pulls[k, 1], pulls[k, 2] = pull
        return reaction

    @gpu.inlined
    def meet(targets: Any, pulls: Any, ring: Any, lane: Any, eps2: Any) -> Any:
        d, s = cuda.local.array((held, 3), real), cuda.local.array(held, real)
        reaction, turn, source = (zero, zero, zero), np.uint32(0), read(ring, 4 * lane)
        while turn != np.uint32(WARP):
            following = read(ring, 4 * (lane + turn) + 4)  # a turn early, so nobody waits for it
            measure(targets, source, eps2, d, s)
            reaction = pass_on(apply(targets, pulls, reaction, source[3], d, s), lane)
            source, turn = following, np.uint32(turn + 1)
        return reaction  # after 32 turns it is back with the lane that fetched its source

    return meet


@cache
def pairs(form: Form) -> Kernel:
    """A block is one warp, and takes its share of a band."""
    real, _, two_part = form
    (fetch, _), meet, held = reading(form), meeting(form), held_by(form)
    tile, ring_size, zero = held * WARP, RESTS * (1 + two_part), real(0)
    far = real(2.0**60 if real is np.float32 else 2.0**400)  # so far that 1/r³ is exactly zero

    @gpu.inlined
    def fill_ring(ring: Any, lane: Any, body: Any, exists: Any) -> None:
        """Store the chunk twice over, so that a lane can read 32 in a row from its own onward."""
        cuda.syncwarp(ALL_LANES)  # every lane has finished with the last chunk
        for at in (4 * lane, 4 * (lane + WARP)):
            wide_store(ring, at, (body[0] if exists else far, body[1], body[2], body[3]))
            if two_part:
                wide_store(ring, at + RESTS, (body[4], body[5], body[6], zero))
        cuda.syncwarp(ALL_LANES)

    @gpu.inlined
    def put_aside(pulls: Any, sums: Any, mine: Any) -> None:
        """No other thread adds here. The add is atomic only so that nobody waits for a load."""
        for k in range(held):
            for axis in range(3):
                cuda.atomic.add(sums, mine + np.uint64(3 * k * WARP + axis), pulls[k, axis])
                pulls[k, axis] = zero

    @gpu.inlined
    def take_target(k: int, args: Any) -> None:
        x, weights, frame, first, targets, pulls, sums, mine = args
        keep_body(targets, k, fetch(x, weights, frame, first + k * WARP))
        for axis in range(3):
            sums[mine + np.uint64(3 * k * WARP + axis)] = pulls[k, axis] = zero

    take_targets = gpu.unrolled(held, take_target)

    @gpu.kernel(launch_bounds=(WARP, RESIDENT_WARPS))
    def run(x: Any, weights: Any, sums: Any, frame: Any, band: Band) -> None:
        ring = cuda.shared.array(ring_size, real)  # the only one, so it starts aligned
        targets, pulls = cuda.local.array((held, BODY), real), cuda.local.array((held, 3), real)
        lane, warp = cuda.threadIdx.x, cuda.blockIdx.x
        for row in range(band.rows):
            start = row_start(row, band)
            begin = max(warp * band.share - start, 0)
            end = min((warp + 1) * band.share, row_start(row + 1, band)) - start
            if begin >= end:
                continue
            first = (band.first + row) * tile + lane
            mine = np.uint64(3 * ((warp + row) * tile + lane))
            reactions = band.reactions + 3 * (row * (band.longest + held) * WARP + lane)
            take_targets((x, weights, frame, first, targets, pulls, sums, mine))
            body = fetch(x, weights, frame, min(first + tile + begin * WARP, band.n - 1))
            for chunk in range(begin, end):
                j = first + tile + chunk * WARP
                fill_ring(ring, lane, body, j < band.n)
                body = fetch(x, weights, frame, min(j + WARP, band.n - 1))  # for the next chunk
                reaction = meet(targets, pulls, ring, lane, frame[0])
                theirs = np.uint64(reactions + 3 * chunk * WARP)
                for axis in range(3):
                    sums[theirs + np.uint64(axis)] = reaction[axis]
                if (chunk + 1) % RUN == 0 or chunk + 1 == end:
                    put_aside(pulls, sums, mine)

    return run
