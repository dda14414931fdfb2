"""The log's five timers, put around a reconstruction of its loop."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from study import gpu
from study.bench import Run, timing
from study.gpu.events import Stopwatch
from study.pso import experiment
from study.pso.audit import Problem

# Each timer's column in the published table, and its line in the log.
LINES = {
    "kernel": "GPU kernel time",
    "function": "GPU function time",
    "copy": "GPU Random Memory Copy time",
    "create": "Random Value Create time",
    "total": "CPU + GPU function time (include debug information)",
}
Launch = Callable[[experiment.Plain, int], None]
PASSES = 3


def _one_pass(p: Problem, s: experiment.Plain, create: Any, launch: Launch) -> dict[str, float]:
    """Seconds. "function" is the host's clock around launches that it does not wait for."""
    words, spent = np.zeros(s.words.shape, np.uint32), dict.fromkeys(LINES, 0.0)
    began = time.perf_counter()
    for t in range(1, p.iterations + 1):
        clock = [time.perf_counter()]
        create(words, p.seed, t)
        clock.append(time.perf_counter())
        s.words.set(words)
        gpu.synchronize()
        clock.append(time.perf_counter())
        launch(s, t)
        clock.append(time.perf_counter())
        for name, seconds in zip(("create", "copy", "function"), np.diff(clock), strict=True):
            spent[name] += seconds
    gpu.synchronize()
    spent["total"] = time.perf_counter() - began
    return spent


def measure(run: Run, number: int, create: Any, launch: Launch) -> None:
    """Note the timers of one of the log's runs. "kernel" is one iteration, by the GPU's clock."""
    p = experiment.log_case(number, run.parameters.seed).problem
    (s, reset), passes = experiment.started(p), []
    one_iteration = Stopwatch(lambda: launch(s, 1))
    with timing.machine_lock():
        for _ in range(PASSES):
            reset()
            spent = _one_pass(p, s, create, launch)
            one_iteration()
            passes.append(spent | {"kernel": one_iteration.seconds()})
    for name in LINES:
        run.note("timers", name, "timer", [each[name] for each in passes], "s", run=number)


def unsynchronised(run: Run, launch: Launch) -> None:
    """Note what the host's clock says of a launch, with and without waiting for it.

    The kernel must not use the table of random words, which stays small.
    """
    small = experiment.started(experiment.log_case(1).problem)[0]
    for side in (32, 256, 1024, 4096):
        points = [gpu.xp().zeros((side, side), np.float32) for _ in range(3)]
        best, guide = (gpu.xp().zeros(side, np.float32) for _ in range(2))
        s, samples = (
            small._replace(x=points[0], before=points[1], own=points[2], best=best, guide=guide),
            [],
        )
        with timing.machine_lock():
            for _ in range(8):
                began = time.perf_counter()
                launch(s, 1)
                queued = time.perf_counter()
                gpu.synchronize()
                samples.append((queued - began, time.perf_counter() - began))
        for name, seconds in zip(
            ("not waiting", "waiting"), np.transpose(samples[1:]), strict=True
        ):
            run.note("waiting", name, "timer", seconds, "s", coordinates=side * side)


def as_logged(history: Any, seconds: dict[str, float]) -> str:
    """A run in the layout of the log, which prints the best value whenever it improves."""
    lines = [f"Initialize fitFunction() ={history[0]:.12f}"]
    for t in np.flatnonzero(np.diff(history) < 0):
        lines.append(f"GBest fitFunction ({t}::0->{t}) ={history[t + 1]:.12f}")
    if timed := [name for name in LINES if np.isfinite(seconds[name])]:
        lines += ["GPU done!", *(f"{LINES[name]} ={1e3 * seconds[name]:.6f} mS" for name in timed)]
    return "\n".join(lines)
