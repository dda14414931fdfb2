"""Takes in a new set of levels, from the host's memory."""

from typing import Any

from numba import cuda

from study.wave.kernels.blend import TURN
from study.wave.nodes import Nodes, weigh

THREADS = 128


@cuda.jit
def fetch(given: Any, z: Any, nodes: Nodes, chebyshev: Any, weights: Any) -> None:
    """``given`` holds the heights to transform, and then any levels to blend from those.

    The weights are laid out as (turn, node, level in the turn).
    """
    i = cuda.grid(1)
    if i < z.size:
        z[i] = given[i]
    elif i < given.size:
        turn, level = divmod(i - z.size, TURN)
        weigh(nodes, given[i], chebyshev, weights[turn, :, level])
