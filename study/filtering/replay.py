"""The log's run, stage by stage, and its printout."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from study import gpu
from study.bench import Case, Run, summary, timing
from study.bench.checking import check
from study.filtering.problems import Problem
from study.gpu.bus import transfer
from study.gpu.device import describe

STAGES = ("alloc", "load", "filter", "unload", "free")
SAMPLES = 3  # after one run that compiles
Step = Callable[[Any, Any, Any], None]  # (x, y, weights): one pass from x to y


def passes_in_turn(step: Step, arrays: list[Any], p: Problem) -> None:
    """Run all the passes between two arrays, leaving the result first in the list."""
    weights = tuple(p.weights.astype(np.float32))
    for _ in range(p.passes):
        step(arrays[0], arrays[1], weights)
        arrays.reverse()


def _on_cpu(step: Step, p: Problem, result: np.ndarray) -> Iterator[str]:
    """Do each stage, and then name it. The log times no load or unload on the CPU."""
    arrays = [np.empty(p.n, np.float32) for _ in "xy"]
    yield "alloc"
    arrays[0][:] = p.on_host
    yield "load"
    passes_in_turn(step, arrays, p)
    yield "filter"
    result[:] = arrays[0]
    yield "unload"
    arrays.clear()
    yield "free"


def _on_gpu(step: Step, p: Problem, result: np.ndarray) -> Iterator[str]:
    """The same on a card, with ordinary host memory, and with no pool to hide the allocations."""
    cupy = gpu.xp()
    with cupy.cuda.using_allocator():
        arrays = [cupy.empty(p.n, np.float32) for _ in "xy"]
    yield "alloc"
    arrays[0].set(p.on_host)
    yield "load"
    passes_in_turn(step, arrays, p)
    yield "filter"
    arrays[0].get(out=result)
    yield "unload"
    arrays.clear()
    yield "free"


def _record(
    run: Run, case: Case, name: str, walk: Callable[..., Iterator[str]], step: Step
) -> None:
    p, samples = case.problem, defaultdict(list)
    result = np.empty_like(p.on_host)
    for sample in range(SAMPLES + 1):
        result.fill(np.nan)
        stages = walk(step, p, result)
        for _ in STAGES:
            seconds, stage = timing.once(stages.__next__)
            samples[stage].append(seconds)
        if not sample:
            check(name, result, case)
    for stage, values in samples.items():
        run.note("replay", name, stage, values[1:], "s", **case.axes)


def measure(run: Run, case: Case, cpu_step: Step | None, gpu_step: Step) -> None:
    """Check and time the five stages on the CPU, and then on each GPU in turn, as the log did."""
    with timing.machine_lock():
        if cpu_step:
            _record(run, case, "CPU", _on_cpu, cpu_step)
        for index in range(_cards()):
            with transfer.on_device(index):
                _record(run, case, f"GPU {index}", _on_gpu, gpu_step)


def _cards() -> int:
    return transfer.device_count() if gpu.available() and not gpu.SIMULATED else 0


def _device_table(index: int) -> list[str]:
    card, facts = describe(index), gpu.xp().cuda.runtime.getDeviceProperties(index)
    rows = {
        "name": card.name,
        "capability": "{}.{}".format(*card.capability),
        "mem global": f"{card.memory >> 20} Mb",
        "mem const": f"{facts['totalConstMem'] >> 10} Kb",
        "mem shared": f"{facts['sharedMemPerBlock'] >> 10} Kb",
        "clock": f"{card.clock / 1e9:.3f} GHz",
        "processors": card.multiprocessors,
        "cores": card.multiprocessors * card.fp32_lanes,
        "warp": facts["warpSize"],
        "max thr/blk": facts["maxThreadsPerBlock"],
        "max blk size": "x".join(map(str, facts["maxThreadsDim"])),
        "max grd size": "x".join(map(str, facts["maxGridSize"][:2])),
    }
    return [f"Device {index}:", *(f"\t{key + ':':<14}{value}" for key, value in rows.items())]


def _section(name: str, seconds: Mapping[str, float], n: int) -> list[str]:
    kind = name[:3]

    def line(label: str, value: float, indent: str = "") -> str:
        return f"{indent + kind + ' ' + label + ':':<14}{1e3 * value:10.2f} ms"

    inner = [line(stage.title(), seconds[stage], "  ") for stage in STAGES[1:4]]
    for k, stage in ((0, "load"), (2, "unload")):
        inner[k] += f", {4 * n / seconds[stage] / 2**30:f} GB/s"
    body = [line("Alloc", seconds["alloc"]), line("Run", seconds["filter"])]
    if kind == "GPU":
        model = f"GPU Model:    {describe(int(name[4:])).name}"
        body = [model, body[0], *inner, line("Run", sum(seconds[s] for s in STAGES[1:4]))]
    body.append(line("Free", seconds["free"]))
    return ["", f"{name} ".ljust(50, "="), *body, f"{kind} ".ljust(50, "=")]


def as_logged(results: pd.DataFrame, p: Problem, block: int) -> str:
    """This machine's replay in the layout of the log, whose "GB/s" are GiB/s."""
    lines = [f"There are {_cards()} GPUs"]
    for index in range(_cards()):
        lines += _device_table(index)
    lines += ["", f"Set size:   {p.n / 2**20:g} Mfloats", f"Data size:  {p.n / 2**18:g} Mb"]
    lines += [f"Iterations: {p.passes}", f"Block size: {block}"]
    lines += [f"Grid  size: {gpu.blocks_for(p.n, block)}"]
    for name in summary.select(results, "filter", case="replay")["variant"]:
        own = {s: summary.value(results, "median", s, case="replay", variant=name) for s in STAGES}
        lines += _section(name, own, p.n)
    return "\n".join(lines)
