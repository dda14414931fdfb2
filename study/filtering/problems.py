"""The signals and weights that are measured, with their right answers."""

import dataclasses
import math
from functools import cached_property
from typing import Any

import numpy as np

from study import gpu
from study.bench import Case
from study.filtering import reference
from study.filtering.model import MODES, Filter
from study.gpu.arrays import Array

PERIOD = 10_007  # a prime, so that no tile or shard ever starts in step with another
CROSS_PERIOD = 5  # the same along the other axes
TOLERANCES = {"float32": 1e-5, "float64": 1e-12}  # on a signal between −1 and 1


def _repeat(block: np.ndarray, shape: tuple[int, ...], xp: Any) -> Array:
    tiled = xp.tile(xp.asarray(block), tuple(map(gpu.blocks_for, shape, block.shape)))
    return xp.ascontiguousarray(tiled[tuple(map(slice, shape))])


@dataclasses.dataclass(frozen=True)
class Problem:
    """Noise under a Hann window's weights, which for three taps are ¼, ½ and ¼.

    The noise repeats. So the reference, run on a few periods, gives the answer for any size.
    """

    n: int
    passes: int
    taps: int = 3
    signs: str = "positive"  # or "alternating", which the solver will not fold
    seed: int = 0
    before: tuple[int, ...] = ()  # the sides that come before the filtered axis
    after: tuple[int, ...] = ()
    mode: str = "reflect"
    origin: int = 0
    dtype: str = "float32"

    @property
    def axis(self) -> int:
        return len(self.before)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.before, self.n, *self.after)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def reach(self) -> int:
        return self.filter.reach

    @cached_property
    def weights(self) -> np.ndarray:
        window = np.hanning(self.taps + 2)[1:-1].round(12)
        sign = -1 if self.signs == "alternating" else 1
        return sign ** np.arange(self.taps) * window / window.sum()

    @cached_property
    def filter(self) -> Filter:
        left, zero = self.taps // 2 + self.origin, np.dtype(self.dtype).type(0)
        return Filter(self.weights, left, self.passes, MODES.index(self.mode), zero)

    def _noise(self) -> np.ndarray:
        shape = [min(side, CROSS_PERIOD) for side in self.shape]
        shape[self.axis] = min(self.n, PERIOD)
        return np.random.default_rng(self.seed).uniform(-1, 1, shape).astype(self.dtype)

    @cached_property
    def on_host(self) -> np.ndarray:
        return _repeat(self._noise(), self.shape, np)

    @cached_property
    def on_card(self) -> Array:
        return _repeat(self._noise(), self.shape, gpu.xp())

    def answer(self) -> Array:
        """Both ends, and the period between them repeated."""
        margin = PERIOD * gpu.blocks_for(self.reach, PERIOD)
        short = min(self.n, 2 * margin + PERIOD + self.n % PERIOD)

        def filtered(row: np.ndarray) -> np.ndarray:
            row = np.resize(row, short)
            return reference.correlate(row, self.weights, self.passes, self.mode, 0, self.origin)

        def along(start: int, stop: int) -> tuple[slice, ...]:
            return (*[slice(None)] * self.axis, slice(start, stop))

        known = np.apply_along_axis(filtered, self.axis, self._noise()).astype(self.dtype)
        xp, edge = gpu.xp() if gpu.available() else np, (*self.before, margin, *self.after)
        if short == self.n:
            return _repeat(known, self.shape, xp)
        whole = _repeat(known[along(margin, margin + PERIOD)], self.shape, xp)
        whole[along(0, margin)] = _repeat(known[along(0, margin)], edge, xp)
        whole[along(self.n - margin, self.n)] = _repeat(known[along(-margin, short)], edge, xp)
        return whole

    def demand(self, sums: float, trips: int = 1) -> dict[str, float]:
        """So many multiply-adds a value, and memory traffic if the L2 cache cannot hold it."""
        itemsize = self.filter.dtype.itemsize
        needs, moved = {f"fp{8 * itemsize}": self.size * sums}, 2 * itemsize * self.size
        return needs | {"copy": moved * trips} if moved > 4 * gpu.current_device().l2 else needs

    def case(self, name: str) -> Case:
        axes = {"n": self.n, "taps": self.taps, "passes": self.passes, "signs": self.signs}
        tolerance, work = TOLERANCES[self.dtype], self.size * self.passes
        return Case(name, axes, self, self.answer, tolerance, work, "value passes")
