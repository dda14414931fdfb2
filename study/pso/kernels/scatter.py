"""Places the particles, a thread to each pair of coordinates."""

from typing import Any

from numba import cuda, int64

from study.gpu.memory import wide_store
from study.pso.model import FIRST_MARK, WORST, State, start
from study.pso.philox import draw

THREADS = 256


@cuda.jit
def scatter(state: State, box: Any, seeds: Any, particles: int, pitch: int) -> None:
    thread = int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
    i, pair = thread // (pitch // 2), thread % (pitch // 2)
    if i < len(seeds) * particles:
        swarm, own = i // particles, i % particles
        r = draw(seeds[swarm], 0, own, pair)
        x0, behind0 = start(box, pitch, own == 0, 2 * pair, r[0], r[1])
        x1, behind1 = start(box, pitch, own == 0, 2 * pair + 1, r[2], r[3])
        wide_store(state.positions, 3 * i * pitch + 2 * pair, (x0, x1))
        wide_store(state.positions, (3 * i + 1) * pitch + 2 * pair, (behind0, behind1))
        if pair == 0:
            state.values[i], state.marks[i] = WORST, FIRST_MARK
            if own == 0:
                state.leaders[swarm] = 3 * i
