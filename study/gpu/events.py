"""Timing work by the GPU's own clock."""

from collections.abc import Callable
from typing import Any

from numba import cuda, types

from study.gpu.arrays import xp
from study.gpu.jit import SIMULATED
from study.gpu.launching import launch
from study.gpu.lowering import instruction

HEAD_START = 400_000  # cycles, some 0.2 ms: enough for Python to queue a few launches


@instruction("mov.u64 $0, %clock64;", types.int64, pinned=True)
def cycles() -> int:
    """The multiprocessor's cycle counter."""
    raise NotImplementedError("the simulator has no clock")


@cuda.jit
def idle(duration: Any) -> None:
    start = cycles()
    while cycles() - start < duration:
        pass


class Stopwatch:
    """Calling it queues ``work`` between two events, and ``seconds`` reads their distance.

    The GPU idles until all three are queued, so the time that Python takes is left out.
    """

    def __init__(self, work: Callable[[], Any]):
        self.work = work
        if not SIMULATED:
            self.start, self.stop = xp().cuda.Event(), xp().cuda.Event()

    def __call__(self) -> Any:
        if SIMULATED:
            return self.work()
        launch(idle, 1, 1, HEAD_START)
        self.start.record()
        result = self.work()
        self.stop.record()
        return result

    def seconds(self) -> float:
        self.stop.synchronize()
        return 1e-3 * xp().cuda.get_elapsed_time(self.start, self.stop)
