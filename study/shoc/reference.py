"""The right answers, by NumPy and hashlib. They share no arithmetic with the kernels."""

import hashlib
from typing import Any

import numpy as np

from study.gpu.arrays import Array, namespace


def triad(a: Array, b: Array, s: Any) -> Array:
    return a + np.float32(s) * b


def fft512(x: np.ndarray) -> np.ndarray:
    return np.fft.fft(x.astype(np.complex128))


def key(index: int, key_bytes: int, values_per_byte: int) -> bytes:
    return bytes(index // values_per_byte**j % values_per_byte for j in range(key_bytes))


def digest(index: int, key_bytes: int, values_per_byte: int) -> bytes:
    return hashlib.md5(key(index, key_bytes, values_per_byte), usedforsecurity=False).digest()


def chain(x: np.ndarray, a: float, b: float, steps: int) -> np.ndarray:
    """x ← a·x + b, worked out in float64 and rounded to float32 once a step, as an FMA is."""
    for _ in range(steps):
        x = (a * x.astype(np.float64) + b).astype(np.float32)
    return x


def walk(image: Array, fetches: int) -> Array:
    """For each starting texel, the sum of the values that its walk meets."""
    xp: Any = namespace(image)
    height, width = image.shape
    y, x, total = np.arange(height), np.arange(width), xp.zeros_like(image)
    for _ in range(fetches):
        total += image.take(xp.asarray(y), 0).take(xp.asarray(x), 1)
        x, y = (3 * x + 29) % width, (5 * y + 11) % height
    return total
