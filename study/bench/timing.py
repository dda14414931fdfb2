"""Taking samples, and keeping other measurements off the machine meanwhile."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import platformdirs
from filelock import BaseFileLock, FileLock

from study import gpu
from study.bench.cases import Action

FEWEST, ENOUGH, MOST = 3, 6, 12  # samples
BUDGET = 0.15  # seconds of sampling, after which the fewest will do
WARM_UP = 0.003  # seconds; a brief call needs many runs to fill the caches
SLOW = 0.1  # seconds; a slower run needs no warming up
LOOK, MOST_LOOKS = 0.01, 30  # seconds, at whether other threads are busy
QUIET = 0.01  # a spread below this share ends sampling early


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


def await_idle_threads() -> None:
    """Let this process's other threads stop. BLAS's spin for a tenth of a second after a check."""
    for _ in range(MOST_LOOKS):
        used = time.process_time()
        time.sleep(LOOK)
        if time.process_time() - used < LOOK / 5:
            return


def sample(
    action: Action,
    reset: Action | None = None,
    clock: Callable[[], float] | None = None,
    fewest: int = 0,
) -> list[float]:
    """Warm an action up, then time it until the samples agree or the budget is spent."""
    samples: list[float] = []
    warm, deadline = (time.perf_counter() + span for span in (WARM_UP, WARM_UP + BUDGET))
    while len(samples) < max(MOST, fewest):
        is_cold, seconds = time.perf_counter() < warm, once(action, reset)[0]
        if is_cold and seconds < SLOW:
            deadline += seconds
            continue
        samples.append(clock() if clock else seconds)
        if len(samples) < fewest:
            continue
        if len(samples) >= FEWEST and time.perf_counter() > deadline:
            break
        if len(samples) >= ENOUGH and max(samples) < (1 + QUIET) * min(samples):
            break
    return samples
