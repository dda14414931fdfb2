"""How the harness decides that a search was right.

One flipped comparison sends two correct runs apart, so whole runs cannot be compared. Instead, one
iteration is replayed in float64 from the variant's own state, and the run is judged by its outcome.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from study.pso import reference

AUDITED = 4  # the iteration that is replayed: early, while every particle still moves
SAMPLE = 2**18  # coordinates; of a larger swarm, evenly spaced particles are replayed
POSITIONS, VALUES = 1e-5, 1e-4  # errors allowed in float32, as shares of the bound and the value
SHORTFALL = 0.5  # the share of the answer's descent by which an outcome may differ


class Problem(NamedTuple):
    """A built-in function in float32, in a box of ± ``bound``, with a global best."""

    function: str
    bound: float
    particles: int
    dimensions: int
    iterations: int
    seed: int

    @property
    def bounds(self) -> np.ndarray:
        return np.full((self.dimensions, 2), (-self.bound, self.bound))

    @property
    def sample(self) -> np.ndarray:
        count = min(self.particles, max(2, SAMPLE // self.dimensions))
        return np.linspace(0, self.particles - 1, count).astype(int)


class Snapshot(NamedTuple):
    """The sampled particles after some iteration, and the best point of the whole swarm."""

    x: Any
    before: Any
    own: Any
    best: Any
    guide: Any


class Outcome(NamedTuple):
    x: Any
    fun: float
    replay: tuple[Snapshot, Snapshot] | None = None  # a peer draws other numbers, so it has none


def _relative(values: Any, expected: Any) -> float:
    return float(np.max(abs(values - expected) / np.maximum(abs(expected), 1)))


def error_of(p: Problem) -> Callable[[Outcome, Any], float]:
    """The worst error as a share of what is allowed. The answer is a trusted run's history."""
    f, wall = reference.FUNCTIONS[p.function], float(np.float32(p.bound))

    def error(outcome: Outcome, history: Any) -> float:
        x, descent = np.asarray(outcome.x, float), history[0] - history[-1]
        shares = [
            0.0 if abs(x).max() <= p.bound else np.inf,
            _relative(outcome.fun, f(x)) / VALUES,
            abs(outcome.fun - history[-1]) / (SHORTFALL * descent + VALUES * history[0]),
        ]
        if outcome.replay:
            old, new = (Snapshot(*(np.asarray(a, float) for a in s)) for s in outcome.replay)
            r = reference.uniforms(p.seed, AUDITED, p.sample, p.dimensions)
            moved, _ = reference.step(old.x, old.x - old.before, old.own, old.guide, r, -wall, wall)
            shares += [
                abs(np.array([new.x - moved, new.before - old.x])).max() / (POSITIONS * p.bound),
                _relative(new.best, np.minimum(old.best, f(moved))) / VALUES,
                _relative(new.best, f(new.own)) / VALUES,
            ]
        return float(np.max(shares))

    return error
