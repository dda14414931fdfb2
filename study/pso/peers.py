"""The same search in JAX and in pyswarms, each with its own random numbers.

Both minimise Rastrigin's function with a global best, and return the best point and its value.
"""

import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from study.pso.model import BOUNCE, CHI, C


@cache
def jax_loop(particles: int, dimensions: int, iterations: int, bound: float) -> Callable[..., Any]:
    """``search(seed)``: the start and all iterations in one jitted call, in float32."""
    import jax
    import jax.numpy as jnp

    def rastrigin(x: Any) -> Any:
        return jnp.sum(x * x - 10 * jnp.cos(2 * jnp.pi * x) + 10, axis=1)

    @jax.jit
    def search(seed: Any) -> Any:
        def uniforms(t: Any) -> Any:
            key = jax.random.fold_in(jax.random.key(seed), t)
            return jax.random.uniform(key, (2, particles, dimensions), jnp.float32)

        def iterate(t: Any, state: Any) -> Any:
            (x, v, p, best), r = state, uniforms(t)
            v = CHI * (v + C * r[0] * (p - x) + C * r[1] * (p[jnp.argmin(best)] - x))
            free = x + v
            moved = jnp.clip(free, -bound, bound)
            value = rastrigin(moved)
            p = jnp.where((value < best)[:, None], moved, p)
            v = jnp.where(moved == free, v, BOUNCE * (moved - x))
            return moved, v, p, jnp.minimum(value, best)

        x, aim = bound * (2 * uniforms(0) - 1)
        state = (x, (aim - x) / 2, x, rastrigin(x))
        _, _, p, best = jax.lax.fori_loop(1, iterations + 1, iterate, state, unroll=4)
        return p[jnp.argmin(best)], best.min()

    return search


def pyswarms_search(particles: int, dimensions: int, iterations: int, bound: float) -> Any:
    """It works in float64, the only precision it has."""

    def rastrigin(x: Any) -> Any:
        return np.sum(x * x - 10 * np.cos(2 * np.pi * x) + 10, axis=1)

    # Unless LOG_CFG names settings, each of its objects takes over logging and opens ./report.log.
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "logging.yaml")
        settings.write_text("version: 1\nincremental: true\n")
        with mock.patch.dict(os.environ, LOG_CFG=str(settings)):
            from pyswarms.single import GlobalBestPSO

            options = {"w": CHI, "c1": CHI * C, "c2": CHI * C}
            box = np.full(dimensions, -bound), np.full(dimensions, bound)
            search = GlobalBestPSO(particles, dimensions, options, box, bh_strategy="nearest")
            value, point = search.optimize(rastrigin, iterations, verbose=False)
    return point, value
