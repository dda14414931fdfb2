"""Taking samples, and keeping other measurements off the machine meanwhile."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import platformdirs
from filelock import BaseFileLock, FileLock

from study import gpu
from study.bench.cases import Action

FEWEST, ENOUGH, MOST = 3, 6, 12  # samples
BUDGET = 0.15  # seconds of sampling, after which the fewest will do
QUIET = 0.01  # a spread below this share of the median ends sampling early


@cache
def machine_lock() -> BaseFileLock:
    """Held while measuring, by any of this user's processes."""
    folder = platformdirs.user_cache_path("gpu-replication-study", ensure_exists=True)
    return FileLock(folder / "measuring.lock")


def once(action: Action, reset: Action | None = None) -> tuple[float, Any]:
    """Seconds by the host's clock, from an idle GPU to an idle GPU, and the action's result."""
    settle = gpu.synchronize if gpu.available() else lambda: None
    if reset:
        reset()
    settle()
    started = time.perf_counter()
    result = action()
    settle()
    return time.perf_counter() - started, result


def sample(
    action: Action,
    reset: Action | None = None,
    clock: Callable[[], float] | None = None,
    fewest: int = 0,
) -> list[float]:
    """Time a warm action until the samples agree or the budget is spent."""
    samples: list[float] = []
    deadline = time.perf_counter() + BUDGET
    while len(samples) < max(MOST, fewest):
        seconds = once(action, reset)[0]
        samples.append(clock() if clock else seconds)
        if len(samples) < fewest:
            continue
        if len(samples) >= FEWEST and time.perf_counter() > deadline:
            break
        if len(samples) >= ENOUGH and np.ptp(samples) < QUIET * np.median(samples):
            break
    return samples
