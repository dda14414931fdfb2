"""The total energy, with each pair once: a block's targets meet only the bodies after them."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.warp import WARP, warp_sum
from study.nbody.kernels.bodies import Form, check_body, reading, store_checked
from study.nbody.kernels.direct import MOST_WARPS, Team, summing
from study.nbody.model import energy_per_mass

WARPS = 4
THREADS, RESIDENT_BLOCKS = WARPS * WARP, MOST_WARPS // WARPS
HELD = WARP // WARPS  # so a block holds as many targets as a warp has lanes
STRIDE = 4 * THREADS  # a slice is a multiple of this many sources, which fill the largest shelf


@cache
def energy(form: Form) -> Kernel:
    """A job is a slice of a row of the triangle, the longest first. Each block gives one part."""
    total, fetch = summing(form, HELD, WARPS, potential=True), reading(form)[0]

    @gpu.kernel(launch_bounds=(THREADS, RESIDENT_BLOCKS))
    def run(
        x: Any,
        weights: Any,
        v: Any,
        parts: Any,
        fault: Any,
        first_part: int,
        slices: int,
        frame: Any,
        limit: float,
        gain: float,
    ) -> None:
        by_warp = cuda.shared.array(WARPS, np.float64)
        n, warp, lane, mine = x.size // 3, cuda.threadIdx.x // WARP, cuda.laneid, 0.0
        for job in range(cuda.blockIdx.x, slices * ((n + WARP - 1) // WARP), cuda.gridDim.x):
            row, piece = divmod(np.uint32(job), np.uint32(slices))
            own = WARP * row
            length = STRIDE * (np.uint32(n - own - 1) // np.uint32(STRIDE * slices) + 1)
            begin, i = own + piece * length, own + warp * HELD + lane
            if begin >= n:
                continue
            team = Team(np.uint32(WARPS), np.uint32(1))
            potential = -gain * total(x, weights, frame, team, own, begin, min(begin + length, n))
            if lane < HELD and i < n:
                body, vx, vy, vz = fetch(x, weights, frame, i), 0.0, 0.0, 0.0
                if piece == 0:
                    vx, vy = np.float64(v[3 * i]), np.float64(v[3 * i + 1])
                    vz = np.float64(v[3 * i + 2])
                    check_body(body, weights, i, limit, fault)
                mine += body[3] * energy_per_mass(vx, vy, vz, potential)
        by_warp[warp] = warp_sum(mine)
        cuda.syncthreads()
        if cuda.threadIdx.x == 0:
            whole = by_warp[0] + by_warp[1] + by_warp[2] + by_warp[3]
            store_checked(parts, first_part + cuda.blockIdx.x, whole, fault)

    return run
