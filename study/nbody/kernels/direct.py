"""Every interaction on its own: a warp holds a few targets, and its lanes share the sources."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.maths import fma
from study.gpu.warp import WARP, warp_sum
from study.nbody.kernels import bodies
from study.nbody.kernels.bodies import BODY, Form, body_at, keep_body, replaced
from study.nbody.model import closeness, strength

WARPS = 4
THREADS = WARPS * WARP
RESIDENT_BLOCKS = 4  # that any multiprocessor can hold, since the registers are limited to suit
RUN = 32  # shelves summed before the sum is put aside, which bounds its rounding


@cache
def summing(form: Form, held: int, potential: bool = False) -> Kernel:
    """``total(x, weights, frame, own, begin, end)``, over the sources from begin to end.

    A whole block calls it, for the targets from ``own`` on, ``held`` to a warp. Lane 3k + c gets
    component c of the pull on its warp's target k. Or lane k gets the depth of its potential, in
    which a pair of the block's targets counts only for the earlier one.
    """
    real, zero, far, parts = form.real, form.real(0), form.far, 1 if potential else 3
    weighs, one = potential or form.weighted, real(1)  # only a mass of zero leaves no potential
    narrow = real is np.float32 and not form.two_part
    loads = 4 if narrow else 2  # sources that a thread puts on the shelf
    # A potential takes a root every eighth instruction, so only a long loop keeps that unit busy.
    batches = WARPS if potential and narrow else 1
    (fetch, offset), law = bodies.reading(form), closeness if potential else strength
    put, get, shelf_size = bodies.shelving(form, loads * THREADS)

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
    def order(x: Any, weights: Any, frame: Any, start: Any, end: Any, coming: Any) -> None:
        for k in range(loads):
            j = min(np.uint32(start + k * THREADS + cuda.threadIdx.x), np.uint32(end - 1))
            keep_body(coming, k, fetch(x, weights, frame, j))

    @gpu.inlined
    def shelve(shelf: Any, coming: Any, own: Any, start: Any, end: Any) -> None:
        """A source that is one of the targets, or past the end, is moved out of reach."""
        cuda.syncthreads()  # every warp has finished with the last sources
        for k in range(loads):
            at, source = k * THREADS + cuda.threadIdx.x, body_at(coming, k)
            j = np.uint32(start + at)
            counts = (j < np.uint32(end)) & (np.uint32(j - own) >= np.uint32(WARPS * held))
            put(shelf, at, source if counts else replaced(source, far, zero))
        cuda.syncthreads()

    @gpu.inlined
    def total(x: Any, weights: Any, frame: Any, own: Any, begin: Any, end: Any) -> Any:
        shelf, coming = cuda.shared.array(shelf_size, real), cuda.local.array((loads, BODY), real)
        targets, sums = cuda.local.array((held, BODY), real), cuda.local.array((held, parts), real)
        lane, place = cuda.laneid, cuda.threadIdx.x // WARP * held
        last, mine = x.size // 3 - 1, zero
        order(x, weights, frame, begin, end, coming)
        for k in range(held):
            i = min(np.uint32(own + place + k), np.uint32(last))
            keep_body(targets, k, fetch(x, weights, frame, i))
            for c in range(parts):
                sums[k, c] = zero
        left_out = -1  # the block's targets meet each other first
        if (lane < WARPS * held) & (begin <= own + lane) & (own + lane < end):
            left_out = ((-1 if potential else 1) << lane) >> place
        neighbour = fetch(x, weights, frame, min(np.uint32(own + lane), np.uint32(last)))
        add_source(targets, sums, neighbour, frame[0], left_out)
        start, stop, shelves = np.uint32(begin), np.uint32(end), np.uint32(0)
        while start < stop:
            shelve(shelf, coming, own, start, stop)
            at, count = np.uint32(0), min(np.uint32(loads * THREADS), np.uint32(stop - start))
            start, shelves = np.uint32(start + loads * THREADS), np.uint32(shelves + 1)
            order(x, weights, frame, start, stop, coming)  # they arrive while these are summed
            while at < count:
                add_several((targets, sums, shelf, at + lane, frame[0]))
                at = np.uint32(at + batches * loads * WARP)
            if shelves % np.uint32(RUN) == 0 or start >= stop:
                for k in range(held):
                    for c in range(parts):
                        whole, sums[k, c] = warp_sum(sums[k, c]), zero
                        mine += whole if lane == k * parts + c else zero
        return mine

    return total


@cache
def direct(form: Form, held: int) -> Kernel:
    """The pull on each body from all the others."""
    total, fetch = summing(form, held), bodies.reading(form)[0]

    @gpu.kernel(launch_bounds=(THREADS, RESIDENT_BLOCKS))
    def run(
        x: Any, weights: Any, out: Any, fault: Any, frame: Any, limit: float, gain: float
    ) -> None:
        pull = total(x, weights, frame, cuda.blockIdx.x * WARPS * held, 0, x.size // 3)
        at = 3 * held * (cuda.grid(1) // WARP) + cuda.laneid
        if cuda.laneid < 3 * held and at < x.size:
            bodies.check_body(fetch(x, weights, frame, at // 3), weights, at // 3, limit, fault)
            bodies.store_checked(out, at, gain * pull, fault)

    return run
