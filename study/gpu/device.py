"""Finding the GPU, describing it, and deciding whether a job runs on it."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from study.driver import count_cards
from study.gpu.jit import HAS_COMPILER, SIMULATED

BACKENDS = ("auto", "cuda", "cpu")


@dataclasses.dataclass(frozen=True)
class Device:
    """What launch shapes and default variants may depend on."""

    name: str
    capability: tuple[int, int]
    multiprocessors: int
    clock: float  # Hz
    fp32_lanes: int  # FMAs a multiprocessor starts per cycle
    fp64_lanes: int
    shared_per_block: int  # bytes, the most that a kernel can ask for
    l2: int  # bytes
    memory: int  # bytes
    bandwidth: float  # bytes a second, by the data sheet
    cooperative: bool  # whether all blocks of a launch can be guaranteed to run at once

    def lanes(self, itemsize: int) -> int:
        """FMAs a multiprocessor starts per cycle, on floats of this many bytes."""
        return self.fp64_lanes if itemsize == 8 else self.fp32_lanes

    def fma_rate(self, itemsize: int) -> float:
        """FMAs a second for the whole card, by the data sheet."""
        return self.lanes(itemsize) * self.multiprocessors * self.clock


SIMULATOR = Device("simulator", (9, 0), 4, 1e9, 128, 64, 48 << 10, 1 << 20, 1 << 30, 1e11, True)
LIMITS: dict[str, Any] = {}  # the properties that `limited` overrides


@cache
def available() -> bool:
    """Whether kernels can run here. Raises if there is a GPU that cannot be used."""
    if SIMULATED:
        return True
    if not count_cards():
        return False
    try:
        if not HAS_COMPILER:
            raise ImportError("numba-cuda is not installed")
        import cupy

        cupy.cuda.runtime.memGetInfo()
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            f"a GPU is present but unusable: {error}. `study doctor` gives the fix; "
            "backend='cpu' or CUDA_VISIBLE_DEVICES='' runs without it"
        ) from error
    return True


def choose_backend(backend: str) -> str:
    """Resolve a solver's ``backend`` argument to ``"cuda"`` or ``"cpu"``."""
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {BACKENDS}, not {backend!r}")
    if backend != "cpu" and available():
        return "cuda"
    if backend == "cuda":
        raise RuntimeError("backend='cuda' needs an NVIDIA GPU, and none was found")
    return "cpu"


@cache
def describe(index: int) -> Device:
    """The properties of the GPU with this CUDA index."""
    import cupy

    card = cupy.cuda.Device(index)
    facts, summary = card.attributes, cupy.cuda.runtime.getDeviceProperties(index)
    capability = (summary["major"], summary["minor"])
    fp32_lanes = 64 if capability <= (8, 0) else 128
    return Device(
        name=summary["name"].decode(),
        capability=capability,
        multiprocessors=facts["MultiProcessorCount"],
        clock=1e3 * facts["ClockRate"],
        fp32_lanes=fp32_lanes,
        fp64_lanes=max(1, fp32_lanes // facts["SingleToDoublePrecisionPerfRatio"]),
        shared_per_block=facts["MaxSharedMemoryPerBlockOptin"],
        l2=facts["L2CacheSize"],
        memory=summary["totalGlobalMem"],
        bandwidth=2e3 * facts["MemoryClockRate"] * facts["GlobalMemoryBusWidth"] / 8,
        cooperative=bool(facts["CooperativeLaunch"]),
    )


def current_device() -> Device:
    """The properties of CuPy's current GPU."""
    if SIMULATED:
        device = SIMULATOR
    else:
        import cupy

        device = describe(cupy.cuda.runtime.getDevice())
    return dataclasses.replace(device, **LIMITS) if LIMITS else device


@contextmanager
def limited(**properties: Any) -> Iterator[None]:
    """Make the GPU look like a smaller card, to test the variants that such a card gets.

    A launch that such a card would refuse then raises.
    """
    before = dict(LIMITS)
    LIMITS.update(properties)
    try:
        yield
    finally:
        LIMITS.clear()
        LIMITS.update(before)


def synchronize() -> None:
    """Wait until the current GPU has finished all its work."""
    if not SIMULATED:
        import cupy

        cupy.cuda.runtime.deviceSynchronize()
