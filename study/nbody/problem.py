"""A system of bodies as the back ends take it: checked, and explained if it fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array

FLOATS = {np.dtype(real): real for real in (np.float32, np.float64)}


@dataclass(slots=True)
class Problem:
    positions: Array  # (N, 3), float32 or float64, still where the caller had them
    masses: Array | None  # None if all have the mass ``common``
    common: float
    softening: float
    G: float
    real: Any  # the type of the arithmetic

    @property
    def arrays(self) -> tuple[Array, ...]:
        return (self.positions,) if self.masses is None else (self.positions, self.masses)

    def pattern(self) -> Callable[[Sequence[Array]], "Problem"]:
        """Makes the same problem of other ``arrays``. It keeps none of these alive."""
        weighted, rest = self.masses is not None, (self.common, self.softening, self.G, self.real)
        return lambda arrays: Problem(arrays[0], arrays[1] if weighted else None, *rest)


def _floats(name: str, value: Any) -> Array:
    """Half precision becomes float32, and integers float64."""
    if type(value) is np.ndarray and value.dtype in FLOATS:
        return value
    array = checks.array(name, value, kinds="iuf")
    narrow = array.dtype.kind == "f" and array.itemsize <= 4
    return array.astype(np.float32 if narrow else np.float64, copy=False)


def _vectors(name: str, value: Any) -> Array:
    array = _floats(name, value)
    if array.shape == (0,):
        return array.reshape(0, 3)
    if array.shape[1:] != (3,):
        raise ValueError(f"{name} must have shape (N, 3), not {array.shape}")
    return array


def pose(x: Any, masses: Any, softening: Any, G: Any, dtype: Any) -> Problem:
    """Check shapes, types and scalars. A back end checks the arrays' values as it reads them."""
    x = _vectors("positions", x)
    common, real = 1.0, FLOATS[x.dtype if dtype is None else checks.float_dtype(dtype)]
    if dtype is not None and real is np.float64:
        x = x.astype(real, copy=False)
    if masses is not None:
        masses = _floats("masses", masses)
        if masses.ndim == 0:
            masses, common = None, checks.real("masses", float(masses), least=0)
        elif masses.ndim > 1 or len(masses) != len(x):
            raise ValueError(f"masses must have shape ({len(x)},), not {masses.shape}")
    softening, G = checks.real("softening", softening, least=0), checks.real("G", G)
    return Problem(x, masses, common, softening, G, real)


def velocities_for(p: Problem, v: Any) -> Array:
    v = _vectors("velocities", v)
    if v.shape != p.positions.shape:
        raise ValueError(f"velocities must have shape {p.positions.shape}, not {v.shape}")
    return v


def explain_fault(p: Problem, velocities: Array | None = None) -> NoReturn:
    """Say why a back end could not give a finite result."""
    checks.finite("positions", p.positions)
    if velocities is not None:
        checks.finite("velocities", velocities)
    if p.masses is not None:
        checks.finite("masses", p.masses)
        if (p.masses < 0).any():
            body = int(p.masses.argmin())
            raise ValueError(f"masses must not be negative; body {body} has {p.masses[body]}")
    x = gpu.to_host(p.positions)
    order = np.lexsort(x.T)
    same = np.flatnonzero((x[order[1:]] == x[order[:-1]]).all(axis=1))
    if same.size:
        i, j = order[same[0] : same[0] + 2]
        remedy = "a larger" if p.softening else "some"
        raise ValueError(f"positions of bodies {i} and {j} coincide; they need {remedy} softening")
    remedy = "dtype=float64" if p.real is np.float32 else "other units"
    raise ValueError(
        f"the forces at these positions overflow {p.real.__name__}; use {remedy} or more softening"
    )
