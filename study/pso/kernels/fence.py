"""Makes the walls of a box so large that the host would take longer over it than a search does."""

from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.arrays import Array
from study.gpu.bus import parcel
from study.gpu.bus.mailbox import clear
from study.gpu.bus.windows import download
from study.pso.model import inward, pitch_of

THREADS = 256


@cuda.jit
def fence(table: Any, walls: Any, faults: Any, largest: float) -> None:
    j = cuda.grid(1)
    if j < walls.shape[2]:
        low, high = (table[j, 0], table[j, 1]) if j < len(table) else (0.0, 0.0)
        if not -largest <= low <= high <= largest:
            faults[0] = 1
        else:
            walls[0, 0, j], walls[0, 1, j] = (
                inward(low, high) if walls.itemsize == 4 else (low, high)
            )


def walls_of(table: Array, dtype: np.dtype[Any], largest: float) -> Array | None:
    """They stay on the device. None if a bound is reversed, or not within ± ``largest``."""
    (table,), xp = parcel.send([table], [np.dtype(float)]), gpu.xp()
    walls, faults = xp.empty((1, 2, pitch_of(len(table))), dtype), xp.empty(1, np.int32)
    clear(faults)
    gpu.launch(
        fence, gpu.blocks_for(walls.shape[2], THREADS), THREADS, table, walls, faults, largest
    )
    return None if download(faults)[0] else walls
