"""The plainly right filter, in float64."""

from typing import Any

import numpy as np

# What ``numpy.pad`` calls each of SciPy's modes. Beware that "reflect" changes its meaning.
PADDING: dict[str, Any] = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "edge",
    "mirror": "reflect",
    "wrap": "wrap",
}


def correlate(
    x: Any, weights: Any, passes: int = 1, mode: str = "reflect", cval: float = 0, origin: int = 0
) -> np.ndarray:
    """Filter a one-dimensional signal."""
    x, left = np.asarray(x, np.float64), len(weights) // 2 + origin
    fill = {"constant_values": cval} if mode == "constant" else {}
    for _ in range(passes):
        padded = np.pad(x, (left, len(weights) - 1 - left), PADDING[mode], **fill)
        x = sum(weight * padded[k : k + len(x)] for k, weight in enumerate(weights))
    return x
