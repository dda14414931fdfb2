"""Cuts an array into overlapping shards that can be filtered apart, anywhere, in any order."""

import contextlib
import itertools
import math
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.filtering import cpu, cuda
from study.filtering.model import ROUND_REACH, WRAP, Filter
from study.gpu.arrays import Array
from study.gpu.bus import porters, transfer, windows
from study.gpu.cpu.threads import in_threads
from study.progress import pieces

Box = tuple[slice, ...]
LEAST_HALOS = 4  # a shard is at least this many times as long as its halo
CPU_SHARD_BYTES = 2 << 20
REREAD_BYTES = 128 << 10  # reading less than this across the bus again is cheaper than a copy
COPIES = 4  # of a shard that can exist at once: given, converted, spare and result


class Job(NamedTuple):
    """What is to be done to every shard."""

    filter: Filter
    axis: int
    dtype: np.dtype[Any]  # of the result
    backend: str  # as the caller gave it
    variant: str | None


def filter_shard(
    piece: Array, job: Job, backend: str, into: Array = None, threaded: bool = False
) -> Array:
    """Filter an array as a signal in its own right. The result stays where it was computed.

    The mode is applied at both ends on every pass. At a true end that is right, and at a cut it
    spoils no more than the halo. GPUs, chunks of a file and Dask's workers all come through here.
    A GPU can fill ``into``, a contiguous array of the filter's type.
    """
    f, axis, variant = job.filter, job.axis, job.variant
    if backend == "cpu":
        result = cpu.plan(f, piece.shape, axis, variant, threaded)(gpu.to_host(piece, f.dtype))
    else:
        result = cuda.apply(f, axis, variant, gpu.to_device(piece, f.dtype), into)
    return result if into is not None else result.astype(job.dtype, copy=False)


def cut(x: Array, job: Job, count: int) -> list[Box]:
    """About ``count`` boxes that cover x, cut along the axes on which memory is most spread."""
    parts = [1] * x.ndim
    for axis in sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis])):
        shortest = LEAST_HALOS * max(job.filter.halo) if axis == job.axis else 1
        parts[axis] = max(1, min(count, x.shape[axis] // shortest))
        count = gpu.blocks_for(count, parts[axis])
    slices = [
        [slice(n * k // many, n * (k + 1) // many) for k in range(many)]
        for n, many in zip(x.shape, parts, strict=True)
    ]
    return list(itertools.product(*slices))


def with_halo(x: Array, box: Box, job: Job, upload: bool = False) -> tuple[Array, Box]:
    """A box's values with their halo, and where the box lies among them.

    With ``upload`` they go to the current GPU, before any parts are joined.
    """
    f, axis, own, n = job.filter, job.axis, box[job.axis], x.shape[job.axis]

    def along(start: int, stop: int) -> Array:
        values = x[(*box[:axis], slice(start, stop), *box[axis + 1 :])]
        return windows.upload(values) if upload else values

    start, stop = own.start - f.halo[0], own.stop + f.halo[1]
    if f.mode == WRAP and own != slice(0, n) and (start < 0 or stop > n):
        parts = along(n + min(start, 0), n), along(max(start, 0), stop), along(0, max(stop - n, 0))
        piece = gpu.namespace(parts[0]).concatenate(parts, axis)
    else:
        start = max(start, 0)
        piece = along(start, stop)
    return piece, (*[slice(None)] * axis, slice(own.start - start, own.stop - start))


def shard_bytes(x: Array, boxes: list[Box], job: Job) -> int:
    """The memory that working on one of these shards takes."""
    sides = [each.stop - each.start for each in boxes[-1]]  # the last box is the largest
    sides[job.axis] = min(x.shape[job.axis], sides[job.axis] + sum(job.filter.halo))
    return COPIES * math.prod(sides) * job.filter.dtype.itemsize


def drain(results: Generator[Any, None, None], count: int, progress: bool) -> None:
    """Wait for an iterator's results, with a bar if they take long."""
    with contextlib.closing(results):
        for size in pieces(count, 1, show=progress, unit="shard"):
            for _ in range(size):
                next(results)


def on_cpu(x: np.ndarray, out: np.ndarray, job: Job, progress: bool) -> None:
    """Share the shards among the CPU's threads."""

    def work(box: Box) -> None:
        piece, own = with_halo(x, box, job)
        out[box] = filter_shard(piece, job, "cpu")[own]

    threads = min(cpu.threads(), cpu.worthwhile(cpu.cost(job.filter, x.size)))
    count = threads * gpu.blocks_for(out.nbytes, threads * CPU_SHARD_BYTES)
    boxes = cut(x, job, count)
    gpu.require_memory(min(threads, len(boxes)) * shard_bytes(x, boxes, job), "cpu")
    pooled = cpu.threads() if threads > 1 else 1  # one pool serves jobs of every size
    drain(in_threads(work, boxes, pooled), len(boxes), progress)


def _on_mapped(job: Job, source: Array, target: Array) -> None:
    """Filter pinned host memory where it lies, unless the kernels would go over it many times."""
    rereads = job.axis < source.ndim - 1 or job.filter.reach > ROUND_REACH
    if rereads and source.nbytes > REREAD_BYTES:
        target[...] = filter_shard(source.copy(), job, "cuda")
    else:
        filter_shard(source, job, "cuda", target)


def via_card(job: Job, x: np.ndarray) -> np.ndarray:
    """Take a host signal to the current GPU and back, in one piece."""
    out = np.empty(x.shape, job.dtype)
    windows.through(partial(_on_mapped, job), x, job.filter.dtype, out)
    return out


def on_gpus(x: Array, out: Array, job: Job, devices: Sequence[int] | None, progress: bool) -> None:
    """Deal the shards out to the GPUs. Only those in flight are on a card, so x can be any size."""
    on_card, devices = gpu.is_device_array(x), devices or transfer.current_queue()[:1]
    dtype = job.filter.dtype

    def work(turn: tuple[Box, int]) -> None:
        box, device = turn
        with transfer.lane(device) as lane:
            with x.device if on_card else contextlib.nullcontext():
                piece, own = with_halo(x, box, job, upload=by_porters)
            if by_porters:
                windows.download(filter_shard(piece, job, "cuda")[own], out[box])
            elif not on_card and piece.size * dtype.itemsize <= windows.THROUGH_BYTES:
                windows.through(partial(_on_mapped, job), piece, dtype, out[box], own)
            else:
                lane.download(filter_shard(lane.upload(piece, dtype), job, "cuda")[own], out[box])

    size, room = x.size * dtype.itemsize, gpu.current_device().memory // 4
    is_plain = not on_card and x.dtype == dtype and porters.is_plain(out, x)
    # Up to a point, one thread whose copies are shared is quicker than several lanes.
    by_porters = is_plain and COPIES * size <= min(room, COPIES * windows.WHOLE_BYTES)
    if on_card or by_porters:
        lanes, count = 1, gpu.blocks_for(COPIES * size, room)
        transfer.finish()  # the lanes' streams do not wait for the one that makes x
    else:
        lanes = transfer.lane_count()
        count = gpu.blocks_for(size, min(transfer.piece_bytes(size, lanes), room // COPIES))
    boxes = cut(x, job, len(devices) * gpu.blocks_for(count, len(devices)))
    each = shard_bytes(x, boxes, job)
    by_porters = by_porters and all(out[box].flags.carray for box in boxes)
    if each > COPIES * transfer.BUFFER_BYTES and not by_porters:  # as a very long halo can make it
        for device in set(devices):
            with transfer.on_device(device):
                gpu.require_memory(each, "cuda")
    threads = len(set(devices)) * max(1, min(lanes, room // each))
    turns = list(zip(boxes, itertools.cycle(devices)))
    drain(in_threads(work, turns, threads), len(turns), progress)
