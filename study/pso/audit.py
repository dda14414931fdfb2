"""How the harness decides that a search was right.

One flipped comparison sends two correct runs apart, so whole runs cannot be compared. Instead, one
iteration is replayed in float64 from the variant's own state, and the run is judged by its outcome.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.pso import reference

AUDITED = 4  # the iteration that is replayed: early, while every particle still moves
SAMPLE = 2**18  # coordinates; of a larger swarm, evenly spaced particles are replayed
# The errors allowed in a position and in a value, as shares of the bound and of the value.
ALLOWED = {"float32": (1e-5, 1e-4), "float64": (1e-13, 1e-11)}
SHORTFALL = 0.5  # the share of the answer's descent by which an outcome may differ


class Problem(NamedTuple):
    """One of the reference's functions, in a box of ± ``bound``. The last swarm is audited."""

    function: str
    bound: float
    particles: int
    dimensions: int
    iterations: int
    seed: int
    dtype: str = "float32"
    topology: str = "global"
    swarms: int = 1
    data: tuple[Any, ...] = ()  # the function's further arguments

    @property
    def seeds(self) -> Any:
        """They end at ``seed``."""
        return self.seed if self.swarms == 1 else range(self.seed + 1 - self.swarms, self.seed + 1)

    @property
    def updates(self) -> int:
        return self.swarms * self.particles * self.dimensions * self.iterations

    def value(self, x: np.ndarray) -> Any:
        return reference.FUNCTIONS[self.function](x, *self.data)

    @property
    def bounds(self) -> np.ndarray:
        return np.full((self.dimensions, 2), (-self.bound, self.bound))

    @property
    def sample(self) -> np.ndarray:
        count = min(self.particles, max(2, SAMPLE // max([self.dimensions, *map(len, self.data)])))
        return np.linspace(0, self.particles - 1, count).astype(int)


class Snapshot(NamedTuple):
    """The sampled particles after some iteration, and the points that they follow."""

    x: Any
    before: Any
    own: Any
    best: Any
    guide: Any


class Outcome(NamedTuple):
    x: Any
    fun: Any
    replay: tuple[Snapshot, Snapshot] | None = None  # a peer draws other numbers, so it has none


def _relative(values: Any, expected: Any) -> float:
    return float(np.max(abs(values - expected) / np.maximum(abs(expected), 1)))


def error_of(p: Problem, luck: float = 0) -> Callable[[Outcome, Any], float]:
    """The worst error as a share of what is allowed. The answer is a trusted run's history.

    ``luck`` is how far the outcome may also differ, in a search too small to be predictable.
    """
    f, wall, (positions, values) = p.value, float(np.dtype(p.dtype).type(p.bound)), ALLOWED[p.dtype]

    def error(outcome: Outcome, history: Any) -> float:
        points, fun = np.atleast_2d(gpu.to_host(outcome.x, float)), np.ravel(outcome.fun)
        first, last = np.atleast_2d(history)[:, [0, -1]].mean(axis=0)
        shares = [
            0.0 if abs(points).max() <= p.bound and len(points) == p.swarms else np.inf,
            _relative(fun, f(points)) / values,
            abs(fun.mean() - last) / (SHORTFALL * (first - last) + values * first + luck),
        ]
        if outcome.replay:
            old, new = (Snapshot(*(np.asarray(a, float) for a in s)) for s in outcome.replay)
            r = reference.uniforms(p.seed, AUDITED, p.sample, p.dimensions)
            moved, _ = reference.step(old.x, old.x - old.before, old.own, old.guide, r, -wall, wall)
            shares += [
                abs(np.array([new.x - moved, new.before - old.x])).max() / (positions * p.bound),
                _relative(new.best, np.minimum(old.best, f(new.x))) / values,
                _relative(new.best, f(new.own)) / values,
            ]
        return float(np.max(shares))

    return error
