"""Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011).

It has no state. Any thread can compute any draw from where and when it is needed.
"""

from typing import Any

from numba.extending import register_jitable
from numpy import uint32, uint64

from study.gpu.products import wide_product

ROUNDS = 10
MULTIPLIERS = uint32(0xD2511F53), uint32(0xCD9E8D57)
KEY_STEPS = 0x9E3779B9, 0xBB67AE85


@register_jitable(forceinline=True)
def philox(c0: Any, c1: Any, c2: Any, c3: Any, key0: int, key1: int) -> Any:
    """Four random 32-bit words, from a counter of four and a key of two."""
    c0, c1, c2, c3 = uint32(c0), uint32(c1), uint32(c2), uint32(c3)
    for i in range(ROUNDS):
        a, b = wide_product(c0, MULTIPLIERS[0]), wide_product(c2, MULTIPLIERS[1])
        k0, k1 = (key0 + i * KEY_STEPS[0]) & 0xFFFFFFFF, (key1 + i * KEY_STEPS[1]) & 0xFFFFFFFF
        c0, c1 = uint32(uint32(b >> uint64(32)) ^ c1 ^ uint32(k0)), uint32(b)
        c2, c3 = uint32(uint32(a >> uint64(32)) ^ c3 ^ uint32(k1)), uint32(a)
    return c0, c1, c2, c3


@register_jitable(forceinline=True)
def draw(seed: Any, iteration: Any, particle: Any, pair: Any) -> Any:
    """r₁ and r₂, times 2³², for coordinate 2·pair and then for the next one.

    Everything goes in the counter. A constant key costs no registers and no instructions.
    """
    return philox(pair, particle, iteration, seed, 0, 0)
