"""A few flat levels, the nodes, from which the field at any height follows by interpolation.

Every mode is smooth in z, and even about the bed. Short waves change quickly but die out near the
top, so Chebyshev's points are laid out in the logarithm of the drop from the highest level. The
number of nodes then grows only as the logarithm of the range, and not at all with the levels.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from study.gpu.maths import reciprocal
from study.wave.model import Basin

# The share of float64's digits that is kept. No mode is then wrong by more than 2e-14, or 1e-7, of
# its size at the top.
FULL, HALF = 1.0, 0.5
MOST_GROWTH = 10.0  # of the shortest wave, from z = 0 to the top
KNEE = 18  # the e-foldings of the shortest wave over which the nodes lie as if with no logarithm


class Nodes(NamedTuple):
    """A map from a range of heights onto 0 … 1, and how many nodes it needs."""

    size: int
    top: float
    bend: float  # 1 / (2 × the top's height above the bed), which makes the map even about the bed
    scale: float
    span: float


NONE = Nodes(0, 0.0, 0.0, 0.0, 1.0)


@register_jitable
def _graded(nodes: Nodes, z: Any) -> Any:
    drop = nodes.top - z
    return math.log1p(max(nodes.scale * drop * (1 - nodes.bend * drop), 0.0))


@register_jitable
def place(nodes: Nodes, z: Any) -> Any:
    """Where a height lies, from 0 at the top to 1 at the bottom."""
    return min(_graded(nodes, z) * reciprocal(nodes.span), 1.0)


@register_jitable
def pull(at: float, node: float, weight: float) -> float:
    """A node's share in the value at a place, before the shares are scaled to add up to one."""
    gap = at - node
    return weight * reciprocal(gap if gap else 1e-100)


@register_jitable
def weigh(nodes: Nodes, z: float, chebyshev: Any, out: Any) -> None:
    """Write each node's weight in the value at a height."""
    at, total = place(nodes, z), 0.0
    for node in range(nodes.size):
        total += pull(at, chebyshev[0, node], chebyshev[1, node])
    scale = reciprocal(total)
    for node in range(nodes.size):
        out[node] = scale * pull(at, chebyshev[0, node], chebyshev[1, node])


@lru_cache(64)
def chebyshev(size: int) -> np.ndarray:
    """The nodes' places, and their weights in the barycentric formula, as two rows."""
    angles = np.pi * (np.arange(size) + 0.5) / size
    return np.array([np.sin(angles / 2) ** 2, np.sin(angles) * (-1) ** np.arange(size)])


@lru_cache(64)
def between(basin: Basin, lowest: float, highest: float, digits: float) -> Nodes:
    """The nodes for this range. Their number is a fit to the worst mode's error."""
    lowest, scale = max(lowest, -basin.depth), basin.highest / (KNEE * digits)
    if not (highest - lowest) * scale > 1e-17:
        return Nodes(1, highest, 0.0, 0.0, 1.0)
    bend = 0.5 / (highest + basin.depth)
    span = _graded(Nodes(0, highest, bend, scale, 1.0), lowest)
    size = math.ceil(digits * max(5.4 + 16.7 * math.sqrt(span) + 4.3 * span, 10.2 * span))
    return Nodes(size, highest, bend, scale, span)


def for_levels(basin: Basin, lowest: float, highest: float, dtype: Any) -> Nodes:
    """Nodes that keep this type's digits. There are none if the field may be far larger on top."""
    if basin.highest * highest > math.log(MOST_GROWTH):
        return NONE
    return between(basin, lowest, highest, FULL if dtype.itemsize == 8 else HALF)


@lru_cache(64)
def heights(nodes: Nodes) -> np.ndarray:
    """The nodes' z, from the top down."""
    if nodes.size == 1:
        return np.full(1, nodes.top)
    bent = np.expm1(nodes.span * chebyshev(nodes.size)[0]) / nodes.scale
    return nodes.top - 2 * bent / (1 + np.sqrt(1 - 4 * nodes.bend * bent))
