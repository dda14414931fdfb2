"""The model as it is written on paper, in plain NumPy. Everything else is checked against it."""

import numpy as np

from study.stencil.model import Model


def advance(
    e: np.ndarray, r: np.ndarray, steps: int, dx: float, dt: float, m: Model
) -> tuple[np.ndarray, np.ndarray]:
    """The excitation and recovery after this many steps, in float64."""
    e, r, alpha = np.array(e, np.float64), np.array(r, np.float64), m.d * dt / dx**2
    for _ in range(steps):
        g = np.pad(e, 1, "reflect")
        u = e + alpha * (g[1:-1, 2:] + g[1:-1, :-2] - 4 * e + g[2:, 1:-1] + g[:-2, 1:-1])
        e = u - dt * (m.k * u * (u - m.a) * (u - 1) + u * r)
        r = r + dt * (m.eps + m.mu1 * r / (e + m.mu2)) * (-r - m.k * e * (e - m.b - 1))
    return e, r
