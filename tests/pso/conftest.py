import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

from study import pso
from study.pso import reference

# Test modules are not importable by name, and several of them share these functions.
spec = importlib.util.spec_from_file_location(
    "objectives", Path(__file__).with_name("objectives.py")
)
sys.modules["objectives"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["objectives"])


@pytest.fixture(scope="session")
def error_after():
    """The largest error of a short run against the reference, in a lopsided box."""

    def error(func, particles, dimensions, iterations=3, topology="ring", args=(), **options):
        bounds = np.array([(-2 - j % 3, 3 + j % 2) for j in range(dimensions)], float)
        settings = {"particles": particles, "maxiter": iterations, "topology": topology}
        result = pso.minimize(func, bounds, seed=5, args=args, **settings, **options)
        f = reference.FUNCTIONS.get(func) or (lambda xs: np.array([func(x, *args) for x in xs]))
        expected = reference.fly(f, bounds, particles, iterations, topology, 5)
        names = ("positions", "velocities", "best_positions")
        errors = [abs(getattr(result.swarm, n) - getattr(expected, n)).max() for n in names]
        errors += [
            abs(result.history / expected.history - 1).max(),
            abs(f(result.x[None].astype(float))[0] / result.fun - 1),
        ]
        return np.max(errors)

    return error
