"""The card's limits, measured as ordinary cases in every run that has a GPU."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from study import gpu
from study.bench.cases import Case, Trial, Variant
from study.gpu import probes
from study.gpu.events import Stopwatch
from study.gpu.prepared import Prepared
from study.gpu.streams import pinned, transfer

THREADS, CHAINS = 256, 8


def _copy() -> tuple[Case, Trial]:
    device, repeats = gpu.current_device(), 8
    size = min(1 << 30, device.memory // 16) // 16 * 4
    source = gpu.xp().arange(size, dtype=np.float32)
    target = gpu.xp().zeros_like(source)

    def copies() -> None:
        for _ in range(repeats):
            gpu.launch(probes.copy, gpu.blocks_for(size // 4, THREADS), THREADS, source, target)

    case = Case("ceiling", {}, None, lambda: source, 0, 2 * source.nbytes, "bytes")
    return case, Trial(gpu.capture(copies), lambda: target, repeats=repeats)


def _fma(real: type) -> tuple[Case, Trial]:
    device = gpu.current_device()
    blocks = 16 * device.multiprocessors
    start = gpu.xp().arange(CHAINS * blocks * THREADS, dtype=real).reshape(CHAINS, -1) % 1021
    values = start.copy()
    rounds = 1 + int(5e-3 * device.fma_rate(start.itemsize) / start.size / probes.UNROLL)
    count = rounds * probes.UNROLL
    args = (values, real(1), real(1), np.int32(rounds))  # so each FMA adds one, exactly

    def run() -> None:
        gpu.launch(probes.fma_chains(CHAINS), blocks, THREADS, *args)

    case = Case("ceiling", {}, None, lambda: start + count, 0, start.size * count, "FMAs")
    watch = Stopwatch(run)
    reset = partial(gpu.xp().copyto, values, start)
    return case, Trial(watch, lambda: values, reset, clock=watch.seconds)


def _bus(upward: bool) -> tuple[Case, Trial]:
    values = np.arange(1 << 24, dtype=np.int32)
    blank = np.zeros(values.shape, values.dtype)
    source, target = (pinned, gpu.to_device) if upward else (gpu.to_device, pinned)
    ends = target(blank), source(values)
    case = Case("ceiling", {}, None, lambda: values, 0, values.nbytes, "bytes")
    watch = Stopwatch(lambda: transfer(*ends))
    return case, Trial(watch, lambda: ends[0], clock=watch.seconds)


def _launch() -> tuple[Case, Trial]:
    """From an idle GPU to an idle GPU, which no call that launches anything can beat."""
    flag = gpu.xp().zeros(1, np.int32)
    launch = Prepared(probes.touch, 1, 1, flag)
    case = Case("ceiling", {}, None, lambda: np.ones(1), 0, 1, "launches")
    return case, Trial(launch, lambda: flag)


PROBES = {
    "copy": _copy,
    "fp32": lambda: _fma(np.float32),
    "fp64": lambda: _fma(np.float64),
    "upload": lambda: _bus(upward=True),
    "download": lambda: _bus(upward=False),
    "launch": _launch,
}


def cases() -> Iterator[tuple[Case, Variant]]:
    """A case and its variant for each ceiling that a trial's ``demand`` can name."""
    for name, probe in PROBES.items():
        case, trial = probe()
        yield case, Variant(name, lambda _, trial=trial: trial, "ours")  # type: ignore[misc]
