"""The flow under some frames of a surface whose mean level is z = 0."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.bus.windows import download
from study.wave import layers
from study.wave.engines import Deliveries, Engine
from study.wave.expansion import Expansion, expansion_for
from study.wave.layers import FIELDS, SURFACE, Recipe
from study.wave.model import Basin

Finish = Callable[[], np.ndarray]  # completes the output, and gives each frame's RMS leak
WORKING_PLANES = 180  # about what a frame needs besides its output, at order 1


class Boundary(NamedTuple):
    """What the conditions on the surface give, on the back end."""

    elevations: Array
    potential: Array  # the spectrum of φ at z = 0
    falling: Callable[[], Array]  # gives that of -∂φ/∂t
    leaks: Array  # the sum of the squares of the flow through each frame's surface


@dataclass(frozen=True)
class Method:
    """How the flow is found. It is the same for every frame."""

    basin: Basin
    order: int
    wheeler: bool
    extremes: tuple[float, float]  # no frame has a deeper trough or a higher crest
    gravity: float
    density: float
    datum: float  # the mean level's height, where the pressure is reckoned from
    engine: Engine
    cutoffs: tuple[float, ...] = ()  # one for each frame, if they are to differ

    @cached_property
    def expansion(self) -> Expansion:
        return expansion_for(self.basin, self.order, self.engine, self.cutoffs)

    def frame_bytes(self, levels: int) -> int:
        """Roughly what solving one frame takes."""
        planes = len(FIELDS) * levels + WORKING_PLANES + 30 * (self.order - 1)
        return 8 * planes * self.basin.nx * self.basin.ny

    def _fill(self, spectra: Any, elevations: Array, z: Any, out: Array, first: int) -> Deliveries:
        """Continue the spectra to a few layers, transform those, and fill in frames of ``out``."""
        basin, engine = self.basin, self.engine
        among, table = layers.choose(basin, z, self.extremes, self.wheeler)
        bernoulli = 0.5 * (self.order > 1), self.density, self.gravity * self.datum
        count, (frames, *bins) = among.size or len(z), spectra[0].shape
        recipe = Recipe(len(out), count, among, self.wheeler, basin.depth, *bernoulli)
        table, sources = engine.put(table), (spectra[0].ravel(), spectra[1].ravel())
        spread = engine.xp.ndarray((frames, count * len(out), *bins), complex)
        engine.spread(sources, basin, recipe, table, spread.ravel())
        flat = engine.backward(spread, (basin.nx, basin.ny))
        del spread
        return engine.evaluate(flat, elevations, recipe, table, out, first)

    def on_surface(self, waves: np.ndarray) -> Boundary:
        """``waves`` holds ζ and then ∂ζ/∂t, each (t, x, y)."""
        engine, e = self.engine, self.expansion
        waves = engine.put(waves)
        spectra, elevations = engine.forward(waves), waves[0]
        spectrum = spectra[0]
        powers = e.series.powers(spectrum) if self.order > 1 else None
        potential = e.from_rate(spectra[1], powers)
        velocity = engine.xp.ndarray((3, len(elevations), 1, *elevations.shape[1:]), float)
        self._fill((potential, potential), elevations, SURFACE, velocity, 0)
        velocity = velocity[:, :, 0]
        across = engine.backward(e.slopes * spectrum, elevations.shape[1:])
        across *= velocity[:2]
        leak = across[0] + across[1]
        leak += waves[1]
        leak -= velocity[2]
        leak *= leak

        def falling() -> Array:
            """Bernoulli's equation gives ∂φ/∂t on the surface, where the pressure is the air's."""
            if self.order == 1:
                return self.gravity * spectrum
            return e.from_surface(self.gravity * elevations + (velocity**2).sum(0) / 2, powers)

        return Boundary(elevations, potential, falling, leak.sum((1, 2)))

    def start(self, waves: np.ndarray, z: np.ndarray, out: np.ndarray, first: int = 0) -> Finish:
        """Set about the ``FIELDS`` from the first frame. A GPU works on while the caller does."""
        elevations, potential, falling, leaks = self.on_surface(waves)
        deliveries = self._fill((potential, falling()), elevations, z, out, first)

        def finish() -> np.ndarray:
            while deliveries:
                download(*deliveries.pop())
            return np.sqrt(gpu.to_host(leaks) / waves[0, 0].size)

        return finish
