"""The signals and weights that are measured, with their right answers."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from study import gpu
from study.bench import Case
from study.filtering import reference
from study.gpu.arrays import Array

PERIOD = 10_007  # a prime, so that no tile or shard ever starts in step with another
TOLERANCE = 1e-5  # on a signal between −1 and 1


def _repeat(period: np.ndarray, n: int, xp: Any) -> Array:
    return xp.tile(xp.asarray(period), gpu.blocks_for(n, len(period)))[:n]


@dataclasses.dataclass(frozen=True)
class Problem:
    """Float32 noise under a Hann window's weights, which for three taps are ¼, ½ and ¼.

    The noise repeats. So the reference, run on a few periods, gives the answer for any length.
    """

    n: int
    passes: int
    taps: int = 3
    signs: str = "positive"  # or "alternating", which the solver will not fold
    seed: int = 0

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.passes

    @cached_property
    def weights(self) -> np.ndarray:
        window = np.hanning(self.taps + 2)[1:-1].round(12)
        sign = -1 if self.signs == "alternating" else 1
        return sign ** np.arange(self.taps) * window / window.sum()

    def _noise(self) -> np.ndarray:
        return np.random.default_rng(self.seed).uniform(-1, 1, PERIOD).astype(np.float32)

    @cached_property
    def on_host(self) -> np.ndarray:
        return _repeat(self._noise(), self.n, np)

    @cached_property
    def on_card(self) -> Array:
        return _repeat(self._noise(), self.n, gpu.xp())

    def answer(self) -> Array:
        """Both ends, and the period between them repeated."""
        margin = PERIOD * gpu.blocks_for(self.reach, PERIOD)
        short = min(self.n, 2 * margin + PERIOD + self.n % PERIOD)
        known = reference.correlate(_repeat(self._noise(), short, np), self.weights, self.passes)
        if short == self.n:
            return known
        xp, known = gpu.xp() if gpu.available() else np, known.astype(np.float32)
        whole = _repeat(known[margin : margin + PERIOD], self.n, xp)
        whole[:margin] = xp.asarray(known[:margin])
        whole[self.n - margin :] = xp.asarray(known[short - margin :])
        return whole

    def demand(self, *, folded: bool, trips: int = 1) -> dict[str, float]:
        """Multiply-adds, and memory traffic where the signal cannot stay in the L2 cache."""
        needs: dict[str, float] = {
            "fp32": self.n * (self.reach + 1 if folded else self.taps * self.passes)
        }
        if 8 * self.n > 4 * gpu.current_device().l2:
            needs["copy"] = 8 * self.n * trips
        return needs

    def case(self, name: str) -> Case:
        axes = {"n": self.n, "taps": self.taps, "passes": self.passes, "signs": self.signs}
        return Case(name, axes, self, self.answer, TOLERANCE, self.n * self.passes, "value passes")
