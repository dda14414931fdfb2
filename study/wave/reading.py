"""Brings a labelled surface, or a NetCDF file, to metres and seconds on ascending (t, x, y)."""

import math
import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from study import checks, gpu

NAMES = {"t": "t", "time": "t", "x": "x", "easting": "x", "y": "y", "northing": "y"}
UNEVEN = 0.005  # of a step: how far a coordinate may lie from its place on an even grid


def _spellings(factors: Mapping[str, float]) -> dict[str, float]:
    return {word: factor for words, factor in factors.items() for word in words.split()}


METRES = _spellings(
    {
        "m meter meters metre metres": 1,
        "cm centimeter centimeters centimetre centimetres": 1e-2,
        "mm millimeter millimeters millimetre millimetres": 1e-3,
        "km kilometer kilometers kilometre kilometres": 1e3,
        "ft foot feet": 0.3048,
    }
)
SECONDS = _spellings(
    {
        "s sec secs second seconds": 1,
        "ms msec millisecond milliseconds": 1e-3,
        "min minute minutes": 60,
        "h hr hour hours": 3600,
        "d day days": 86400,
    }
)
SPEEDS = {
    length + per: factor for length, factor in METRES.items() for per in ("/s", " s-1", " s^-1")
}


class Surface(NamedTuple):
    """Values in SI units, with the coordinates as they were labelled."""

    values: np.ndarray  # (t, x, y)
    steps: tuple[float, float, float]
    axes: tuple[xr.Variable | None, ...]  # None for an axis that the input did not have
    troughs: np.ndarray  # each frame's lowest value
    crests: np.ndarray


def _factor(name: Hashable, labelled: Any, known: Mapping[str, float]) -> float:
    """What turns the values into SI units. With no ``units`` attribute they are so already."""
    units = str(labelled.attrs.get("units", "")).strip().lower().partition(" since ")[0]
    if units and units not in known:
        wanted = next(iter(known))
        raise ValueError(f"{name} has units of {units!r}; convert it to {wanted!r}")
    return known.get(units, 1)


def _pick(dataset: xr.Dataset, variable: str | None) -> xr.DataArray:
    """The named variable, or the only one that has the most dimensions."""
    if variable is not None:
        if variable not in dataset.data_vars:
            raise ValueError(f"variable {variable!r} is not among {list(dataset.data_vars)}")
        return dataset[variable]
    fields = {k: v for k, v in dataset.data_vars.items() if set(v.dims) <= set(dataset.coords)}
    fields = fields or dict(dataset.data_vars)  # the first choice leaves out cell bounds
    most = max((each.ndim for each in fields.values()), default=0)
    found = [name for name, each in fields.items() if each.ndim == most]
    if len(found) != 1:
        raise ValueError(f"name the surface with variable=; the candidates are {found}")
    return dataset[found[0]]


def _open(source: Any, variable: str | None, name: str) -> xr.DataArray:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"{name}: there is no file {path}")
        try:
            dataset = xr.open_dataset(path, decode_timedelta=False)
        except (OSError, ValueError) as error:
            raise ValueError(f"{name}: cannot read {path} as NetCDF: {error}") from error
        with dataset:
            picked = _pick(dataset, variable)
            gpu.require_memory(16 * picked.size, "cpu")
            return picked.load()
    if isinstance(source, xr.Dataset):
        return _pick(source, variable)
    if not isinstance(source, xr.DataArray):
        kind = type(source).__name__
        raise TypeError(f"{name} must be an xarray object or a NetCDF file's path, not {kind}")
    return source


def _axis_of(dim: Hashable, coordinate: xr.Variable | None) -> str | None:
    """Which of t, x and y a dimension is, by its name or by CF's ``axis`` attribute."""
    by_attribute = "" if coordinate is None else str(coordinate.attrs.get("axis", "")).lower()
    return NAMES.get(str(dim).lower(), by_attribute if by_attribute in NAMES.values() else None)


def _step(coordinate: xr.Variable, values: np.ndarray, known: Mapping[str, float]) -> float:
    """The step of an ascending coordinate, which must be even."""
    name, rounding = coordinate.dims[0], 0.0
    if len(values) == 1:
        return 1.0
    if values.dtype.kind in "iuf":
        factor = _factor(name, coordinate, known)
        offsets = factor * (values.astype(float) - float(values[0]))
        if values.dtype.kind == "f":
            rounding = factor * float(np.spacing(max(abs(values[0]), abs(values[-1]))))
    elif known is SECONDS and (values.dtype.kind in "mM" or hasattr(values[0], "timetuple")):
        offsets = (values - values[0]).astype("timedelta64[ns]") / np.timedelta64(1, "s")
    else:
        raise TypeError(f"the coordinate {name} must hold numbers, not {values.dtype}")
    step = float(offsets[-1] - offsets[0]) / (len(offsets) - 1)
    astray = abs(offsets - step * np.arange(len(offsets))).max() if math.isfinite(step) else step
    if not astray < UNEVEN * step + min(rounding, 0.1 * step):
        checks.finite(f"the coordinate {name}", offsets)
        gaps = np.diff(offsets)
        raise ValueError(
            f"{name} has uneven spacing, from {gaps.min():g} to {gaps.max():g} "
            f"{next(iter(known))}; interpolate the surface onto an even grid"
        )
    return float(step)


def read(
    source: Any, variable: str | None = None, name: str = "surface", units: Any = METRES
) -> Surface:
    """Check a surface and put it in order. ``name`` is the argument's, for messages."""
    array = _open(source, variable, name)
    coordinates, sizes = array.coords.variables, array.sizes  # a DataArray's methods are slow
    named = {dim: _axis_of(dim, coordinates.get(dim)) for dim in array.dims}
    named = {dim: axis for dim, axis in named.items() if axis or sizes[dim] != 1}
    dims = {axis: dim for dim, axis in named.items()}
    if None in dims or len(dims) < len(named) or "x" not in dims:
        raise ValueError(
            f"{name} must have the dimensions t (or time), x and y, not {(*named,)}; rename them"
        )
    if not array.size:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    if bare := [dim for dim in named if dim not in coordinates]:
        raise ValueError(f"{name} has no coordinate for {bare[0]!r}, so its spacing is unknown")
    present = [array.dims.index(dims[axis]) for axis in "txy" if axis in dims]
    values = checks.array(name, array.data, kinds="iuf")
    values = values.transpose(*present, *(i for i in range(values.ndim) if i not in present))
    values = gpu.to_host(values, float).reshape([sizes.get(dims.get(axis), 1) for axis in "txy"])
    axes, steps = [None, None, None], [1.0, 1.0, 1.0]
    for i, axis in enumerate("txy"):
        if axis in dims:
            coordinate = coordinates[dims[axis]]
            ticks = coordinate.values
            if not (ticks[1:] > ticks[:-1]).all():
                order = ticks.argsort(kind="stable")
                coordinate, ticks, values = coordinate[order], ticks[order], values.take(order, i)
            axes[i], steps[i] = coordinate, _step(coordinate, ticks, METRES if i else SECONDS)
    if (factor := _factor(name, array, units)) != 1 or not values.flags.writeable:
        values = values * factor
    troughs, crests = values.min((1, 2)), values.max((1, 2))
    checks.finite(name, np.array([troughs, crests]))
    return Surface(values, (steps[0], steps[1], steps[2]), tuple(axes), troughs, crests)
