"""What the tests share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from study import gpu
from study.bench import Trial
from study.gpu.arrays import Array
from study.gpu.events import Stopwatch

# Large inputs repeat a random pattern of this prime length, so that their answers are quick to
# work out. No launch shape is a multiple of it, so a misplaced value still shows.
PERIOD = 1021
PASSES = 10  # SHOC's figure is the best of so many samples


def nearby() -> Any:
    """The array module in which large answers are kept and compared: CuPy, if there is a GPU."""
    return gpu.xp() if gpu.available() else np


def repeated(pattern: np.ndarray, shape: tuple[int, ...], xp: Any = np) -> Array:
    return xp.resize(xp.asarray(pattern), shape)


def host_time(work: Callable[[], Any], output: Callable[[], Any], **options: Any) -> Trial:
    """A trial that is timed by the host's clock, launch and synchronisation included."""
    return Trial(work, output, fewest=PASSES, **options)


def kernel_time(work: Callable[[], Any], output: Callable[[], Any], **options: Any) -> Trial:
    """A trial that is timed by the GPU's clock."""
    watch = Stopwatch(work)
    return Trial(watch, output, clock=watch.seconds, fewest=PASSES, **options)


def traffic(held: int, moved: int) -> dict[str, float]:
    """The demand on device memory, if the bytes held are too many to stay in the L2 cache."""
    return {"copy": moved} if gpu.available() and held > 4 * gpu.current_device().l2 else {}
