"""The same search in JAX and in pyswarms, each with its own random numbers."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from study.pso.model import BOUNCE, CHI, C

Search = Callable[[Any], tuple[Any, Any, Any]]  # seed → the best point, its value, the history


@cache
def jax_loop(particles: int, dimensions: int, iterations: int, bound: float) -> Search:
    """float32 Rastrigin with a global best: the start and all iterations in one jitted call."""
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
            x, v, p, best = state
            r = uniforms(t)
            v = CHI * (v + C * r[0] * (p - x) + C * r[1] * (p[jnp.argmin(best)] - x))
            free = x + v
            x = jnp.clip(free, -bound, bound)
            value = rastrigin(x)
            p = jnp.where((value < best)[:, None], x, p)
            return x, jnp.where(x == free, v, BOUNCE * v), p, jnp.minimum(value, best)

        x, aim = bound * (2 * uniforms(0) - 1)
        state = (x, (aim - x) / 2, x, rastrigin(x))
        _, _, p, best = jax.lax.fori_loop(1, iterations + 1, iterate, state, unroll=4)
        return p[jnp.argmin(best)], best.min()

    return search
