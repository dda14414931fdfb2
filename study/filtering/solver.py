"""``correlate``: checks the request, then decides where and in how many pieces it runs."""

import contextlib
import math
import numbers
import sys
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from study import checks, gpu
from study.filtering import cpu, cuda, shards
from study.filtering.kernels.registers import MOST_TAPS
from study.filtering.model import EXPONENTS, MODES, Filter
from study.filtering.shards import Job
from study.gpu.arrays import Array
from study.gpu.bus import transfer, windows
from study.gpu.device import BACKENDS

SYNONYMS = {"grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap"}
MODE_NAMES = (*MODES, *SYNONYMS)
SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
# The most that the CPU does in one piece, with no progress bar and no answer to Ctrl-C.
WHOLE_BYTES, WHOLE_COST = 64 << 20, 2e9


def correlate(
    x: Any,
    weights: Any,
    *,
    passes: int = 1,
    axis: int = -1,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    out: Array | None = None,
    devices: Iterable[int] | None = None,
    client: Any = None,
    progress: bool = True,
    backend: str = "auto",
    variant: str | None = None,
) -> Array:
    """``scipy.ndimage.correlate1d``, applied ``passes`` times.

    Args:
        x: real values, as a NumPy, CuPy or Dask array, a memmap or a list. The result is of the
            same kind: float32 for float16 and float32, and float64 for anything else.
        weights: one-dimensional and finite.
        mode: "reflect", "constant", "nearest", "mirror" or "wrap", applied on every pass.
        cval: the value beyond the ends, if the mode is "constant".
        origin: shifts the weights, as in SciPy.
        out: an array to fill and return, such as a memmap. It must not overlap x.
        devices: the GPUs to split the signal over.
        client: a ``dask.distributed.Client`` whose workers do the filtering.
        progress: whether a split run of over a second shows a bar.
        variant: "spectral", "folded", "tiled" or, on a GPU, "registers".
    """
    kind: Any = type(x)
    signal, lazy = x, False
    if kind is not np.ndarray and not _is_cupy(kind):
        lazy = isinstance(x, getattr(sys.modules.get("dask.array"), "Array", ()))
        signal = x if lazy else checks.array("x", x)
        kind = type(signal)
    if type(weights) is not np.ndarray or weights.dtype is not DOUBLE or weights.ndim != 1:
        weights = gpu.to_host(checks.array("weights", weights, ndim=1), DOUBLE)
    raw, given, shape = weights.tobytes(), signal.dtype, signal.shape
    if out is None and devices is None and client is None and not lazy:
        steps = signal.strides
        try:
            whole = _in_one_piece(
                kind, shape, steps, raw, given, passes, axis, mode, cval, origin, backend, variant
            )
        except TypeError:  # perhaps an unhashable argument, which the checks below can name
            whole = None
        if whole:
            return whole(signal)
    request = (len(shape), raw, given, passes, axis, mode, cval, origin, backend, variant)
    try:
        job = _job(*request)
    except TypeError:
        job = _job.__wrapped__(*request)
    if out is not None:
        _check_out(out, x, signal, job.dtype, lazy)

    if lazy or client is not None:
        from study.filtering import cluster

        cluster.check(client, devices)
        if lazy:
            return cluster.overlap(signal, job, client)
        return _in_shards(cluster.on_workers, signal, out, job, client, progress)
    if devices is not None:
        return _in_shards(shards.on_gpus, signal, out, job, _devices(devices, backend), progress)
    if gpu.choose_backend(backend) == "cpu":
        return _in_shards(shards.on_cpu, signal, out, job, progress)
    if out is None or not (gpu.is_device_array(signal) and signal.size and job.filter.passes):
        return _in_shards(shards.on_gpus, signal, out, job, None, progress)
    return _on_card(job, signal, out)


@cache
def _is_cupy(kind: type) -> bool:
    return kind is getattr(sys.modules.get("cupy"), "ndarray", None)


@lru_cache(256, typed=True)
def _in_one_piece(
    kind: type, shape: tuple[int, ...], strides: tuple[int, ...], *request: Any
) -> Callable[[Array], Array] | None:
    """The function that filters such an array with no shards, if there is one.

    A brief call lasts as long as its Python does, so a repeated request comes no further than this.
    """
    job, size = _job(len(shape), *request), math.prod(shape)
    f, given, on_card = job.filter, request[1], kind is not np.ndarray
    if not (size and f.passes):
        return None
    if 0 < strides[0] < strides[-1] and _is_dense(shape[::-1], strides[::-1], given.itemsize):
        flipped = (*request[:3], len(shape) - 1 - job.axis, *request[4:])
        across = _in_one_piece(kind, shape[::-1], strides[::-1], *flipped)
        return across and (lambda x: across(x.T).T)
    ready = given == f.dtype == job.dtype and _is_dense(shape, strides, given.itemsize)
    nbytes = size * f.dtype.itemsize
    if gpu.choose_backend(job.backend) == "cpu":
        if on_card or nbytes > WHOLE_BYTES or cpu.cost(f, size) > WHOLE_COST:
            return None
        if ready:
            return cpu.plan(f, shape, job.axis, job.variant, True)
        return partial(shards.filter_shard, job=job, backend="cpu", threaded=True)
    if on_card:
        return partial(cuda.apply, f, job.axis, job.variant) if ready else partial(_on_card, job)
    return partial(shards.via_card, job) if nbytes <= windows.THROUGH_BYTES else None


def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    """Whether an array is contiguous, in C's order."""
    return all(step == itemsize * math.prod(shape[k + 1 :]) for k, step in enumerate(strides))


def _on_card(job: Job, x: Array, out: Array = None) -> Array:
    """Convert a device array and filter it, on its own GPU."""
    dtype = job.filter.dtype
    with x.device:
        gpu.require_memory(x.size * dtype.itemsize, "cuda")
        if out is None:
            return shards.filter_shard(x, job, "cuda")
        if out.flags.c_contiguous and (out.dtype, out.device) == (dtype, x.device):
            return shards.filter_shard(x, job, "cuda", out)
        out[...] = shards.filter_shard(x, job, "cuda")
        return out


def _in_shards(fill: Callable[..., None], x: Array, out: Array, job: Job, *args: Any) -> Array:
    """Have ``fill(x, out, job, *args)`` write the result, on the side of the bus that it needs."""
    on_card = gpu.is_device_array(x)
    with x.device if on_card else contextlib.nullcontext():
        if out is None:
            gpu.require_memory(x.size * job.dtype.itemsize, "cuda" if on_card else "cpu")
            out = gpu.namespace(x).empty_like(x, job.dtype)
        if not (x.size and job.filter.passes):
            out[...] = x
        elif on_card and fill is not shards.on_gpus:
            out[...] = windows.upload(_in_shards(fill, windows.download(x), None, job, *args))
        else:
            fill(x, out, job, *args)
    return out


@lru_cache(64, typed=True)
def _job(
    ndim: int,
    raw: bytes,
    given: np.dtype[Any],
    passes: Any,
    axis: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    backend: Any,
    variant: Any,
) -> Job:
    """Check a request. Equal ones share a Job, and so the plans that the back ends keep for it."""
    if given.kind not in "biuf" or given.itemsize > 8:
        raise TypeError(f"x must hold real numbers of at most 64 bits, not {given}")
    if not ndim:
        raise ValueError("x must have at least one dimension")
    if checks.integer("axis", axis, -ndim) >= ndim:
        raise ValueError(f"axis must be less than {ndim}, the dimensions of x, not {axis}")
    dtype = SINGLE if given.kind == "f" and given.itemsize <= 4 else DOUBLE
    f = _filter(np.frombuffer(raw), passes, mode, cval, origin, dtype)
    checks.choice("backend", backend, BACKENDS)
    if variant is not None:
        _check_variant(variant, backend, f)
    return Job(f, int(axis) % ndim, dtype, backend, variant)


def _filter(weights: Array, passes: Any, mode: Any, cval: Any, origin: Any, dtype: Any) -> Filter:
    taps = len(weights)
    if not taps:
        raise ValueError("weights must not be empty")
    checks.finite("weights", weights)
    if checks.integer("origin", origin, -(taps // 2)) > (most := (taps - 1) // 2):
        raise ValueError(f"origin must be at most {most} for {taps} weights, not {origin}")
    if not isinstance(cval, numbers.Real):
        raise TypeError(f"cval must be a real number, not {cval!r}")
    passes, mode = checks.integer("passes", passes, 0), checks.choice("mode", mode, MODE_NAMES)
    limit, cval = 2.0 ** EXPONENTS[SINGLE.itemsize], float(cval)
    if not 1 / limit < abs(weights).max() < limit or limit < abs(cval) < np.inf:
        dtype = DOUBLE  # float32 could not hold the constants
    code = MODES.index(SYNONYMS.get(mode, mode))
    return Filter(weights, taps // 2 + int(origin), passes, code, dtype.type(cval))


def _check_variant(variant: Any, backend: str, f: Filter) -> None:
    on_cpu = backend == "cpu" or backend == "auto" and not gpu.available()
    checks.choice("variant", variant, cpu.VARIANTS if on_cpu else cuda.VARIANTS)
    if variant == "registers" and len(f.weights) > MOST_TAPS:
        raise ValueError(f"variant 'registers' takes at most {MOST_TAPS} weights")


def _check_out(out: Any, given: Any, x: Array, dtype: np.dtype[Any], lazy: bool) -> None:
    if lazy:
        raise ValueError("out cannot be used with a Dask array; call store on the result")
    xp = gpu.namespace(x)
    if not isinstance(out, xp.ndarray) or out.dtype.newbyteorder("=") != dtype:
        raise TypeError(f"out must be a {xp.__name__} array of {dtype}")
    if out.shape != x.shape:
        raise ValueError(f"out must have the shape of x, {x.shape}, not {out.shape}")
    if xp is np and not out.flags.writeable:
        raise ValueError("out is read-only")
    paths = [getattr(each, "filename", None) for each in (given, out)]
    if xp.may_share_memory(x, out) or all(paths) and _same_file(*paths):
        raise ValueError("out must not share memory or a file with x")


def _same_file(first: Any, second: Any) -> bool:
    paths = Path(first), Path(second)
    return all(path.exists() for path in paths) and paths[0].samefile(paths[1])


def _devices(devices: Any, backend: str) -> list[int]:
    if backend == "cpu":
        raise ValueError("devices names GPUs, so it cannot be used with backend='cpu'")
    if not isinstance(devices, Iterable):
        raise TypeError(f"devices must be a list of GPU indices, not {devices!r}")
    indices = [checks.integer("devices", index, 0) for index in devices]
    if not indices:
        raise ValueError("devices must not be empty")
    if max(indices) >= (count := transfer.device_count() if gpu.available() else 0):
        raise ValueError(f"devices names GPU {max(indices)}, but this machine has {count}")
    return indices
