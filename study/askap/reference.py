"""Gridding and degridding in plain NumPy, in double precision."""

from typing import Any

import numpy as np


def grid(values: Any, rows: Any, cols: Any, stamps: Any, table: Any, shape: Any) -> np.ndarray:
    """Add value × stamp into the image at each sample."""
    image, size = np.zeros(shape, np.complex128), table.shape[1]
    for value, y, x, stamp in zip(values.astype(np.complex128), rows, cols, stamps, strict=True):
        image[y : y + size, x : x + size] += value * table[stamp]
    return image


def degrid(image: Any, rows: Any, cols: Any, stamps: Any, table: Any) -> np.ndarray:
    """Sum image × stamp at each sample."""
    values, size = np.zeros(len(rows), np.complex128), table.shape[1]
    for i, (y, x, stamp) in enumerate(zip(rows, cols, stamps, strict=True)):
        values[i] = np.sum(image[y : y + size, x : x + size].astype(np.complex128) * table[stamp])
    return values


def pixel(values: Any, rows: Any, cols: Any, stamps: Any, table: Any, y: int, x: int) -> complex:
    """One pixel of ``grid``'s image."""
    size = table.shape[1]
    near = (rows <= y) & (y < rows + size) & (cols <= x) & (x < cols + size)
    weights = table[stamps[near], y - rows[near], x - cols[near]]
    return np.sum(values[near].astype(np.complex128) * weights)
