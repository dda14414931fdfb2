"""A system of bodies as the back ends take it: checked, and explained if it fails."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array


class Problem(NamedTuple):
    positions: Array  # (N, 3), float32 or float64, still where the caller had them
    masses: Array | None  # None if all have the mass ``common``
    common: float
    softening: float
    G: float
    real: Any  # the type of the arithmetic


def vectors(name: str, value: Any) -> Array:
    """An array of shape (N, 3). Half precision becomes float32, and integers float64."""
    array = checks.array(name, value, kinds="iuf")
    if array.shape == (0,):
        array = array.reshape(0, 3)
    if array.ndim != 2 or array.shape[1] != 3:
        raise ValueError(f"{name} must have shape (N, 3), not {array.shape}")
    return _floats(array)


def _floats(array: Array) -> Array:
    narrow = array.dtype.kind == "f" and array.itemsize <= 4
    return array.astype(np.float32 if narrow else np.float64, copy=False)


def pose(positions: Any, masses: Any, softening: Any, G: Any, dtype: Any) -> Problem:
    """Check shapes, types and scalars. A back end checks the arrays' values as it reads them."""
    x, common = vectors("positions", positions), 1.0
    real = (x.dtype if dtype is None else checks.float_dtype(dtype)).type
    if real is np.float64:
        x = x.astype(real, copy=False)
    if masses is not None:
        masses = _floats(checks.array("masses", masses, kinds="iuf"))
        if masses.ndim == 0:
            masses, common = None, checks.real("masses", float(masses), least=0)
        elif masses.shape != (len(x),):
            raise ValueError(f"masses must have shape ({len(x)},), not {masses.shape}")
    softening = checks.real("softening", softening, least=0)
    return Problem(x, masses, common, softening, checks.real("G", G), real)


def check_values(p: Problem) -> None:
    checks.finite("positions", p.positions)
    if p.masses is not None:
        checks.finite("masses", p.masses)
        if (p.masses < 0).any():
            body = int(p.masses.argmin())
            raise ValueError(f"masses must not be negative; body {body} has {p.masses[body]}")


def explain_fault(p: Problem) -> NoReturn:
    """Say why a back end could not give finite forces."""
    check_values(p)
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
