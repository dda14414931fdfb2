"""Brings a labelled surface, or a NetCDF file, to metres and seconds on ascending (t, x, y)."""

import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from study import checks, gpu

NAMES = {"t": ("t", "time"), "x": ("x", "easting"), "y": ("y", "northing")}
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


def _axis_of(array: xr.DataArray, dim: Hashable) -> str | None:
    """Which of t, x and y a dimension is, by its name or by CF's ``axis`` attribute."""
    by_name = [axis for axis, names in NAMES.items() if str(dim).lower() in names]
    by_attribute = str(array[dim].attrs.get("axis", "")).lower()
    return by_name[0] if by_name else by_attribute if by_attribute in NAMES else None


def _step(coordinate: xr.DataArray, known: Mapping[str, float]) -> float:
    """The step of an ascending coordinate, which must be even."""
    name, values, rounding = coordinate.name, coordinate.values, 0.0
    if len(values) == 1:
        return 1.0
    if values.dtype.kind in "iuf":
        factor = _factor(name, coordinate, known)
        offsets = factor * (values.astype(float) - float(values[0]))
        if values.dtype.kind == "f":
            rounding = factor * float(np.spacing(abs(values).max()))
    elif known is SECONDS and (values.dtype.kind in "mM" or hasattr(values[0], "timetuple")):
        offsets = (values - values[0]).astype("timedelta64[ns]") / np.timedelta64(1, "s")
    else:
        raise TypeError(f"the coordinate {name} must hold numbers, not {values.dtype}")
    checks.finite(f"the coordinate {name}", offsets)
    step = offsets[-1] / (len(offsets) - 1)
    astray = abs(offsets - step * np.arange(len(offsets))).max()
    if not astray < UNEVEN * step + min(rounding, 0.1 * step):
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
    array = array.squeeze([d for d in array.dims if array.sizes[d] == 1 and not _axis_of(array, d)])
    dims = {_axis_of(array, dim): dim for dim in array.dims}
    if None in dims or len(dims) < array.ndim or "x" not in dims:
        raise ValueError(
            f"{name} must have the dimensions t (or time), x and y, not {array.dims}; rename them"
        )
    if not array.size:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    if bare := [dim for dim in array.dims if dim not in array.coords]:
        raise ValueError(f"{name} has no coordinate for {bare[0]!r}, so its spacing is unknown")
    present = [dims[axis] for axis in "txy" if axis in dims]
    array = array.transpose(*present).sortby(present)
    axes = tuple(array[dims[axis]].variable if axis in dims else None for axis in "txy")
    dt, dx, dy = (
        _step(array[dims[axis]], SECONDS if axis == "t" else METRES) if axis in dims else 1.0
        for axis in "txy"
    )
    values = checks.array(name, array.data, kinds="iuf")
    values = gpu.to_host(values, float) * _factor(name, array, units)
    checks.finite(name, values)
    shape = [1 if axis is None else axis.size for axis in axes]
    return Surface(values.reshape(shape), (dt, dx, dy), axes)
