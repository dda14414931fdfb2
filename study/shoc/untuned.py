"""Jobs of sizes that no kernel was tuned for, which `study bench` times beside the peers."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.fft

from study import gpu
from study.bench import Case
from study.bench.draws import Detour, Draw, Job, Kind, Way, between, prime
from study.shoc import fft512, md5_search, model, peers, reference
from study.shoc.benchmarks import fft, md5
from study.shoc.benchmarks.common import PERIOD, repeated, traffic
from study.shoc.kernels.fft import POINTS
from study.shoc.model import NOT_FOUND, Space

TOLERANCES = {"complex64": fft.TOLERANCE, "complex128": 1e-15}


def _fft_job(rows: int, way: Way, seed: int) -> Job:
    pattern = np.random.default_rng(seed).standard_normal((min(rows, PERIOD), 2 * POINTS))
    pattern, on_gpu = pattern.view(complex).astype(way.dtype), way.backend == "cuda"
    x = repeated(pattern, (rows, POINTS), gpu.xp() if way.arrays == "CuPy" else np)

    def answer() -> Any:
        spectra = reference.fft512(pattern).astype(way.dtype)
        return repeated(spectra, x.shape, gpu.xp() if on_gpu else np)

    demand = traffic(2 * x.nbytes, 2 * x.nbytes) | {"launch": 1} if on_gpu else {}
    if on_gpu and way.arrays == "NumPy":
        demand |= {"upload": x.nbytes, "download": x.nbytes}
    theirs: dict[str, Any] = {"cuFFT, planned": peers.cufft_call(x)} if on_gpu else {}
    theirs = theirs or {"scipy.fft": scipy.fft.fft, "threaded scipy.fft": peers.threaded_fft}
    return Job(
        Case("fft512", {}, None, answer, TOLERANCES[way.dtype], fft.FLOPS * rows, "flops", "l2"),
        way.variant("solver", "ours", partial(fft512, x, backend=way.backend), demand=demand),
        [way.variant(name, "peer", partial(f, x), demand=demand) for name, f in theirs.items()],
        2 * x.nbytes,
    )


def _md5_job(space: Space, index: int | None, way: Way) -> Job:
    digest = bytes(16) if index is None else reference.digest(index, *space)
    keys, on_gpu = space.size if index is None else index + 1, way.backend == "cuda"

    def error(found: int | None, answer: int) -> float:
        return float((NOT_FOUND if found is None else found) != answer)

    ours = partial(md5_search, digest, *space, backend=way.backend, progress=False)
    name, peer = ("CUDA C", peers.cuda_c_search) if on_gpu else ("hashlib", peers.hashlib_search)
    early, full = (
        md5.demand(keys, steps) if on_gpu else {}
        for steps in (model.SEARCH_STEPS, model.HASH_STEPS)
    )
    answer = NOT_FOUND if index is None else index
    return Job(
        Case("md5_search", {}, None, lambda: answer, 0, keys, "hashes", error),
        way.variant("solver", "ours", ours, demand=early),
        [way.variant(name, "peer", partial(peer, digest, space), demand=full)],
        len(digest),
    )


def _batches(rng: np.random.Generator, backend: str) -> Iterator[tuple[Kind, int, str, str]]:
    on_gpu = backend == "cuda"
    home, base = ("CuPy", between(rng, 4e4, 9e4)) if on_gpu else ("NumPy", between(rng, 9e3, 12e3))
    yield "tiny", between(rng, 2, 30), home, "complex64"
    yield "skinny", 1, home, "complex128"
    yield "prime", prime(rng, 30, 3e4 if on_gpu else 3e3), home, "complex128"
    if on_gpu:
        yield "tiny", between(rng, 1, 30), "NumPy", "complex128"
        yield "prime", prime(rng, 30, 1000), "NumPy", "complex64"
        yield "prime", prime(rng, 1000, 3e4), "NumPy", "complex64"
    yield "base", base, home, "complex64"
    yield "tenfold", 10 * base, home, "complex64"


def _space_of(keys: float, values: int) -> Space:
    """The smallest with this alphabet that has so many keys."""
    return Space(math.ceil(math.log(keys, values)), values)


def _searches(rng: np.random.Generator, backend: str) -> Iterator[tuple[Kind, Space, Any, str]]:
    base = between(rng, 1e9, 2e9) if backend == "cuda" else between(rng, 2e4, 4e4)
    yield "tiny", Space(between(rng, 1, 3), between(rng, 2, 20)), None, "no match"
    values = prime(rng, 3, 250)
    space = Space(between(rng, _space_of(base, values).key_bytes, 62 / math.log2(values)), values)
    yield "prime", space, prime(rng, 100, base / 10), "an early match"
    yield "skinny", Space(int(math.log2(base)) - between(rng, 1, 4), 2), None, "no match"
    yield "skinny", Space(between(rng, 32, 55), 2), between(rng, base / 10, base), "a long key"
    space = _space_of(10 * base, between(rng, 8, 256))
    yield "base", space, base - 1, "a late match"
    yield "tenfold", space, 10 * base - 1, "a late match"


def draws(rng: np.random.Generator, backend: str) -> Iterator[Draw]:
    for kind, rows, arrays, dtype in _batches(rng, backend):
        way, seed = Way(backend, arrays, dtype), int(rng.integers(2**32))
        yield Draw("fft512", kind, f"{rows} × 512", "", way, partial(_fft_job, rows, way, seed))
    for kind, space, index, options in _searches(rng, backend):
        size = f"{space.key_bytes} bytes of {space.values_per_byte} values"
        size, way = size if index is None else f"{size}, key {index}", Way(backend, "", "")
        yield Draw("md5_search", kind, size, options, way, partial(_md5_job, space, index, way))


def through_run(rng: np.random.Generator) -> Detour:
    others = ("size_classes", "chunks_kib", "arrays_kib", "chains", "copies_kib", "sides")
    sizes: dict[str, list[int]] = {name: [] for name in others}
    return Detour(sizes | {"transforms": [prime(rng, 100, 4000)]}, "FFT kernel")
