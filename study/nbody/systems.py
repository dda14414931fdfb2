"""Starting states, as (positions, velocities, masses), in units where G and the mass are 1."""

import numpy as np

System = tuple[np.ndarray, np.ndarray, np.ndarray]


def binary(eccentricity: float = 0.0) -> System:
    """Two equal bodies at their farthest. The semi-major axis is 1, so the period is 2π."""
    apart, speed = 1 + eccentricity, np.sqrt((1 - eccentricity) / (1 + eccentricity))
    halves = np.array([0.5, -0.5])
    return np.outer(halves, [apart, 0, 0]), np.outer(halves, [0, speed, 0]), abs(halves)


def plummer(n: int, seed: int = 0) -> System:
    """Plummer's star cluster in equilibrium, of scale radius 1, without its outermost 1%."""
    rng = np.random.default_rng(seed)
    radius = (rng.uniform(0, 0.99, n) ** (-2 / 3) - 1) ** -0.5
    # As a share q of the escape speed, speeds have a density in proportion to q²(1 − q²)^(7/2).
    speed = np.sqrt(rng.beta(1.5, 4.5, n) * 2 / np.hypot(1, radius))
    directions = rng.normal(size=(2, n, 3))
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    x, v = radius[:, None] * directions[0], speed[:, None] * directions[1]
    return x - x.mean(axis=0), v - v.mean(axis=0), np.full(n, 1 / n)


def collision(n: int, speed: float = 0.4, miss: float = 3.0, seed: int = 0) -> System:
    """Two clusters, the first and second half of the bodies, that approach along x.

    ``speed`` is relative, and ``miss`` is how far apart their straight paths would pass.
    """
    x, v, masses = plummer(n, seed)
    side = np.where(np.arange(n) < n // 2, 0.5, -0.5)[:, None]
    x, v = x / 2, v + side * [speed, 0, 0]  # half the mass in half the radius keeps the speeds
    return x + side * [-8, miss, 0], v, masses
