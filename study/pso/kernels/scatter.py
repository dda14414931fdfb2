"""Places the particles, a thread to each pair of coordinates."""

from functools import cache
from typing import Any

from numba import cuda, int64

from study.gpu.jit import Kernel
from study.gpu.memory import wide_store
from study.pso.kernels.chunks import carve_swarm
from study.pso.model import FIRST_MARK, WORST, start, starting_pair
from study.pso.philox import draw

THREADS = 256


@cache
def scatter(real: type) -> Kernel:
    @cuda.jit
    def run(memory: Any, edges: Any, swarms: int, particles: int, pitch: int, pairs: int) -> None:
        state, box, seeds = carve_swarm(memory, edges, real)
        thread = int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
        i, j = thread // ((pitch + 1) // 2), thread % ((pitch + 1) // 2) * 2
        if i < swarms * particles:
            swarm, own = i // particles, i % particles
            r, pair = draw(seeds[swarm], 0, own, j // 2), starting_pair(pairs, own)
            x0, behind0 = start(box, pitch, pair, j, r[0], r[1])
            if pitch == 1:
                state.positions[3 * i], state.positions[3 * i + 1] = x0, behind0
            else:
                x1, behind1 = start(box, pitch, pair, j + 1, r[2], r[3])
                wide_store(state.positions, 3 * i * pitch + j, (x0, x1))
                wide_store(state.positions, (3 * i + 1) * pitch + j, (behind0, behind1))
            if j == 0:
                state.values[i], state.marks[i] = WORST, FIRST_MARK
                if own == 0:
                    state.leaders[swarm] = 3 * i

    return run
