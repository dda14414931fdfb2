"""The flow under one frame of a surface whose mean level is z = 0."""

import math
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from study import gpu
from study.wave import expansion
from study.wave.rates import rms
from study.wave.solver import BACK_ENDS

FIELDS = ("potential", "u", "v", "w", "pressure")
NODES = 6  # levels that one interpolated value is made from
GRADING = 0.08  # a level's distance from the next, over its distance below the highest


@numba.njit(nogil=True)
def interpolate(levels: Any, places: Any, out: Any) -> None:
    """out[j, i] = levels[places[j, i], i], by Lagrange's polynomial through the nearest levels."""
    scales = np.ones(NODES)
    for a, b in np.ndindex(NODES, NODES):
        scales[a] /= a - b if a != b else 1
    for j, i in np.ndindex(places.shape):
        first = min(max(int(places[j, i]) - (NODES // 2 - 1), 0), len(levels) - NODES)
        offset, total = places[j, i] - first, 0.0
        for a in range(NODES):
            term = levels[first + a, i] * scales[a]
            for b in range(NODES):
                term *= offset - b if a != b else 1.0
            total += term
        out[j, i] = total


@dataclass(frozen=True)
class Method:
    """How the flow is found. It is the same for every frame."""

    spectra: expansion.Spectra
    order: int
    wheeler: bool
    gravity: float
    backend: str
    variant: str | None

    def _on_levels(self, spectrum: np.ndarray, z: np.ndarray, bed: float) -> np.ndarray:
        s, place = self.spectra, gpu.to_device if self.backend == "cuda" else gpu.to_host
        rate, basin = place(s.values(spectrum * s.rise)), s.basin._replace(bed=bed)
        field = gpu.to_host(BACK_ENDS[self.backend].solve(rate, basin, z, self.variant)[0])
        field += spectrum[0, 0].real
        return field

    def continued(self, spectrum: np.ndarray, z: np.ndarray, bed: float = 1.0) -> np.ndarray:
        """A harmonic function, from its spectrum at z = 0, at one height for each level or point.

        Uneven levels, as under a wavy surface, are interpolated between flat ones. Those crowd
        towards the top, since only there do short waves matter.
        """
        if z.shape[1:] == (1, 1):
            return self._on_levels(spectrum, z.ravel(), bed)
        top, scale = z.max(), self.spectra.basin.highest or 1.0
        graded = np.log1p(scale * (top - z)).reshape(len(z), -1)
        count = 16 * math.ceil((graded.max() / GRADING + NODES) / 16)  # few sizes to plan for
        step = graded.max() / (count - 1)
        flat = self._on_levels(spectrum, top - np.expm1(step * np.arange(count)) / scale, bed)
        field = np.empty(graded.shape)
        interpolate(flat.reshape(count, -1), graded / (step or 1), field)
        return field.reshape(z.shape)

    def velocity(self, potential: np.ndarray, z: np.ndarray) -> list[np.ndarray]:
        across = [self.continued(slope * potential, z) for slope in self.spectra.gradient]
        return [*across, self.continued(self.spectra.k * potential, z, bed=-1.0)]

    def _surface_heights(self, elevation: np.ndarray) -> np.ndarray:
        return np.zeros((1, 1, 1)) if self.wheeler else elevation[None]

    def on_surface(self, elevation: np.ndarray, rate: np.ndarray) -> tuple[Any, Any, float]:
        """The potential's spectrum, the velocity on the surface, and the flow that crosses it."""
        s = self.spectra
        potential = expansion.from_rate(s, elevation, rate, self.order)
        u, v, w = velocity = self.velocity(potential, self._surface_heights(elevation))
        slope_x, slope_y = (s.values(slope * s.of(elevation)) for slope in s.gradient)
        return potential, velocity, rms(rate + u * slope_x + v * slope_y - w)

    def solve(
        self, elevation: np.ndarray, rate: np.ndarray, z: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """The ``FIELDS`` at levels z or, with None, on the surface; and the flow that crosses it.

        The pressure is for unit density. Points in the air hold NaN.
        """
        s, depth = self.spectra, self.spectra.basin.depth
        potential, velocity, leak = self.on_surface(elevation, rate)

        def kinetic(velocity: list[np.ndarray]) -> Any:
            return sum(each**2 for each in velocity) / 2 if self.order > 1 else 0

        # Bernoulli's equation gives ∂φ/∂t on the surface, where the pressure is the air's.
        head = self.gravity * elevation[None] + kinetic(velocity)
        falling = expansion.from_surface(s, elevation, head[0], self.order)
        heights = self._surface_heights(elevation)
        if z is not None:
            z = z[:, None, None]
            if self.wheeler:  # the water column, from bed to surface, is mapped onto -h … 0
                heights = np.minimum((z - elevation) / (1 + elevation / depth), 0)
            else:
                heights = np.minimum(z, elevation.max())
            velocity = self.velocity(potential, heights)
        pressure = self.continued(falling, heights) - kinetic(velocity)
        fields = np.array([self.continued(potential, heights), *velocity, pressure])
        if z is not None:
            fields[:, z > elevation] = np.nan
        return fields, leak
