"""``kinematics``: from a labelled surface to a labelled flow, with what is not valid masked."""

import dataclasses
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from study import checks, gpu, progress
from study.wave import expansion, patches, rates, reading
from study.wave.flow import FIELDS, Method
from study.wave.model import GRAVITY, Basin
from study.wave.rates import rms
from study.wave.solver import check_backend, check_cutoff, check_depth, check_growth, check_levels

CUTOFFS = (4.2, 3.0, 2.1, 1.5, 1.05, 0.75)  # those tried, times the highest crest or deepest trough
DENSITY = 1025.0  # kg/m³, of sea water
MOST_ORDER = 20
WORST_RATE = 0.1  # a frame whose ∂ζ/∂t is less sure than this is masked
WORST_RESIDUAL = 0.5  # and so is one whose expansion misses the boundary condition by more
LABELS = {
    "potential": ("m2 s-1", "velocity potential"),
    "u": ("m s-1", "velocity along x"),
    "v": ("m s-1", "velocity along y"),
    "w": ("m s-1", "upward velocity"),
    "pressure": ("Pa", "dynamic pressure"),
    "elevation": ("m", "surface elevation"),
    "residual": ("1", "flow through the surface, relative to its rate of rise"),
    "rate_error": ("1", "estimated relative error of the rate of rise"),
    "edge_error": ("1", "relative change of the velocity with the taper"),
}


def _frames(frames: Any, count: int) -> np.ndarray:
    try:
        chosen = np.arange(count)[slice(None) if frames is None else frames].ravel()
    except IndexError as error:
        raise ValueError(f"frames must index the surface's {count} frames: {error}") from None
    if not chosen.size:
        raise ValueError("frames selects nothing")
    return chosen


def _rates(sea: reading.Surface, rate: Any, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """∂ζ/∂t at the chosen frames, and its estimated errors."""
    if rate is not None:
        given = reading.read(rate, name="rate", units=reading.SPEEDS)
        pairs = zip(given.axes, sea.axes, strict=True)
        if not all(a is b or np.array_equal(a, b) for a, b in pairs):  # type: ignore[arg-type]
            raise ValueError("rate must have the same coordinates as the surface")
        return given.values[chosen], np.zeros(len(chosen))
    if len(sea.values) < 3:
        raise ValueError("surface needs three frames or more to give ∂ζ/∂t; or pass rate=")
    found = [rates.differentiate(sea.values, at, sea.steps[0]) for at in chosen]
    values, errors = (np.array(each) for each in zip(*found, strict=True))
    if errors.min() > WORST_RATE:
        raise ValueError(
            f"surface has frames too far apart, or too noisy, to give ∂ζ/∂t (its error is about "
            f"{errors.min():.0%}): sample it more often, smooth it, or pass rate="
        )
    return values, errors


def _with_best_cutoff(method: Method, elevations: Any, rises: Any, axes: str) -> Method:
    """Short waves are worth keeping until they make the expansion diverge.

    The frame that reaches furthest from the mean level decides, by its boundary residual.
    """
    reaches, basin = abs(elevations).max(axis=(1, 2)), method.spectra.basin
    at, taper = reaches.argmax(), patches.taper(elevations.shape[1:], axes)
    cutoffs = sorted({min(basin.highest, each / (reaches[at] or 1e-300)) for each in CUTOFFS})
    spectra = (expansion.Spectra(basin._replace(cutoff=cutoff)) for cutoff in cutoffs)
    methods = (dataclasses.replace(method, spectra=each) for each in spectra)
    return min(
        methods, key=lambda each: each.on_surface(taper * elevations[at], taper * rises[at])[2]
    )


def _one_by_one(count: int, show: bool) -> Iterator[int]:
    done = 0
    for size in progress.pieces(count, 1, show=show, unit="frame"):
        yield from range(done, done + size)
        done += size


def _mask(fields: np.ndarray, faulty: np.ndarray, reason: str) -> None:
    if faulty.any():
        fields[:, faulty] = np.nan
        message = f"{faulty.sum()} of {len(faulty)} frames are masked: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _label(values: dict[str, Any], axes: list[xr.Variable | None]) -> xr.Dataset:
    """``values`` maps names to the axes that they span, of "tzxy", and an array."""
    dims = {k: k if axis is None else axis.dims[0] for k, axis in zip("tzxy", axes, strict=True)}
    variables = {
        name: ([dims[k] for k in span], data, {"units": units, "long_name": meaning})
        for name, (span, data) in values.items()
        for units, meaning in [LABELS[name]]
    }
    dataset = xr.Dataset(variables, {axis.dims[0]: axis for axis in axes if axis is not None})
    return dataset.isel({k: 0 for k, axis in zip("tzxy", axes, strict=True) if axis is None})


def kinematics(
    surface: Any,
    *,
    depth: float,
    z: Any,
    order: int = 1,
    stretching: bool = True,
    cutoff: float | None = None,
    edges: str = "check",
    frames: Any = None,
    rate: Any = None,
    variable: str | None = None,
    density: float = DENSITY,
    gravity: float = GRAVITY,
    progress: bool = True,
    backend: str = "auto",
    variant: str | None = None,
) -> xr.Dataset:
    """Potential, velocity and dynamic pressure on (t, z, x, y), in SI units. The air holds NaN.

    Args:
        surface: The elevation on (t, x, y): a DataArray, a Dataset, or a NetCDF file's path.
        depth: Of the flat bed below z = 0, in metres. It may be ``inf``.
        z: The levels, in metres upwards; or ``"surface"``, for the flow on the surface itself.
        order: Of the expansion in steepness. 1 is linear theory.
        stretching: At order 1, whether to use Wheeler's stretching, or extrapolate above z = 0.
        cutoff: The greatest wavenumber to keep, in radians a metre. By default stretching keeps
            all, and an expansion takes the cut-off that gives the least residual.
        edges: ``"check"`` refuses a surface that is not periodic. ``"taper"`` estimates the
            middle of such a patch, and masks the rest. ``"periodic"`` skips the check.
        frames: An index, a list of them or a slice: the frames to solve, in order of time.
        rate: ∂ζ/∂t, labelled as the surface is. By default it comes from the frames.
        variable: Which of a file's or a Dataset's variables is the surface.
        density: Of the water, in kg/m³.
        gravity: In m/s².
        progress: Whether a long run shows a bar.
        backend: As for ``potential``.
        variant: As for ``potential``.
    """
    depth, order = check_depth(depth), checks.integer("order", order, 1)
    if order > MOST_ORDER:
        raise ValueError(f"order must be at most {MOST_ORDER}, not {order}")
    on_surface = isinstance(z, str) and checks.choice("z", z, ["surface"])
    levels = None if on_surface else check_levels(z, depth)[0].astype(float)
    density = checks.real("density", density, above=0)
    gravity = checks.real("gravity", gravity, above=0)
    checks.choice("edges", edges, ("check", "taper", "periodic"))
    backend = check_backend(backend, variant)
    sea = reading.read(surface, variable)
    chosen, (_, nx, ny) = _frames(frames, len(sea.values)), sea.values.shape
    shape = (len(FIELDS), len(chosen), 1 if levels is None else len(levels), nx, ny)
    gpu.require_memory(
        8 * (math.prod(shape) + (20 * shape[2] + 2 * shape[1] + 200) * nx * ny), "cpu"
    )
    if sea.values.min() <= -depth:
        raise ValueError(f"surface falls to {sea.values.min():g}, below the bed at {-depth:g}")

    mean = float(sea.values.mean())  # the theory is about the mean level, wherever z = 0 is
    elevations, wheeler = sea.values - mean, order == 1 and bool(stretching)
    basin = Basin(nx, ny, *sea.steps[1:], depth + mean, check_cutoff(cutoff))
    axes = patches.open_axes(elevations, edges)
    rises, rate_errors = _rates(sea, rate, chosen)
    method = Method(expansion.Spectra(basin), order, wheeler, gravity, backend, variant)
    if not wheeler and cutoff is None:
        usable = rate_errors <= WORST_RATE
        method = _with_best_cutoff(method, elevations[chosen[usable]], rises[usable], axes)
    elif not wheeler:
        check_growth(basin, elevations[chosen].max(), np.dtype(float))
    fields, leaks, edge_errors = np.empty(shape), np.empty(len(chosen)), np.zeros(shape[1:3])
    for i in _one_by_one(len(chosen), progress):
        frame = elevations[chosen[i]], rises[i], None if levels is None else levels - mean
        if axes:
            fields[:, i], leaks[i], edge_errors[i] = patches.solve(method, *frame, axes)
        else:
            fields[:, i], leaks[i] = method.solve(*frame)
    fields[-1] += gravity * mean
    fields[-1] *= density
    # A standing wave is still for an instant, and its rate is then no more than rounding.
    least = 1e-6 * rms(elevations[chosen]) * math.sqrt(gravity * basin.highest)
    residuals = leaks / (max(rms(rises), least) or 1)
    _mask(fields, rate_errors > WORST_RATE, "∂ζ/∂t is too uncertain there; see rate_error")
    if order > 1:
        reason = "the expansion fails there; see residual, and try another order or cutoff"
        _mask(fields, ~(residuals < WORST_RESIDUAL), reason)

    values = {name: ("tzxy", field) for name, field in zip(FIELDS, fields, strict=True)}
    values |= {"elevation": ("txy", sea.values[chosen]), "residual": ("t", residuals)}
    values |= {"rate_error": ("t", rate_errors), "edge_error": ("tz", edge_errors)}
    t, x, y = sea.axes
    up = None if levels is None else xr.Variable("z", levels, {"units": "m", "positive": "up"})
    dataset = _label(values, [None if t is None else t[chosen], up, x, y])
    facts = {"depth": depth, "density": density, "gravity": gravity, "order": order}
    how = "Wheeler stretching" if wheeler else "expansion about the mean level"
    return dataset.assign_attrs(
        facts, method=how, cutoff=method.spectra.basin.cutoff, tapered=axes or "none"
    )
