"""The algorithm and the functions in plain NumPy and float64, sharing nothing with the rest."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


def functions(xp: Any) -> dict[str, Callable[..., Any]]:
    """Each takes points along the last axis. ``xp`` is NumPy, or a library that imitates it."""

    def ackley(x: Any) -> Any:
        cone, rings = xp.sqrt(xp.mean(x**2, -1)), xp.mean(xp.cos(2 * np.pi * x), -1)
        return 20 * (1 - xp.exp(-0.2 * cone)) + (np.e - xp.exp(rings))

    def griewank(x: Any) -> Any:
        roots = xp.sqrt(xp.arange(1, x.shape[-1] + 1))
        return xp.sum(x**2, -1) / 4000 - xp.prod(xp.cos(x / roots), -1) + 1

    return {
        "sphere": lambda x: xp.sum(x**2, -1),
        "schwefel12": lambda x: xp.sum(xp.cumsum(x, -1) ** 2, -1),
        "rosenbrock": lambda x: xp.sum(
            100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (x[..., :-1] - 1) ** 2, -1
        ),
        "rastrigin": lambda x: xp.sum(x**2 - 10 * xp.cos(2 * np.pi * x) + 10, -1),
        "ackley": ackley,
        "griewank": griewank,
        "decay": lambda x, t, y: xp.mean(  # not a built-in: a curve's misfit to data
            (x[..., :1] * xp.exp(-x[..., 1:2] * t) + x[..., 2:] - y) ** 2, -1
        ),
    }


FUNCTIONS = functions(np)


class Flight(NamedTuple):
    positions: Any
    velocities: Any
    best_positions: Any
    history: Any


def philox(counter: Any, key: Any) -> list[Any]:
    """Philox4x32-10 on arrays of 32-bit words, which are held in uint64."""
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q % 2**32, (p >> 32) ^ d ^ k1, p % 2**32
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [a, b, c, d]


def uniforms(seed: int, iteration: int, particles: Any, dimensions: int) -> Any:
    """r₁ and r₂ for these particles, as [2, particle, coordinate]."""
    pairs = np.arange((dimensions + 1) // 2, dtype=np.uint64)
    counter = (pairs, np.asarray(particles, np.uint64)[:, None], iteration, seed)
    words = np.stack(philox(counter, (0, 0)), -1).reshape(len(particles), -1, 2)
    return np.moveaxis(words[:, :dimensions], -1, 0) / 2**32


def step(x: Any, v: Any, p: Any, g: Any, r: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """Move towards the particle's best point p and its guide g. A wall stops and reverses it."""
    v = np.where((x == low) | (x == high), -v / 2, v)
    v = 0.72984 * (v + 2.05 * r[0] * (p - x) + 2.05 * r[1] * (g - x))
    moved = np.clip(x + v, low, high)
    return moved, moved - x


def guides(best: Any, topology: str) -> Any:
    """Whom each particle follows, given everyone's best values."""
    everyone = np.arange(len(best))
    ring = np.stack([everyone, np.roll(everyone, 1), np.roll(everyone, -1)])
    if topology == "ring":
        return ring[best[ring].argmin(0), everyone]
    return np.full(len(best), best.argmin())


def fly(
    f: Any,
    bounds: Any,
    particles: int,
    iterations: int,
    topology: str,
    seed: int,
    start: Any = None,
) -> Flight:
    """A whole run. ``start`` is the starting box, if it is not the bounds."""
    (low, high), everyone = np.transpose(bounds), np.arange(particles)
    first, last = np.transpose(bounds if start is None else start)
    r = uniforms(seed, 0, everyone, len(low))
    x = first + r[0] * (last - first)
    v = (low + r[1] * (high - low) - x) / 2
    p, best = x, f(x)
    history = [best.min()]
    for t in range(1, iterations + 1):
        r = uniforms(seed, t, everyone, len(low))
        x, v = step(x, v, p, p[guides(best, topology)], r, low, high)
        value = f(x)
        p, best = np.where((value < best)[:, None], x, p), np.fmin(value, best)
        history.append(best.min())
    return Flight(x, v, p, np.array(history))
