"""Every interaction on its own: a warp holds a few targets, and its lanes share the sources."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.maths import fma
from study.gpu.warp import WARP, warp_sum
from study.nbody.kernels.bodies import BODY, Form, body_at, keep_body, reading, store_checked
from study.nbody.model import closeness, strength

THREADS = 4 * WARP
LOADS = 4  # sources that a lane fetches before it uses the first
RUN = 512 * WARP  # sources summed before the sum is put aside, which bounds its rounding


@cache
def summing(form: Form, held: int, potential: bool = False) -> Kernel:
    """``total(x, weights, frame, first, begin, end)``, over the sources from begin to end.

    Lane 3k + c gets component c of the pull on target ``first + k``, or lane k its potential.
    """
    real, zero, parts = form.real, form.real(0), 1 if potential else 3
    fetch, offset = reading(form)
    law = closeness if potential else strength

    @gpu.inlined
    def add_source(load: int, args: Any) -> None:
        x, weights, frame, targets, sums, first, start, last = args
        j = np.uint32(start + load * WARP + cuda.laneid)
        source, itself = fetch(x, weights, frame, min(j, last)), np.int32(np.int64(j) - first)
        for k in range(held):
            d = offset(body_at(targets, k), source)
            s = law(d[0], d[1], d[2], frame[0]) * source[3]
            s = s if (j <= last) & (k != itself) else zero
            for c in range(parts):
                sums[k, c] = sums[k, c] + s if potential else fma(d[c], s, sums[k, c])

    add_sources = gpu.unrolled(LOADS, add_source)

    @gpu.inlined
    def total(x: Any, weights: Any, frame: Any, first: Any, begin: Any, end: Any) -> Any:
        targets, sums = cuda.local.array((held, BODY), real), cuda.local.array((held, parts), real)
        lane, mine, last = cuda.laneid, zero, np.uint32(end - 1)
        for k in range(held):
            keep_body(targets, k, fetch(x, weights, frame, min(first + k, end - 1)))
        for run in range(begin, end, RUN):
            for k in range(held):
                for c in range(parts):
                    sums[k, c] = zero
            start, stop = np.uint32(run), np.uint32(min(run + RUN, end))
            while start < stop:
                add_sources((x, weights, frame, targets, sums, first, start, last))
                start = np.uint32(start + LOADS * WARP)
            for k in range(held):
                for c in range(parts):
                    whole = warp_sum(sums[k, c])
                    mine += whole if lane == k * parts + c else zero
        return mine

    return total


@cache
def direct(form: Form, held: int) -> Kernel:
    """The pull on each body from the others in its group: ``span`` bodies, from a multiple on.

    A coordinate beyond ``limit`` is a fault, and so is a mass under 1 / limit², unless it is zero.
    """
    total, weighted = summing(form, held), form.weighted

    @gpu.kernel(launch_bounds=(THREADS, 4))
    def run(
        x: Any, weights: Any, out: Any, fault: Any, frame: Any, span: Any, limit: float, gain: float
    ) -> None:
        first, n = held * (cuda.grid(1) // WARP), x.size // 3
        if first < n:
            begin = first - np.uint32(first) % span
            pull = total(x, weights, frame, first, begin, min(begin + span, n))
            at = 3 * first + cuda.laneid
            if cuda.laneid < 3 * held and at < x.size:
                store_checked(out, at, gain * pull, fault)
                mass = weights[at // 3] if weighted else 0
                usual = mass == 0 or (mass * limit * limit > 1 and mass < math.inf)
                if not (usual and abs(x[at]) < limit):
                    fault[0] = 1

    return run


@cache
def potentials(form: Form, held: int) -> Kernel:
    """The potential at each body, from all the others."""
    total = summing(form, held, potential=True)

    @gpu.kernel(launch_bounds=(THREADS, 4))
    def run(x: Any, weights: Any, frame: Any, gain: float, out: Any, fault: Any) -> None:
        first = held * (cuda.grid(1) // WARP)
        if first < out.size:
            depth = total(x, weights, frame, first, 0, out.size)
            at = first + cuda.laneid
            if cuda.laneid < held and at < out.size:
                store_checked(out, at, -gain * depth, fault)

    return run
