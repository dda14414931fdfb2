"""SHOC's presets. Each test's cases and variants are in ``benchmarks``."""

import dataclasses
from typing import Any, Literal

from study import checks, gpu
from study.shoc.benchmarks import flops

MIB = 1024  # in KiB


@dataclasses.dataclass(frozen=True)
class Parameters:
    size_classes: tuple[Literal[1, 4], ...]  # of FFT SP and MD5 Hash; the rest have none
    chunks_kib: tuple[int, ...]  # Triad
    arrays_kib: tuple[int, ...]  # the triad in memory
    transforms: tuple[int, ...]  # the FFT kernel's sweep
    threads: int  # Max SP Flops
    operations: int  # that each of those threads does
    chains: tuple[Literal[1, 2, 4, 8], ...]
    copies_kib: tuple[int, ...]  # the bus speeds
    sides: tuple[int, ...]  # of the textures
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("chunks_kib", "arrays_kib", "transforms", "copies_kib"):
            for size in getattr(self, name):
                checks.integer(name, size, 1)
        checks.integer("seed", self.seed, 0)
        if max(self.chunks_kib, default=0) > 16 * MIB:
            raise ValueError(f"chunks_kib must be at most {16 * MIB}, the size of a whole array")
        if max(self.copies_kib, default=0) > 4096 * MIB:
            raise ValueError(f"copies_kib must be at most {4096 * MIB}")
        if checks.integer("threads", self.threads, flops.BLOCK) % flops.BLOCK:
            raise ValueError(f"threads must be a multiple of {flops.BLOCK}, not {self.threads}")
        if checks.integer("operations", self.operations, 256) > 1 << 16:
            raise ValueError("operations must be at most 65536: later, rounding outgrows the check")
        if any(side < 16 or side > 8192 or side & (side - 1) for side in self.sides):
            raise ValueError(f"sides must be powers of two from 16 to 8192, not {self.sides}")


def _steps(first: int, last: int, factor: int) -> tuple[int, ...]:
    return (last,) if first >= last else (first, *_steps(factor * first, last, factor))


PRESETS = {
    "quick": Parameters(
        size_classes=(1,),
        chunks_kib=(256, 2 * MIB, 16 * MIB),
        arrays_kib=(256, 4 * MIB, 32 * MIB),
        transforms=(16, 256, 4096),
        threads=1 << 14,
        operations=4096,
        chains=(2, 8),
        copies_kib=(4, 256, 16 * MIB),
        sides=(32, 64),
    ),
    "published": Parameters(
        size_classes=(1, 4),
        chunks_kib=_steps(64, 16 * MIB, 2),
        arrays_kib=_steps(256, 256 * MIB, 4),
        transforms=_steps(64, 65536, 4),
        threads=1 << 21,
        operations=1 << 15,
        chains=(1, 2, 4, 8),
        copies_kib=(*_steps(1, 64 * MIB, 4), 512 * MIB),
        sides=_steps(32, 512, 2),
    ),
    "large": Parameters(
        size_classes=(),
        chunks_kib=(),
        arrays_kib=(512 * MIB,),
        transforms=(200_000,),
        threads=1 << 21,
        operations=1 << 15,
        chains=(),
        copies_kib=(),
        sides=(1024, 2048),
    ),
}


def fit(p: Parameters, device: gpu.Device) -> dict[str, Any]:
    """Parameters that fit this card's memory, where a test and its check hold some ten arrays."""
    most_kib = device.memory // 10 // 1024
    return {
        "size_classes": tuple(c for c in p.size_classes if c == 1 or most_kib >= 256 * MIB),
        "arrays_kib": tuple(dict.fromkeys(min(kib, most_kib) for kib in p.arrays_kib)),
        "transforms": tuple(dict.fromkeys(min(count, most_kib // 4) for count in p.transforms)),
        "copies_kib": tuple(dict.fromkeys(min(kib, most_kib) for kib in p.copies_kib)),
    }
