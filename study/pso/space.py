"""The box that is searched, and the seeds: the caller's forms of them, checked."""

import numbers
import operator
import secrets
from typing import Any

import numpy as np

from study import checks, gpu
from study.pso import model

MOST_SEEDS = 2**22


def pairs(name: str, bounds: Any, x0: np.ndarray | None) -> np.ndarray:
    """Bounds as [2, dimensions]. ``x0`` says how many there are if a ``Bounds`` does not."""
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        bounds = np.stack(np.broadcast_arrays(*np.atleast_1d(bounds.lb, bounds.ub)), axis=-1)
        if len(bounds) == 1 and x0 is not None:
            bounds = bounds.repeat(len(x0), axis=0)
    try:
        table = gpu.to_host(checks.array(name, bounds), np.float64)
    except ValueError:
        table = np.empty(0)
    except TypeError:
        raise ValueError(f"{name} must be finite numbers; the search needs a closed box") from None
    if table.ndim != 2 or table.shape[1] != 2 or not len(table):
        raise ValueError(f"{name} must be a (low, high) pair for each dimension, or a Bounds")
    _require(name, table, np.isfinite(table).all(axis=1), "must be finite")
    _require(name, table, table[:, 0] <= table[:, 1], "is reversed: low must not exceed high")
    return table.T


def _require(name: str, table: np.ndarray, good: np.ndarray, complaint: str) -> None:
    if not good.all():
        j = int(good.argmin())
        raise ValueError(f"{name}[{j}] = {table[j].tolist()} {complaint}")


def _inward(limits: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """The widest bounds of this precision inside these. If there are none, the nearest."""
    low, high = nearest = limits.astype(dtype)
    low = np.where(low < limits[0], np.nextafter(low, dtype.type(np.inf)), low)
    high = np.where(high > limits[1], np.nextafter(high, dtype.type(-np.inf)), high)
    return np.where(low <= high, (low, high), nearest[0])


def box(bounds: Any, init_bounds: Any, x0: Any, dtype: np.dtype[Any]) -> tuple[np.ndarray, int]:
    """The padded rows that model.py names, and the number of dimensions."""
    if x0 is not None:
        x0 = gpu.to_host(checks.array("x0", x0), np.float64)
        x0 = checks.array("x0", np.atleast_1d(x0), ndim=1)
    limits = pairs("bounds", bounds, x0)
    largest, size = (
        float(np.finfo(dtype).max) * model.WORD / 8,
        limits.shape[1],
    )  # or a pull overflows
    fits = abs(limits).max(axis=0) <= largest
    _require("bounds", limits.T, fits, f"is too wide: {dtype} allows ±{largest:.0e}")
    rows = np.zeros((3, 2, model.pitch_of(size)), dtype)
    rows[:, :, :size] = walls = _inward(limits, dtype)

    def place(name: str, corners: np.ndarray, shown: np.ndarray) -> np.ndarray:
        if corners.shape[1] != size:
            raise ValueError(f"{name} has {corners.shape[1]} dimensions, but bounds has {size}")
        inside = (corners[0] >= limits[0]) & (corners[1] <= limits[1])
        _require(name, shown, inside, "is not within bounds")
        return np.clip(corners.astype(dtype), *walls)

    if init_bounds is not None:
        corners = pairs("init_bounds", init_bounds, limits[0])
        rows[1:, :, :size] = place("init_bounds", corners, corners.T)
    if x0 is not None:
        rows[2, :, :size] = place("x0", np.array([x0, x0]), x0)
    return rows.reshape(6, -1), size


def seeds(seed: Any) -> tuple[np.ndarray, bool]:
    """A 32-bit seed for each swarm, and whether the caller gave a sequence of them."""
    if seed is None:
        seed = secrets.randbits(32)
    elif isinstance(seed, np.random.Generator | np.random.RandomState):
        seed = int.from_bytes(seed.bytes(4), "little")
    several = np.iterable(seed) and not isinstance(seed, str | bytes | numbers.Integral)
    if several and operator.length_hint(seed) > MOST_SEEDS:
        raise ValueError(f"seed must hold at most {MOST_SEEDS:,} seeds")
    given = [checks.integer("seed", each, 0) for each in (seed if several else [seed])]
    if not given:
        raise ValueError("seed must not be an empty sequence")
    words = [s if s < 2**32 else np.random.SeedSequence(s).generate_state(1)[0] for s in given]
    return np.array(words, np.uint32), several
