"""``potential``: checks its arguments, chooses a back end, and checks what comes back."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array
from study.gpu.bus.windows import download, upload
from study.wave import cpu, cuda, seams
from study.wave.model import Basin, Levels

BACK_ENDS: dict[str, Any] = {"cuda": cuda, "cpu": cpu}
SHORTEST = 1e-9  # step or depth. Within this and its reciprocal, no window overflows float32.
UNASKED_GROWTH = 10.0  # of the shortest wave above z = 0, where no cut-off is given
MOST_GROWTH = {"f": 1e4, "d": 1e8}  # beyond this, rounding alone takes half the digits


def check_depth(depth: Any) -> float:
    """A positive depth, which may be infinite."""
    if isinstance(depth, float | np.floating) and depth == math.inf:
        return math.inf
    return checks.real("depth", depth, least=SHORTEST)


def check_cutoff(cutoff: Any) -> float:
    """A positive wavenumber. None keeps every mode."""
    return math.inf if cutoff is None else checks.real("cutoff", cutoff, above=0)


def check_spacing(spacing: Any) -> tuple[float, float]:
    """One step for both axes, or one for each."""
    steps = spacing if isinstance(spacing, tuple | list) else np.ravel(spacing).tolist()
    if len(steps) not in (1, 2):
        raise ValueError(f"spacing must be one number or (dx, dy), not {len(steps)} numbers")
    dx, dy = (checks.real("spacing", steps[i], above=0) for i in (0, -1))
    if not (SHORTEST <= dx <= 1 / SHORTEST and SHORTEST <= dy <= 1 / SHORTEST):
        raise ValueError(f"spacing must lie between {SHORTEST:g} and {1 / SHORTEST:g}: {spacing}")
    return dx, dy


class _Latest:
    """The last levels that were checked. Callers tend to repeat them, and the GPU keeps tables."""

    kept: tuple[bytes, Levels] = b"", Levels(np.empty(0), 0.0, 0.0)


def check_levels(z: Any, depth: float) -> Levels:
    """Finite levels, none below the bed, as a 1-D array of their own on the host."""
    if not (type(z) is np.ndarray and z.ndim == 1 and z.dtype.kind == "f" and z.size):
        z = gpu.to_host(checks.array("z", z, kinds="iuf"), float)
        if z.ndim > 1 or not z.size:
            raise ValueError(f"z must be one level or a list of them, not of shape {z.shape}")
    z, (memory, levels) = z.ravel(), _Latest.kept
    if not (z.size == levels.z.size and z.dtype == levels.z.dtype and memory.startswith(z)):
        memory = z.tobytes()
        z = np.frombuffer(memory, z.dtype)
        levels = Levels(z, float(z[z.argmin()]), float(z[z.argmax()]))
        if not math.isfinite(levels.highest - levels.lowest):
            raise ValueError("z holds NaN or infinite values")
        _Latest.kept = memory, levels
    if levels.lowest < -depth * (1 + 1e-6):  # a bed level rounded to float32 is still the bed
        raise ValueError(f"z = {levels.lowest:g} is below the bed, at {-depth:g}; z points up")
    return levels


def check_growth(basin: Basin, highest: float, dtype: np.dtype[Any]) -> None:
    """Above z = 0 each mode grows as e^{kz}, and the noise in it too."""
    unfiltered = basin.cutoff == math.inf
    limit = math.log(UNASKED_GROWTH if unfiltered else MOST_GROWTH[dtype.char])
    if basin.highest * highest > limit:
        raise ValueError(
            f"at z = {highest:g}, noise in the shortest waves would grow by a factor of "
            f"10^{basin.highest * highest / math.log(10):.1f} and swamp the answer. Pass "
            f"{'a' if unfiltered else 'a smaller'} cutoff, the greatest wavenumber to keep (at "
            f"most {math.log(MOST_GROWTH[dtype.char]) / highest:.3g} here), or keep z ≤ 0"
        )


def check_backend(backend: str, variant: str | None) -> str:
    """The back end, which must have the variant."""
    backend = gpu.choose_backend(backend)
    if variant is not None:
        checks.choice("variant", variant, BACK_ENDS[backend].VARIANTS)
    return backend


@lru_cache(64, typed=True)
def _settings(
    shape: tuple[int, int],
    given: Any,
    spacing: Any,
    depth: Any,
    cutoff: Any,
    edges: Any,
    dtype: Any,
) -> tuple[Basin, np.dtype[Any]]:
    """Remembered, because checking them takes as long as a small solve does."""
    if 0 in shape:
        raise ValueError(f"surface_rate is empty: its shape is {shape}")
    checks.choice("edges", edges, ("check", "periodic"))
    if dtype is None:
        dtype = np.float32 if given.char == "f" else np.float64
    basin = Basin(*shape, *check_spacing(spacing), check_depth(depth), check_cutoff(cutoff))
    return basin, checks.float_dtype(dtype)


def potential(
    surface_rate: Any,
    *,
    spacing: Any,
    depth: float,
    z: Any,
    cutoff: float | None = None,
    edges: str = "check",
    dtype: Any = None,
    backend: str = "auto",
    variant: str | None = None,
) -> Array:
    """The linear velocity potential under a periodic surface, of shape (nz, nx, ny).

    Args:
        surface_rate: ∂ζ/∂t on an nx × ny grid. Its mean moves no water, and is ignored.
        spacing: The grid's step, or (dx, dy).
        depth: Of the flat bed below z = 0. It may be ``inf``.
        z: The levels, in any order. z points up.
        cutoff: The greatest wavenumber to keep, in radians a unit length. Levels well above
            z = 0 need one.
        edges: ``"check"`` refuses a surface whose opposite edges do not join up.
            ``"periodic"`` takes your word that they do.
        dtype: float32 or float64. By default float32 input stays so, and any other is float64.
        backend: ``"auto"``, ``"cuda"`` or ``"cpu"``.
        variant: ``"sums"``, ``"fused"``, ``"chirp"`` or ``"cufft"`` on a GPU, each of which then
            transforms every level; ``"threaded"`` or ``"serial"`` on the CPU.
    """
    rate = checks.array("surface_rate", surface_rate, ndim=2, kinds="iuf")
    settings = rate.shape, rate.dtype, spacing, depth, cutoff, edges, dtype
    try:
        basin, dtype = _settings(*settings)
    except TypeError:  # perhaps only because a list cannot be remembered
        basin, dtype = _settings.__wrapped__(*settings)
    levels = check_levels(z, basin.depth)
    if levels.highest > 0:
        check_growth(basin, levels.highest, dtype)
    backend = check_backend(backend, variant)
    size, on_device = len(levels.z) * rate.size * dtype.itemsize, gpu.is_device_array(rate)
    if backend == "cpu" or not on_device:
        gpu.require_memory(2 * size if backend == "cpu" else size, "cpu")
    placed = (upload if backend == "cuda" else gpu.to_host)(rate, dtype)
    field, total, energies = BACK_ENDS[backend].solve(placed, basin, levels, variant)
    if not math.isfinite(total):
        checks.finite("surface_rate", rate)
        raise ValueError(f"surface_rate is too large to add up in {dtype}")
    if edges == "check" and (axes := seams.broken_axes(energies, rate.shape)):
        remedy = "For a patch cut from a wider sea, see `kinematics`; edges='periodic' skips this."
        raise seams.complaint("surface_rate", axes, remedy)
    if on_device:
        return field if backend == "cuda" else gpu.to_device(field)
    return download(field) if backend == "cuda" else field
