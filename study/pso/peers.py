"""The same search in JAX and in pyswarms, each with its own random numbers.

Both return the best point and its value.
"""

import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from study.pso import reference
from study.pso.audit import Problem
from study.pso.model import BOUNCE, CHI, C


@cache
def jax_loop(p: Problem) -> Callable[..., Any]:
    """``search(seed, bounds, *data)``: the start and all iterations in one jitted call.

    Without ``bounds`` it compiles the problem's in. Several swarms take an array of seeds.
    """
    import jax
    import jax.numpy as jnp

    formula, everyone = reference.functions(jnp)[p.function], np.arange(p.particles)

    def guide(points: Any, best: Any) -> Any:
        if p.topology == "global":
            return points[jnp.argmin(best)]
        left, right = jnp.roll(best, 1), jnp.roll(best, -1)
        side = jnp.where(right < jnp.minimum(left, best), 1, jnp.where(left < best, -1, 0))
        return points[(everyone + side) % p.particles]

    def search(seed: Any, bounds: Any, *data: Any) -> Any:
        low, high = (-p.bound, p.bound) if bounds is None else bounds.T

        def uniforms(t: Any) -> Any:
            key = jax.random.fold_in(jax.random.key(seed), t)
            return jax.random.uniform(key, (2, p.particles, p.dimensions), p.dtype)

        def iterate(t: Any, state: Any) -> Any:
            (x, v, own, best), r = state, uniforms(t)
            v = CHI * (v + C * r[0] * (own - x) + C * r[1] * (guide(own, best) - x))
            free = x + v
            moved = jnp.clip(free, low, high)
            value = formula(moved, *data)
            own = jnp.where((value < best)[:, None], moved, own)
            v = jnp.where(moved == free, v, BOUNCE * (moved - x))
            return moved, v, own, jnp.minimum(value, best)

        x, aim = low + (high - low) * uniforms(0)
        state = (x, (aim - x) / 2, x, formula(x, *data))
        _, _, own, best = jax.lax.fori_loop(1, p.iterations + 1, iterate, state, unroll=4)
        return jnp.append(own[jnp.argmin(best)], best.min())  # one array is one copy to the host

    def each(seeds: Any, *shared: Any) -> Any:
        return jax.vmap(lambda seed: search(seed, *shared))(seeds)

    return jax.jit(search if p.swarms == 1 else each)


def pyswarms_search(p: Problem) -> Any:
    """One swarm with a global best. It works in float64, the only precision it has."""
    # Unless LOG_CFG names settings, each of its objects takes over logging and opens ./report.log.
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "logging.yaml")
        settings.write_text("version: 1\nincremental: true\n")
        with mock.patch.dict(os.environ, LOG_CFG=str(settings)):
            from pyswarms.single import GlobalBestPSO

            options = {"w": CHI, "c1": CHI * C, "c2": CHI * C}
            box = tuple(p.bounds.T)
            search = GlobalBestPSO(p.particles, p.dimensions, options, box, bh_strategy="nearest")
            value, point = search.optimize(p.value, p.iterations, verbose=False)
    return point, value
