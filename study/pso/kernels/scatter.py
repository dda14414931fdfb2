"""Places the particles, a thread to each pair of coordinates."""

from typing import Any

from numba import cuda, int64

from study.gpu.memory import wide_store
from study.pso.model import WORST, State, start
from study.pso.philox import draw

THREADS = 256


@cuda.jit
def scatter(state: State, box: Any, seeds: Any, particles: int, pitch: int) -> None:
    thread = int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
    i, pair = thread // (pitch // 2), thread % (pitch // 2)
    if i < len(seeds) * particles:
        swarm, own = i // particles, i % particles
        r = draw(seeds[swarm], 0, own, pair)
        x0, v0 = start(box, pitch, own == 0, 2 * pair, r[0], r[1])
        x1, v1 = start(box, pitch, own == 0, 2 * pair + 1, r[2], r[3])
        wide_store(state.positions, 2 * i * pitch + 2 * pair, (x0, x1))
        wide_store(state.velocities, i * pitch + 2 * pair, (v0, v1))
        if pair == 0:
            state.values[i], state.marks[i] = WORST, 0
            if own == 0:
                state.leaders[swarm] = 2 * i
