"""Texture Read Bandwidth: every thread walks over a square texture of four channels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from study import gpu
from study.bench import Case, Trial, Unavailable, Variant
from study.bench.cases import Role
from study.gpu.jit import Kernel
from study.gpu.textures import Texture
from study.shoc import opencl, reference
from study.shoc.benchmarks.common import kernel_time, nearby

BLOCK = (16, 8)
NAMES = {1: "Texture Read Bandwidth", 4: "Texture, four channels"}  # by the channels read


@dataclass(frozen=True)
class Problem:
    side: int
    fetches: int
    channels: int
    seed: int

    @cached_property
    def texels(self) -> np.ndarray:
        """Small whole numbers, whose sums are exact in any order."""
        drawn = np.random.default_rng(self.seed).integers(1024, size=(self.side, self.side, 4))
        return drawn.astype(np.float32)

    def answer(self) -> np.ndarray:
        image = nearby().asarray(self.texels[..., : self.channels].sum(axis=2))
        return reference.walk(image, self.fetches)


def case_of(p: Problem) -> Case:
    """A fetch counts as 16 bytes, as in SHOC, even where it brings only four."""
    work = 16 * p.fetches * p.side**2
    return Case(NAMES[p.channels], {"side": p.side}, p, p.answer, 0, work, "bytes")


def cases(sides: tuple[int, ...], seed: int) -> Iterator[Case]:
    for channels in NAMES:
        for side in sides:
            yield case_of(Problem(side, 1024 if side < 512 else 256, channels, seed))


def walking(name: str, kernel_for: Callable[[int], Kernel], role: Role = "yours") -> Variant:
    """A variant whose ``kernel_for(channels)`` is a ``kernel(texture, sums, fetches)``."""

    def prepare(case: Case) -> Trial:
        p = case.problem
        texture, sums = Texture(p.texels), gpu.xp().full((p.side, p.side), np.nan, np.float32)
        kernel, grid = kernel_for(p.channels), tuple(p.side // each for each in BLOCK)
        return kernel_time(
            lambda: gpu.launch(kernel, grid, BLOCK, texture.handle, sums, np.int32(p.fetches)),
            lambda: sums,
        )

    return Variant(name, prepare, role)


def _opencl(on: opencl.Target, case: Case) -> Trial:
    p, cl = case.problem, on.cl
    if not on.device.image_support:
        raise Unavailable("this OpenCL device has no images")
    shape, flags = (p.side, p.side), cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    layout = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
    image = cl.create_image(on.context, flags, layout, shape, hostbuf=p.texels)
    kernel = on.kernel("texture", "walk", CHANNELS=p.channels)
    sums = on.upload(np.full(shape, np.nan, np.float32))
    return opencl.timed(
        lambda: kernel(on.queue, shape, BLOCK, image, sums, np.int32(p.fetches)),
        lambda: on.download(sums, shape, np.float32),
    )


def variants() -> list[Variant]:
    return [opencl.variant(_opencl, most_on_cpu=2e9)]
