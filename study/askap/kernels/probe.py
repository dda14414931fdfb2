"""Reads from the L2 cache as fast as the card can, which is what limits both fast kernels."""

from typing import Any

from numba import cuda

from study.gpu.memory import load4

THREADS, LOADS = 256, 16
PIECE = 4 * THREADS * LOADS  # float32 values that a block reads


@cuda.jit
def read_pieces(source: Any, pieces: int, sums: Any) -> None:
    """Block b sums piece b mod ``pieces``. The source fits the L2 cache but not an L1 cache."""
    start = cuda.blockIdx.x % pieces * PIECE + 4 * cuda.threadIdx.x
    a, b, c, d = load4(source, start)
    for k in range(1, LOADS):
        more = load4(source, start + 4 * THREADS * k)
        a, b, c, d = a + more[0], b + more[1], c + more[2], d + more[3]
    sums[start // PIECE * THREADS + cuda.threadIdx.x] = a + b + c + d
