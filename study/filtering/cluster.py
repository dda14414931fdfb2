"""Runs shards on Dask: a lazy array block by block, or a plain one through a client's workers."""

import itertools
from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np

from study import checks, gpu
from study.filtering import shards
from study.filtering.model import WRAP
from study.filtering.shards import Job
from study.gpu.arrays import Array

TASK_BYTES = 8 << 20  # Dask warns of a task that carries much more
TASKS_A_THREAD = 2  # in flight, so that a worker has the next shard while it filters one


def check(client: Any, devices: Any) -> None:
    if devices is not None:
        raise ValueError("devices cannot be used with Dask: each worker uses its own current GPU")
    if client is not None:
        from distributed import Client

        if not isinstance(client, Client):
            raise TypeError(f"client must be a dask.distributed.Client, not {client!r}")


def on_worker(piece: Array, job: Job) -> Array:
    """One task. The back end is chosen here, since a worker's machine may not be the caller's."""
    if not (piece.size and job.filter.passes):
        return piece.astype(job.dtype)
    checks.array("x", piece)  # only now can a lazy array's masked values be seen
    return gpu.like(shards.filter_shard(piece, job, gpu.choose_backend(job.backend)), piece)


def overlap(x: Any, job: Job, client: Any) -> Any:
    """The filter of a Dask array, as a Dask array. A client starts on it at once."""
    from dask.array.utils import meta_from_array

    n, depth = x.shape[job.axis], max(job.filter.halo)
    if np.isnan(n):
        raise ValueError("x has chunks of unknown size; call its compute_chunk_sizes first")
    task, meta = partial(on_worker, job=job), meta_from_array(x, dtype=job.dtype)
    if n <= 2 * depth or x.numblocks[job.axis] == 1 or not x.size:
        result = x.rechunk({job.axis: -1}).map_blocks(task, meta=meta)
    else:
        # Dask's other boundaries pad once, where the mode has to act on every pass.
        boundary = "periodic" if job.filter.mode == WRAP else "none"
        result = x.map_overlap(task, {job.axis: depth}, {job.axis: boundary}, meta=meta)
    return result if client is None else client.persist(result)


def on_workers(x: np.ndarray, out: np.ndarray, job: Job, client: Any, progress: bool) -> None:
    """Send the shards out a few at a time, so that x can be larger than the cluster's memory.

    A shard travels inside its task. Scattered data would die with its worker, whereas a task is
    simply run again elsewhere.
    """
    from distributed import as_completed

    threads = max(1, sum(client.nthreads().values()))
    boxes = shards.cut(
        x, job, max(TASKS_A_THREAD * threads, gpu.blocks_for(out.nbytes, TASK_BYTES))
    )
    waiting, running = iter(boxes), {}
    finished = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for box in itertools.islice(waiting, count):
            piece, own = shards.with_halo(x, box, job)
            future = client.submit(on_worker, np.ascontiguousarray(piece), job, pure=False)
            running[future] = box, own
            finished.add(future)

    def collect() -> Generator[None, None, None]:
        submit(TASKS_A_THREAD * threads)
        for future in finished:
            result, (box, own) = future.result(), running.pop(future)
            submit(1)
            out[box] = result[own]
            yield

    try:
        shards.drain(collect(), len(boxes), progress)
    finally:
        client.cancel(list(running))
