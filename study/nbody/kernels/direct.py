"""Every interaction on its own: a warp holds a few targets, and its lanes share the sources.

A block has some *groups* of targets, and each of those has a warp for every *slice* of the sources.
So even a small system can give all multiprocessors the same work, and enough warps to hide a wait.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.maths import fma
from study.gpu.warp import WARP, warp_sum
from study.nbody.kernels import bodies
from study.nbody.kernels.bodies import BODY, Form, body_at, keep_body, replaced
from study.nbody.model import closeness, strength

MOST_WARPS = 16  # any multiprocessor can hold them, since the registers are limited to suit
RUN = 128  # batches summed before the sum is put aside, which bounds its rounding


class Team(NamedTuple):
    """A block's warps: those of the first slice come first. Both are uint32."""

    groups: Any
    slices: Any


@gpu.inlined
def _place(team: Team, k: int) -> Any:
    """Where on the shelf this thread puts its source k."""
    return np.uint32(k * team.groups * team.slices * WARP + cuda.threadIdx.x)


@cache
def summing(form: Form, held: int, warps: int = MOST_WARPS, potential: bool = False) -> Kernel:
    """``total(x, weights, frame, team, own, begin, end)``, over the sources from begin to end.

    A whole block of up to so many warps calls it, for the targets from ``own`` on, ``held`` to a
    group. In the first slice, lane 3k + c gets component c of the pull on its group's target k. Or
    lane k gets the depth of its potential, in which a pair of the block's targets counts only for
    the earlier one.
    """
    real, zero, far, parts = form.real, form.real(0), form.far, 1 if potential else 3
    weighs, one = potential or form.weighted, real(1)  # only a mass of zero leaves no potential
    narrow = real is np.float32 and not form.two_part
    loads = 4 if narrow else 2  # sources that a thread puts on the shelf
    # A potential takes a root every eighth instruction, so only a long loop keeps that unit busy.
    batches = warps if potential and narrow else 1
    (fetch, offset), law = bodies.reading(form), closeness if potential else strength
    put, get, shelf_size = bodies.shelving(form, loads * warps * WARP)
    stride, warp_sums = batches * loads * WARP, (warps, WARP)

    @gpu.inlined
    def add_source(targets: Any, sums: Any, source: Any, eps2: Any, left_out: int) -> None:
        """Bit k of ``left_out`` keeps the source from target k."""
        for k in range(held):
            d = offset(body_at(targets, k), source)
            s = law(d[0], d[1], d[2], eps2)
            s = zero if left_out >> k & 1 else s
            for c in range(parts):
                if potential:
                    sums[k, c] = fma(s, source[3], sums[k, c])
                else:
                    sums[k, c] = fma(d[c], s * source[3], sums[k, c])

    @gpu.inlined
    def add_next(k: int, args: Any) -> None:
        targets, sums, shelf, at, eps2 = args
        source = get(shelf, at + k * WARP)
        add_source(targets, sums, source if weighs else replaced(source, source[0], one), eps2, 0)

    add_few = gpu.unrolled(loads, add_next)

    @gpu.inlined
    def add_batch(k: int, args: Any) -> None:
        targets, sums, shelf, at, eps2 = args
        add_few((targets, sums, shelf, at + k * loads * WARP, eps2))

    add_several = add_few if batches == 1 else gpu.unrolled(batches, add_batch)

    @gpu.inlined
    def order(
        x: Any, weights: Any, frame: Any, team: Team, start: Any, end: Any, coming: Any
    ) -> None:
        for k in range(loads):
            j = min(np.uint32(start + _place(team, k)), np.uint32(end - 1))
            keep_body(coming, k, fetch(x, weights, frame, j))

    @gpu.inlined
    def shelve(shelf: Any, coming: Any, team: Team, own: Any, start: Any, end: Any) -> None:
        """A source that is one of the targets, or past the end, is moved out of reach."""
        cuda.syncthreads()  # every warp has finished with the last sources
        for k in range(loads):
            at, source = _place(team, k), body_at(coming, k)
            j = np.uint32(start + at)
            counts = (j < np.uint32(end)) & (np.uint32(j - own) >= np.uint32(team.groups * held))
            put(shelf, at, source if counts else replaced(source, far, zero))
        cuda.syncthreads()

    @gpu.inlined
    def total(x: Any, weights: Any, frame: Any, team: Team, own: Any, begin: Any, end: Any) -> Any:
        shelf, coming = cuda.shared.array(shelf_size, real), cuda.local.array((loads, BODY), real)
        targets, sums = cuda.local.array((held, BODY), real), cuda.local.array((held, parts), real)
        lane, warp = cuda.laneid, np.uint32(cuda.threadIdx.x // WARP)
        (turn, group), owned = divmod(warp, team.groups), np.uint32(team.groups * held)
        place, last, mine = np.int32(group * held), x.size // 3 - 1, zero
        order(x, weights, frame, team, begin, end, coming)
        for k in range(held):
            i = min(np.uint32(own + place + k), np.uint32(last))
            keep_body(targets, k, fetch(x, weights, frame, i))
            for c in range(parts):
                sums[k, c] = zero
        at = np.uint32(turn * WARP)
        while at < owned:  # the block's targets meet each other first
            other, left_out = np.int64(at + lane), np.int64(-1)
            if (other < owned) & (begin <= own + other) & (own + other < end):
                left_out = ((-1 if potential else 1) << other) >> place
            neighbour = fetch(x, weights, frame, min(np.uint32(own + other), np.uint32(last)))
            add_source(targets, sums, neighbour, frame[0], left_out)
            at = np.uint32(at + team.slices * WARP)
        start, stop, run = np.uint32(begin), np.uint32(end), np.uint32(0)
        full = np.uint32(loads * team.groups * team.slices * WARP)
        while start < stop:
            shelve(shelf, coming, team, own, start, stop)
            at, count = np.uint32(turn * stride), min(full, np.uint32(stop - start))
            start, run = np.uint32(start + full), np.uint32(run + team.groups)
            order(x, weights, frame, team, start, stop, coming)  # they arrive during the sums
            while at < count:
                add_several((targets, sums, shelf, at + lane, frame[0]))
                at = np.uint32(at + team.slices * stride)
            if run >= RUN or start >= stop:
                run = np.uint32(0)
                for k in range(held):
                    for c in range(parts):
                        whole, sums[k, c] = warp_sum(sums[k, c]), zero
                        mine += whole if lane == k * parts + c else zero
        if team.slices > 1:
            by_warp = cuda.shared.array(warp_sums, real)
            by_warp[warp, lane] = mine
            cuda.syncthreads()  # the first slice must not read a sum before it is written
            for later in range(1, np.int32(team.slices) if turn == 0 else 0):
                mine += by_warp[np.uint32(warp + later * team.groups), lane]
        return mine

    return total


@gpu.inlined
def assignment(team: Team, held: int, size: int) -> Any:
    """The block's first target, a coordinate, and whether ``total`` gives this lane its pull."""
    own, warp = cuda.blockIdx.x * np.int64(team.groups) * held, cuda.threadIdx.x // WARP
    at = 3 * (own + warp * held) + cuda.laneid
    return own, min(at, size - 1), (warp < team.groups) & (cuda.laneid < 3 * held) & (at < size)


@cache
def direct(form: Form, held: int) -> Kernel:
    """The pull on each body from all the others."""
    total, fetch = summing(form, held), bodies.reading(form)[0]

    @gpu.kernel(launch_bounds=MOST_WARPS * WARP)
    def run(
        x: Any,
        weights: Any,
        out: Any,
        fault: Any,
        team: Team,
        frame: Any,
        limit: float,
        gain: float,
    ) -> None:
        own, at, owns = assignment(team, held, x.size)
        pull = total(x, weights, frame, team, own, 0, x.size // 3)
        if owns:
            bodies.check_body(fetch(x, weights, frame, at // 3), weights, at // 3, limit, fault)
            bodies.store_checked(out, at, gain * pull, fault)

    return run
