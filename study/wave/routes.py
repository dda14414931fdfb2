"""Chooses how the GPU transforms, and whether at nodes only, by a rough count of the time."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from study import gpu
from study.wave import tiling
from study.wave.kernels import blend, sums

FEWEST_LEVELS = 6  # the fused kernel's modes take as much memory as four levels, and cuFFT some
LAUNCH = 4e-6  # seconds, for Python to start a kernel; a call of cuFFT counts as three
NEEDS = {
    "sums": f"sides of at most {sums.LONGEST}, and under 2³¹ points",
    "chirp": "sides of at most 2,048, and lines that fit in shared memory",
    "fused": "two levels, an even ny, no prime factor above 7, and tiles that fit in shared memory",
}


class Route(NamedTuple):
    variant: str
    nodes: int  # none, if every level is transformed


def _seconds(variant: str, shape: tuple[int, int, int], itemsize: int, device: gpu.Device) -> float:
    """To transform so many levels. It is infinite if the variant cannot."""
    (nz, nx, ny), points = shape, math.prod(shape)
    trip, fma = itemsize / device.bandwidth, 1 / device.fma_rate(itemsize)
    if variant == "sums":  # shared memory limits it, unless arithmetic is slow
        term = max(1.2 * fma, 1.1 * itemsize / device.fma_rate(4))
        work = points * ((nx + ny) / 2 * term + 20 * fma) + 3 * nx * nx * ny * term
        return 2 * LAUNCH + work if max(nx, ny) <= sums.LONGEST and points < 1 << 31 else math.inf
    arithmetic = 2 * math.log2(2 * nx * ny) * fma
    sides = nx, ny if ny % 2 else ny // 2  # of the complex planes
    if variant == "fused":
        if ny % 2 or nz < 2 or not (chosen := tiling.choose((nz, *sides), 2 * itemsize, device)):
            return math.inf
        trips = 2.5 * len(chosen.sweeps)
        if len(chosen.sweeps) > 1 and chosen.sweeps[0].levels == 1:
            trips = 9  # with no levels to share them, the modes cost more to read than they save
        return (5 + len(chosen.sweeps)) * LAUNCH + points * max(trips * trip, arithmetic)
    if variant == "chirp":
        blocks = [tiling.chirp_block(n, n == nx, 2 * itemsize, device) for n in sides]
        if not all(lines for _, lines, _ in blocks):
            return math.inf
        padding = sum(256 * radix / n for (radix, *_), n in zip(blocks, sides, strict=True))
        return 8 * LAUNCH + points * (3 * trip + padding * 85 * fma)
    factors = map(tiling.largest_factor, sides)  # cuFFT is far slower where these are large
    slowness = sum(1 if p <= 7 else 4.5 if p <= 127 else 6 for p in factors)
    each = 3 * trip + slowness * max(2.2 * trip, arithmetic / 2)
    return (8 + slowness / 2) * LAUNCH + points * each


def can_take(variant: str, shape: Any, itemsize: int, device: gpu.Device) -> bool:
    """Whether a variant can transform every level of this shape on this card."""
    return _seconds(variant, shape, itemsize, device) < math.inf


@lru_cache(256)
def choose(
    shape: tuple[int, int, int], nodes: int, itemsize: int, variant: str | None, device: gpu.Device
) -> Route:
    """A variant that is asked for transforms every level."""
    nz, nx, ny = shape
    if variant is not None:
        if not can_take(variant, shape, itemsize, device):
            raise ValueError(
                f"variant {variant!r} cannot take the shape {shape} on this card: it needs "
                + NEEDS[variant]
            )
        return Route(variant, 0)
    variants = ["sums", "cufft", "chirp"] + ["fused"] * (nz >= FEWEST_LEVELS)
    times = {Route(each, 0): _seconds(each, shape, itemsize, device) for each in variants}
    if 0 < nodes < nz and blend.shared_bytes(nodes, itemsize) <= device.shared_per_block:
        moving = 1.3 * (nz + nodes) * itemsize / device.bandwidth
        adding = 1.4 * nz * nodes / device.fma_rate(itemsize)
        points = blend.POINTS * gpu.blocks_for(nx * ny, blend.POINTS)
        for each in variants:
            at_nodes = _seconds(each, (nodes, nx, ny), itemsize, device)
            times[Route(each, nodes)] = at_nodes + LAUNCH + points * max(moving, adding)
    return min(times, key=times.__getitem__)
