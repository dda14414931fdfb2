"""The flow on a few flat layers, and from those at any point; for CPU loops and GPU kernels alike.

A ``table`` holds four numbers for each layer, and then the levels that are asked for. The four are
its height, the factor that makes w even about the bed, and its place and weight as a node.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from study.gpu.maths import reciprocal
from study.wave import nodes
from study.wave.model import LOG2_E, Basin, mode, terms
from study.wave.nodes import Nodes, place

FIELDS = ("u", "v", "w", "potential", "pressure")
SURFACE = np.full(1, math.inf)  # the level that stands for the surface itself


class Recipe(NamedTuple):
    """How a point's values follow from the layers."""

    fields: int  # all five, or the velocity alone
    layers: int
    nodes: Nodes  # of no size, if each level has a layer of its own
    stretched: bool  # by Wheeler's map of the column, from bed to surface, onto -h … 0
    depth: float
    kinetic: float  # the share of the speed's square in Bernoulli's equation
    density: float
    datum: float  # what the mean level adds to the pressure, over the density


@register_jitable
def height_under(elevation: Any, z: Any, stretched: bool, depth: float) -> Any:
    """Where the flow is taken, for a point at z."""
    z = min(z, elevation)
    return (z - elevation) * reciprocal(1 + elevation / depth) if stretched else z


def choose(
    basin: Basin, z: np.ndarray, extremes: tuple[float, float], stretched: bool
) -> tuple[Nodes, np.ndarray]:
    """The nodes and the table, for levels under surfaces that keep within these extremes."""
    trough, crest = extremes
    lowest, highest = float(z.min()), float(z.max())
    if stretched:
        lowest = height_under(crest, lowest, True, basin.depth)
        highest = height_under(trough, highest, True, basin.depth)
    else:
        lowest, highest = trough if z is SURFACE else min(lowest, crest), min(highest, crest)
    among = nodes.between(basin, lowest, highest, nodes.HALF)
    if stretched or z is SURFACE or among.size < len(z):
        heights, chebyshev = nodes.heights(among), nodes.chebyshev(among.size)
    else:
        among, heights = nodes.NONE, np.minimum(z, crest)
        chebyshev = np.ones((2, len(z)))
    evening = 1 / np.maximum(1 - 2 * among.bend * (among.top - heights), 1e-3)
    return among, np.concatenate([np.array([heights, evening, *chebyshev]).ravel("F"), z])


@register_jitable
def _slope(index: int, n: int, step: float) -> float:
    """The grid cannot tell which way a Nyquist wave slopes."""
    signed = index if 2 * index < n else index - n if 2 * index > n else 0
    return 2 * math.pi * signed * reciprocal(n * step)


@register_jitable
def spread(i: int, spectra: Any, basin: Basin, recipe: Recipe, table: Any, out: Any) -> None:
    """From bin i of the spectra of φ and -∂φ/∂t at z = 0, to the (frame, layer, field, bin)."""
    bins = basin.nx * (basin.ny // 2 + 1)
    frame, at = divmod(i, bins)
    row, column = divmod(at, basin.ny // 2 + 1)
    gain, decay, echo = mode(basin, row, column)
    scale = reciprocal(basin.nx * basin.ny * (1 + echo)) if gain > 0 or at == 0 else 0.0
    potential, falling = spectra[0][i] * scale, spectra[1][i] * scale
    u = 1j * _slope(row, basin.nx, basin.dx) * potential
    v = 1j * _slope(column, basin.ny, basin.dy) * potential
    for layer in range(recipe.layers):
        wave, from_bed = terms(decay, echo, table[4 * layer])
        even, odd = wave + from_bed, (wave - from_bed) * table[4 * layer + 1] * decay * (1 / LOG2_E)
        first = (frame * recipe.layers + layer) * recipe.fields * bins + at
        out[uint64(first)], out[uint64(first + bins)] = u * even, v * even
        out[uint64(first + 2 * bins)] = potential * odd
        if recipe.fields > 3:
            out[uint64(first + 3 * bins)] = potential * even
            out[uint64(first + 4 * bins)] = falling * even


@register_jitable
def locate(level: int, elevation: float, recipe: Recipe, table: Any) -> tuple[float, float]:
    """A point's place among the nodes, and what undoes w's factor there. That is NaN in the air."""
    z, among = table[uint64(4 * recipe.layers + level)], recipe.nodes
    if elevation < z < math.inf:
        return 0.0, math.nan
    height = height_under(elevation, z, recipe.stretched, recipe.depth)
    at = place(among, height) if among.size > 1 else 0.0
    return at, 1 - 2 * among.bend * (among.top - height)


@register_jitable
def layers_for(level: int, recipe: Recipe) -> tuple[int, int]:
    """The range of layers that a level's values come from."""
    return (0, recipe.layers) if recipe.nodes.size else (level, level + 1)


@register_jitable
def finish(sums: Any, total: float, oddness: float, recipe: Recipe) -> Any:
    """The ``FIELDS``, from the sums of the layers times their pulls, and the pulls' total."""
    scale = reciprocal(total) + 0 * oddness
    u, v, w = sums[0] * scale, sums[1] * scale, sums[2] * scale * oddness
    head = sums[4] * scale - recipe.kinetic * (u * u + v * v + w * w) + recipe.datum
    return u, v, w, sums[3] * scale, recipe.density * head
