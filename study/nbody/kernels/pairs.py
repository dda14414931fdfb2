"""Each pair once: the strength that pulls a target also gives the reaction on its source.

A lane keeps several targets, and the pulls on them, in registers. A chunk of sources goes round
the warp, and each source's reaction travels with it from lane to lane. ``bands`` says which pairs
a warp takes.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.warp import ALL_LANES, WARP
from study.nbody.kernels import bodies
from study.nbody.kernels.bands import Band, row_start
from study.nbody.kernels.bodies import BODY, Form, body_at, keep_body, replaced
from study.nbody.model import add_pull, strength

RESIDENT_WARPS = 8  # in a multiprocessor, which leaves each lane 255 registers
RUN = 16  # chunks summed in registers before the sum is put aside, which bounds its rounding
RING = 2 * WARP  # the chunk twice over, so that a lane can read on from its own source


def held_by(form: Form) -> int:
    """How many targets a lane holds: the fastest count that its registers have room for."""
    if form.real is np.float64:
        return 8 if form.weighted else 10
    return 10 if form.two_part else 18 if form.weighted else 19


@gpu.inlined
def from_lane(v: Any, lane: Any) -> Any:
    """Another lane's vector."""
    x, y = cuda.shfl_sync(ALL_LANES, v[0], lane), cuda.shfl_sync(ALL_LANES, v[1], lane)
    return x, y, cuda.shfl_sync(ALL_LANES, v[2], lane)


@cache
def meeting(form: Form, held: int) -> Kernel:
    """``meet``: all of a warp's targets against the chunk in the ring, starting with ``source``."""
    real, weighted, zero = form.real, form.weighted, form.real(0)
    offset, get = bodies.reading(form)[1], bodies.shelving(form, RING)[1]
    # The loop is bound by reading registers, and so by which bank the compiler gives each value.
    # This order of the axes, and that of the two sums below, are the fastest on an H200.
    a, b, c = (0, 2, 1) if weighted else (1, 2, 0)

    @gpu.inlined
    def measure(targets: Any, source: Any, eps2: Any, d: Any, s: Any) -> None:
        for k in range(held):
            d[k, 0], d[k, 1], d[k, 2] = offset(body_at(targets, k), source)
        for k in range(held):
            s[k] = strength(d[k, a], d[k, b], d[k, c], eps2)

    @gpu.inlined
    def add_reactions(targets: Any, reaction: Any, d: Any, s: Any) -> Any:
        for k in range(held):
            e = d[k, 0], d[k, 1], d[k, 2]
            reaction = add_pull(reaction, e, s[k] * targets[k, 3] if weighted else s[k])
        return reaction

    @gpu.inlined
    def add_pulls(pulls: Any, mass: Any, d: Any, s: Any) -> None:
        for k in range(held):
            e, pull = (d[k, 0], d[k, 1], d[k, 2]), (pulls[k, 0], pulls[k, 1], pulls[k, 2])
            pull = add_pull(pull, e, s[k] * mass if weighted else s[k])
            pulls[k, 0], pulls[k, 1], pulls[k, 2] = pull

    @gpu.inlined
    def meet(targets: Any, pulls: Any, ring: Any, source: Any, width: Any, eps2: Any) -> Any:
        d, s = cuda.local.array((held, 3), real), cuda.local.array(held, real)
        reaction, turn, lane = (zero, zero, zero), np.uint32(0), cuda.threadIdx.x
        while True:
            measure(targets, source, eps2, d, s)
            following = get(ring, lane + turn + 1)  # a turn early, so nobody waits for it
            if weighted:
                add_pulls(pulls, source[3], d, s)
            reaction = add_reactions(targets, reaction, d, s)
            if not weighted:
                add_pulls(pulls, source[3], d, s)
            reaction = from_lane(reaction, np.int32((lane + 1) % WARP))
            source, turn = following, np.uint32(turn + 1)
            if turn == np.uint32(width):
                break
        while turn < np.uint32(WARP):  # a narrow chunk went round in several copies
            reaction = add_pull(reaction, from_lane(reaction, np.int32(lane ^ turn)), real(1))
            turn = np.uint32(turn + turn)
        return reaction  # it is back with a lane that fetched its source

    return meet


@cache
def pairs(form: Form, held: int) -> Kernel:
    """A block is one warp, and takes its share of a band."""
    (load, rescale), fetch = bodies.loading(form), bodies.reading(form)[0]
    meet, (put, _, ring_size) = meeting(form, held), bodies.shelving(form, RING)
    real, tile, zero, far = form.real, held * WARP, form.real(0), form.far

    @gpu.inlined
    def clear(pulls: Any) -> None:
        for k in range(held):
            pulls[k, 0] = pulls[k, 1] = pulls[k, 2] = zero

    @gpu.inlined
    def put_aside(pulls: Any, mine: Any, again: bool) -> None:
        """No other thread adds here. The add is atomic only so that nobody waits for a load."""
        if again:
            for k in range(held):
                for axis in range(3):
                    cuda.atomic.add(mine, axis * tile + k * WARP, pulls[k, axis])
        else:
            for k in range(held):
                for axis in range(3):
                    mine[axis * tile + k * WARP] = pulls[k, axis]
        clear(pulls)

    @gpu.inlined
    def take_targets(x: Any, weights: Any, frame: Any, i: Any, last: Any, targets: Any) -> None:
        for k in range(held):
            keep_body(targets, k, fetch(x, weights, frame, min(np.uint32(i + k * WARP), last)))

    @gpu.kernel(launch_bounds=(WARP, RESIDENT_WARPS))
    def run(x: Any, weights: Any, sums: Any, frame: Any, band: Band) -> None:
        ring = cuda.shared.array(ring_size, real)  # the only one, so it starts aligned
        targets, pulls = cuda.local.array((held, BODY), real), cuda.local.array((held, 3), real)
        lane, warp, width, last = (
            cuda.threadIdx.x,
            cuda.blockIdx.x,
            band.width,
            np.uint32(band.n - 1),
        )
        row = 0
        while row_start(row + 1, band) <= warp * band.share:
            row += 1
        while row < band.rows and row_start(row, band) < (warp + 1) * band.share:
            start, first = row_start(row, band), band.first + row * tile
            begin = max(warp * band.share - start, 0)
            end = min((warp + 1) * band.share, row_start(row + 1, band)) - start
            j = np.uint32(first + begin * width + (lane & (width - 1)))
            coming = load(x, weights, min(j, last))
            take_targets(x, weights, frame, first + lane, last, targets)
            clear(pulls)
            mine = sums[3 * tile * (warp + row) + lane :]
            theirs = band.reactions + 3 * row * band.pitch - band.first
            done, count = np.uint32(0), np.uint32(end - begin)
            while done < count:
                source = rescale(x, frame, coming)
                source = replaced(source, source[0] if j <= last else far, source[3])
                cuda.syncwarp(ALL_LANES)  # every lane has finished with the last chunk
                put(ring, lane, source)
                put(ring, lane + WARP, source)
                cuda.syncwarp(ALL_LANES)
                coming = load(x, weights, min(np.uint32(j + width), last))  # for the next chunk
                own = (j < np.uint32(first + tile)) & (np.uint32(j ^ lane) % np.uint32(WARP) == 0)
                source = replaced(source, far if own else source[0], source[3])  # not with itself
                reaction = meet(targets, pulls, ring, source, width, frame[0])
                if lane < width:
                    for axis in range(3):
                        sums[np.uint64(theirs + axis * band.pitch + j)] = reaction[axis]
                j, done = np.uint32(j + width), np.uint32(done + 1)
                if done % np.uint32(RUN) == 0 or done == count:
                    put_aside(pulls, mine, done > RUN)
            row += 1

    return run
