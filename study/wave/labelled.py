"""``kinematics``: from a labelled surface to a labelled flow, with what is not valid masked."""

import dataclasses
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
import xarray as xr

from study import checks, gpu, progress
from study.gpu.bus.transfer import current_queue
from study.wave import engines, patches, rates, reading
from study.wave.flow import Method
from study.wave.layers import FIELDS, SURFACE
from study.wave.model import GRAVITY, Basin
from study.wave.rates import rms
from study.wave.solver import check_backend, check_cutoff, check_depth, check_growth, check_levels

CUTOFFS = (4.2, 3.0, 2.1, 1.5, 1.05, 0.75)  # those tried, times the highest crest or deepest trough
TIE = 1e-9  # residuals this close count as equal, so that rounding does not choose the cut-off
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


def _rates(sea: reading.Surface, rate: Any, chosen: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write ∂ζ/∂t at the chosen frames, and return its estimated errors."""
    if rate is not None:
        given = reading.read(rate, name="rate", units=reading.SPEEDS)
        pairs = zip(given.axes, sea.axes, strict=True)
        if not all(a is b or np.array_equal(a, b) for a, b in pairs):  # type: ignore[arg-type]
            raise ValueError("rate must have the same coordinates as the surface")
        out[...] = given.values[chosen]
        return np.zeros(len(chosen))
    if len(sea.values) < 3:
        raise ValueError("surface needs three frames or more to give ∂ζ/∂t; or pass rate=")
    errors = rates.differentiate(sea.values, chosen, sea.steps[0], out)
    if errors.min() > WORST_RATE:
        raise ValueError(
            f"surface has frames too far apart, or too noisy, to give ∂ζ/∂t (its error is about "
            f"{errors.min():.0%}): sample it more often, smooth it, or pass rate="
        )
    return errors


def _engine(backend: str, variant: str | None) -> engines.Engine:
    if check_backend(backend, variant) == "cuda":
        return engines.Cuda(gpu.current_device(), current_queue())
    return engines.Cpu(1 if variant == "serial" else numba.get_num_threads())


def _with_best_cutoff(method: Method, waves: np.ndarray, reaches: np.ndarray, axes: str) -> Method:
    """Short waves are worth keeping until they make the expansion diverge.

    The frame that reaches furthest from the mean level decides, by its boundary residual.
    """
    at, basin = reaches.argmax(), method.basin
    reach = float(reaches[at]) or 1e-300
    cutoffs = tuple(sorted({min(basin.highest, each / reach) for each in CUTOFFS}))
    frame = waves[:, at, None] * (patches.taper(waves.shape[2:], axes) if axes else 1)
    together, leaks = max(1, method.engine.batch_bytes // method.frame_bytes(0)), []

    def cut_at(cutoff: float, **changes: Any) -> Method:
        return dataclasses.replace(method, basin=basin._replace(cutoff=cutoff), **changes)

    for some in (cutoffs[i : i + together] for i in range(0, len(cutoffs), together)):
        trial = cut_at(some[-1], cutoffs=some)
        leaks += trial.on_surface(frame.repeat(len(some), axis=1)).leaks.tolist()
    return cut_at(cutoffs[np.argmax(np.array(leaks) <= min(leaks) * (1 + TIE))])


def _batches(count: int, together: int, show: bool) -> Iterator[slice]:
    """Slices of the frames. They do not follow the clock, as the pieces do."""
    done = 0
    for size in progress.pieces(count, together, show=show, unit="frame"):
        yield from (slice(i, i + together) for i in range(done, done + size, together))
        done += size


def _mask(fields: np.ndarray, faulty: np.ndarray, reason: str) -> None:
    if faulty.any():
        fields[:, faulty] = np.nan
        message = f"{faulty.sum()} of {len(faulty)} frames are masked: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _label(values: dict[str, Any], axes: list[xr.Variable | None], facts: Any) -> xr.Dataset:
    """``values`` maps names to the axes that they span, of "tzxy", and an array."""
    dims = {k: axis.dims[0] for k, axis in zip("tzxy", axes, strict=True) if axis is not None}
    variables = {}
    for name, (units, meaning) in LABELS.items():
        span, data = values[name]
        if len(dims) < 4:
            data = data[(*(slice(None) if k in dims else 0 for k in span), ...)]
        labels = {"units": units, "long_name": meaning}
        variables[name] = xr.Variable(
            [dims[k] for k in span if k in dims], data, labels, fastpath=True
        )
    return xr.Dataset(variables, {axis.dims[0]: axis for axis in axes if axis is not None}, facts)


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
        variant: As for ``potential``. Only ``"serial"`` changes anything here.
    """
    depth, order = check_depth(depth), checks.integer("order", order, 1)
    if order > MOST_ORDER:
        raise ValueError(f"order must be at most {MOST_ORDER}, not {order}")
    on_surface = isinstance(z, str) and checks.choice("z", z, ["surface"])
    levels = SURFACE if on_surface else check_levels(z, depth).z.astype(float)
    density = checks.real("density", density, above=0)
    gravity = checks.real("gravity", gravity, above=0)
    checks.choice("edges", edges, ("check", "taper", "periodic"))
    engine, sea = _engine(backend, variant), reading.read(surface, variable)
    chosen, (_, nx, ny) = _frames(frames, len(sea.values)), sea.values.shape
    if (lowest := sea.troughs.min()) <= -depth:
        raise ValueError(f"surface falls to {lowest:g}, below the bed at {-depth:g}")

    mean = float(sea.values.mean())  # the theory is about the mean level, wherever z = 0 is
    basin = Basin(nx, ny, *sea.steps[1:], depth + mean, check_cutoff(cutoff))
    troughs, crests = sea.troughs[chosen] - mean, sea.crests[chosen] - mean
    extremes = min(0.0, float(troughs.min())), max(0.0, float(crests.max()))
    wheeler = order == 1 and bool(stretching)
    method = Method(basin, order, wheeler, extremes, gravity, density, mean, engine)
    shape, each = (len(FIELDS), len(chosen), len(levels), nx, ny), method.frame_bytes(len(levels))
    kept = 8 * (math.prod(shape) + 3 * len(chosen) * nx * ny)
    gpu.require_memory(kept + each * (engine.backend == "cpu"), "cpu")
    gpu.require_memory(each, engine.backend)
    axes = patches.open_axes(sea.values, mean, edges)
    elevations, waves = sea.values[chosen], np.empty((2, len(chosen), nx, ny))
    np.subtract(elevations, mean, out=waves[0])
    rate_errors = _rates(sea, rate, chosen, waves[1])
    if not wheeler and cutoff is None:
        reaches = np.where(rate_errors <= WORST_RATE, np.maximum(crests, -troughs), -1)
        method = _with_best_cutoff(method, waves, reaches, axes)
    elif not wheeler:
        check_growth(basin, extremes[1], np.dtype(float))
    fields, residuals, edge_errors = np.empty(shape), np.empty(len(chosen)), np.zeros(shape[1:3])

    def label() -> xr.Dataset:
        """The Dataset shares these arrays, so it may be made before they are filled in."""
        values = {name: ("tzxy", field) for name, field in zip(FIELDS, fields, strict=True)}
        values |= {"elevation": ("txy", elevations), "residual": ("t", residuals)}
        values |= {"rate_error": ("t", rate_errors), "edge_error": ("tz", edge_errors)}
        t, x, y = sea.axes
        up = None if on_surface else xr.Variable("z", levels, {"units": "m", "positive": "up"})
        how = "Wheeler stretching" if wheeler else "expansion about the mean level"
        facts: dict[str, Any] = {"depth": depth, "density": density, "gravity": gravity}
        facts |= {"order": order, "method": how, "cutoff": method.basin.cutoff}
        facts["tapered"] = axes or "none"
        return _label(values, [t if t is None or frames is None else t[chosen], up, x, y], facts)

    heights, dataset = levels if on_surface else levels - mean, None
    for some in _batches(len(chosen), max(1, engine.batch_bytes // each), progress):
        batch = np.ascontiguousarray(waves[:, some])
        if axes:
            found = patches.solve(method, batch, heights, fields[:, some], axes)
            residuals[some], edge_errors[some] = found
        else:
            finish = method.start(batch, heights, fields, some.start)
            dataset = dataset or label()  # while a GPU is busy
            residuals[some] = finish()
    # A standing wave is still for an instant, and its rate is then no more than rounding.
    least = 1e-6 * rms(waves[0]) * math.sqrt(gravity * basin.highest)
    residuals /= max(rms(waves[1]), least) or 1
    _mask(fields, rate_errors > WORST_RATE, "∂ζ/∂t is too uncertain there; see rate_error")
    if order > 1:
        reason = "the expansion fails there; see residual, and try another order or cutoff"
        _mask(fields, ~(residuals < WORST_RESIDUAL), reason)
    return dataset or label()
