"""The box that is searched, and the seeds: the caller's forms of them, checked."""

import operator
import secrets
from functools import lru_cache
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array
from study.pso import model
from study.pso.kernels import fence

MOST_SEEDS = 2**22
SMALL = 4096  # dimensions


def pairs(name: str, bounds: Any, x0: np.ndarray | None) -> Array:
    """Bounds as [dimensions, 2]. ``x0`` says how many there are if a ``Bounds`` does not."""
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        bounds = np.stack(np.broadcast_arrays(*np.atleast_1d(bounds.lb, bounds.ub)), axis=-1)
        if len(bounds) == 1 and x0 is not None:
            bounds = bounds.repeat(len(x0), axis=0)
    try:
        table = checks.array(name, bounds)
    except ValueError:
        table = np.empty(0)
    except TypeError:
        raise ValueError(f"{name} must be finite numbers; the search needs a closed box") from None
    if table.ndim != 2 or table.shape[1] != 2 or not len(table):
        raise ValueError(f"{name} must be a (low, high) pair for each dimension, or a Bounds")
    return table


def _require(name: str, table: np.ndarray, good: np.ndarray, complaint: str) -> None:
    if not good.all():
        j = int(good.argmin())
        raise ValueError(f"{name}[{j}] = {table[j].tolist()} {complaint}")


def _largest(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype).max) * model.WORD / 8  # or a pull overflows


def _check(name: str, table: np.ndarray, dtype: np.dtype[Any]) -> None:
    largest = _largest(dtype)
    if not (table.min() >= -largest and table.max() <= largest):
        _require(name, table, np.isfinite(table).all(axis=1), "must be finite")
        fits = abs(table).max(axis=1) <= largest
        _require(name, table, fits, f"is too wide: {dtype} allows ±{largest:.0e}")
    _require(name, table, table[:, 0] <= table[:, 1], "is reversed: low must not exceed high")


def _walls(table: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    _check("bounds", table, dtype)
    rows = np.zeros((1, 2, model.pitch_of(len(table))), dtype)
    rows[0, :, : len(table)] = model.inward(*table.T) if dtype == np.float32 else table.T
    return rows


@lru_cache(64)
def _small_walls(table: bytes, dtype: np.dtype[Any]) -> np.ndarray:
    """Checking a small box takes longer than a short run does."""
    return _walls(np.frombuffer(table).reshape(-1, 2), dtype)


def box(bounds: Any, init_bounds: Any, x0: Any, dtype: Any, backend: str) -> tuple[Array, int]:
    """The padded pairs of rows that model.py names, and the number of dimensions."""
    if x0 is not None:
        x0 = gpu.to_host(checks.array("x0", x0), np.float64)
        x0 = checks.array("x0", np.atleast_1d(x0), ndim=1)
    size = len(table := pairs("bounds", bounds, x0))
    is_plain = init_bounds is None and x0 is None
    if is_plain and size > SMALL and backend == "cuda":
        walls = fence.walls_of(table, dtype, _largest(dtype))
        if walls is not None:  # or else the host finds the fault, and names it
            return walls, size
    table = gpu.to_host(table, np.float64)
    walls = _small_walls(table.tobytes(), dtype).copy() if size <= SMALL else _walls(table, dtype)
    if is_plain:
        return walls, size

    def place(name: str, corners: np.ndarray, shown: np.ndarray) -> np.ndarray:
        if len(corners) != size:
            raise ValueError(f"{name} has {len(corners)} dimensions, but bounds has {size}")
        inside = (corners[:, 0] >= table[:, 0]) & (corners[:, 1] <= table[:, 1])
        _require(name, shown, inside, "is not within bounds")
        return np.clip(corners.T.astype(dtype), *walls[0, :, :size])

    rows = walls.repeat(3, axis=0)
    if init_bounds is not None:
        corners = gpu.to_host(pairs("init_bounds", init_bounds, table), np.float64)
        _check("init_bounds", corners, dtype)
        rows[model.START :, :, :size] = place("init_bounds", corners, corners)
    if x0 is not None:
        rows[model.FIRST, :, :size] = place("x0", np.column_stack([x0, x0]), x0)
    return rows, size


def seeds(seed: Any) -> tuple[np.ndarray, bool]:
    """A 32-bit seed for each swarm, and whether the caller gave a sequence of them."""
    if seed is None:
        seed = secrets.randbits(32)
    elif not isinstance(seed, int) and isinstance(
        seed, np.random.Generator | np.random.RandomState
    ):
        seed = int.from_bytes(seed.bytes(4), "little")
    several = not isinstance(seed, (int, str, bytes)) and np.iterable(seed)
    if several and operator.length_hint(seed) > MOST_SEEDS:
        raise ValueError(f"seed must hold at most {MOST_SEEDS:,} seeds")
    given = [checks.integer("seed", each, 0) for each in (seed if several else [seed])]
    if not given:
        raise ValueError("seed must not be an empty sequence")
    words = [s if s < 2**32 else np.random.SeedSequence(s).generate_state(1)[0] for s in given]
    return np.array(words, np.uint32), several
