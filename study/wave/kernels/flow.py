"""The flow's two steps on either side of its FFTs, with a thread for each bin or point."""

from typing import Any

from numba import cuda, float64, uint64

from study.wave import layers
from study.wave.layers import Recipe
from study.wave.model import Basin
from study.wave.nodes import pull

THREADS = 128


@cuda.jit
def spread(spectra: Any, basin: Basin, recipe: Recipe, table: Any, out: Any) -> None:
    if cuda.grid(1) < spectra[0].size:
        layers.spread(cuda.grid(1), spectra, basin, recipe, table, out)


@cuda.jit
def evaluate(flat: Any, elevations: Any, points: int, recipe: Recipe, table: Any, out: Any) -> None:
    """``out`` is (field, frame · level · point)."""
    i = cuda.grid(1)
    if i < out.shape[1]:
        line, point = divmod(i, points)
        frame, level = divmod(line, table.size - 4 * recipe.layers)
        at, oddness = layers.locate(level, elevations[frame * points + point], recipe, table)
        (first, stop), sums, total = (
            layers.layers_for(level, recipe),
            cuda.local.array(5, float64),
            0.0,
        )
        sums[0] = sums[1] = sums[2] = sums[3] = sums[4] = 0.0
        for layer in range(first, stop):
            share = pull(at, table[4 * layer + 2], table[4 * layer + 3])
            here = (frame * recipe.layers + layer) * recipe.fields * points + point
            total += share
            for field in range(5):
                if field < recipe.fields:
                    sums[field] += share * flat[uint64(here + field * points)]
        values = layers.finish(sums, total, oddness, recipe)
        for field in range(recipe.fields):
            out[field, i] = values[field]
