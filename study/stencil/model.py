"""The Aliev–Panfilov model: its constants, its time step, and one cell's update."""

import dataclasses
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from study import checks
from study.gpu.arrays import namespace
from study.gpu.maths import fma, reciprocal

INSTRUCTIONS = 17  # floating-point instructions in one float64 `update` on the GPU


@dataclasses.dataclass(frozen=True)
class Model:
    """The constants of

    ∂E/∂t = d ∇²E − k E (E − a)(E − 1) − E R
    ∂R/∂t = (eps + mu1 R / (E + mu2)) (−R − k E (E − b − 1))
    """

    a: float = 0.1
    b: float = 0.1
    k: float = 8.0
    mu1: float = 0.07
    mu2: float = 0.3
    eps: float = 0.01
    d: float = 5e-5

    def __post_init__(self) -> None:
        for name in ("a", "b"):
            checks.real(name, getattr(self, name))
        for name in ("k", "mu1", "eps", "d"):
            checks.real(name, getattr(self, name), least=0)
        checks.real("mu2", self.mu2, above=0)

    def time_step(self, dx: float) -> float:
        """95% of the longest step at which both equations are stable."""
        most_recovery = self.k * (self.b + 1) ** 2 / 4
        excitation_rate = 4 * self.d / dx**2 + most_recovery + self.k
        recovery_rate = self.eps + most_recovery * self.mu1 / self.mu2
        if not (fastest := max(excitation_rate, recovery_rate)):
            raise ValueError("model has k = d = eps = 0, so nothing in it sets a time step")
        return 0.95 / fastest


class Coefficients(NamedTuple):
    """A model, a spacing and a time step, multiplied out so that a cell costs few instructions."""

    alpha: Any  # the weight of each neighbour
    centre: Any  # the weight of the cell itself
    cubic2: Any  # −dt k (u − a)(u − 1) = cubic2 u² + cubic1 u + cubic0
    cubic1: Any
    cubic0: Any
    minus_dt: Any
    slope: Any  # (E + mu2) / (dt mu1) = slope E + offset
    offset: Any
    base_rate: Any  # dt eps
    drive1: Any  # −k (E − b − 1) = drive1 E + drive0
    drive0: Any


def coefficients(model: Model, dx: float, dt: float, dtype: Any) -> Coefficients:
    """What the kernels need, rounded to their precision."""
    alpha, k = model.d * dt / dx**2, model.k
    # With mu1 = 0 the term that it scales must vanish without a division by zero.
    slope = 1 / max(dt * model.mu1, math.sqrt(np.finfo(dtype).tiny))
    cubic = (-dt * k, dt * k * (1 + model.a), -dt * k * model.a)
    recovery = (slope, slope * model.mu2, dt * model.eps, -k, k * (1 + model.b))
    return Coefficients(*np.array([alpha, 1 - 4 * alpha, *cubic, -dt, *recovery], dtype))


@dataclasses.dataclass(frozen=True, eq=False)
class Tissue:
    """All that decides how a grid steps. Back ends keep their plans by its identity."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    model: Model
    dx: float
    dt: float

    @cached_property
    def cells(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def field_bytes(self) -> int:
        return self.cells * self.dtype.itemsize

    @cached_property
    def c(self) -> Coefficients:
        return coefficients(self.model, self.dx, self.dt, self.dtype)


class Clock(NamedTuple):
    """Steps of ``dt``, of which number ``step`` ended at ``time``.

    Times are computed from step numbers, never summed, so a continued run keeps the same ones.
    """

    dt: float
    time: float = 0.0
    step: int = 0

    def time_of(self, step: Any) -> Any:
        return self.time + (step - self.step) * self.dt

    def step_at(self, t: Any) -> Any:
        """The first step that ends at or after time t, or after each of an array of times."""
        steps = (t - self.time) / self.dt
        whole = np.ceil(steps).astype(int) if isinstance(t, np.ndarray) else math.ceil(steps)
        guess = self.step + whole
        return guess - (self.time_of(guess - 1) >= t)

    def step_within(self, name: str, t: Any, first: int, last: float = math.inf) -> int:
        """``step_at`` for an argument, which must fall in a run from ``first`` to ``last``."""
        step = self.step_at(checks.real(name, t, least=0))
        if step < first:
            raise ValueError(f"{name}: {t} is before the run starts, at {self.time_of(first):g}")
        if step > last:
            raise ValueError(f"{name}: {t} is after t_final")
        return step


@register_jitable
def start_at(y: Any, x: Any, height: int, width: int) -> Any:
    """The log's start, for a cell or for many: the right half excited, the lower half spent."""
    return x >= width // 2, y >= height // 2


def start(e: Any, r: Any) -> None:
    """Write the log's start into two fields."""
    (height, width), xp = e.shape, namespace(e)
    e[...], r[...] = start_at(xp.arange(height)[:, None], xp.arange(width), height, width)


@register_jitable(forceinline=True)
def diffuse(e: Any, north: Any, south: Any, west: Any, east: Any, c: Coefficients) -> Any:
    """The excitation after diffusion. The sum is grouped so that mirror images get equal bits."""
    return fma(c.alpha, (north + south) + (west + east), c.centre * e)


@register_jitable(forceinline=True)
def excite(u: Any, r: Any, c: Coefficients) -> Any:
    """The excitation after the reaction."""
    return fma(u, fma(fma(c.cubic2, u, c.cubic1), u, fma(c.minus_dt, r, c.cubic0)), u)


@register_jitable(forceinline=True)
def recover(e: Any, r: Any, c: Coefficients) -> Any:
    """The next recovery, given the new excitation."""
    rate = fma(r, reciprocal(fma(c.slope, e, c.offset)), c.base_rate)
    return fma(rate, fma(fma(c.drive1, e, c.drive0), e, -r), r)


@register_jitable(forceinline=True)
def update(e: Any, r: Any, north: Any, south: Any, west: Any, east: Any, c: Coefficients) -> Any:
    """One cell's next excitation and recovery."""
    excited = excite(diffuse(e, north, south, west, east, c), r, c)
    return excited, recover(excited, r, c)


@register_jitable(forceinline=True)
def mirror(i: Any, n: Any) -> Any:
    """The cell that stands at index i of a line of n cells reflected in both its end cells.

    A mirror image evolves exactly as its original does, so a tile loaded through this function
    needs no boundary code, however many steps it takes.
    """
    i = abs(i)
    while i >= n:
        i = abs(2 * (n - 1) - i)
    return i


@register_jitable(forceinline=True)
def span(tile: Any, extent: Any, size: Any, depth: Any) -> Any:
    """Along one axis, a tile with its halo: the first cell, the length, and the part it owns."""
    start, stop = tile * extent, min((tile + 1) * extent, size)
    first = max(start - depth, 0)
    return first, min(stop + depth, size) - first, start - first, stop - first
