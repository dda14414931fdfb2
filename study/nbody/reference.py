"""Gravity in plain NumPy and float64: slow, and plainly right."""

from typing import Any

import numpy as np


def accelerations(
    positions: Any, masses: Any = 1.0, softening: float = 0.0, G: float = 1.0, bodies: Any = None
) -> np.ndarray:
    """The acceleration of each body, or of those whose indices are in ``bodies``."""
    x = np.array(np.transpose(positions), np.float64, order="C")
    found = []
    for i in range(x.shape[1]) if bodies is None else bodies:
        d = x - x[:, i, None]
        r2 = (d * d).sum(axis=0) + softening**2
        r2[i] = np.inf  # a body does not pull itself
        found.append(G * (d * (masses / (r2 * np.sqrt(r2)))).sum(axis=1))
    return np.reshape(found, (-1, 3))


def energy(
    positions: Any, velocities: Any, masses: Any = 1.0, softening: float = 0.0, G: float = 1.0
) -> float:
    """Kinetic plus potential energy."""
    x, v = np.asarray(positions, np.float64), np.asarray(velocities, np.float64)
    m = np.broadcast_to(np.asarray(masses, np.float64), len(x))
    total = (m * (v * v).sum(axis=1)).sum() / 2
    for i in range(len(x)):
        r = np.sqrt(((x[:i] - x[i]) ** 2).sum(axis=1) + softening**2)
        total -= G * m[i] * (m[:i] / r).sum()
    return float(total)


def leapfrog(
    positions: Any, velocities: Any, dt: float, steps: int, **gravity: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Kick, drift, kick."""
    x, v = np.array(positions, np.float64), np.array(velocities, np.float64)
    for _ in range(steps):
        v += dt / 2 * accelerations(x, **gravity)
        x += dt * v
        v += dt / 2 * accelerations(x, **gravity)
    return x, v
