"""Each swarm's best value after each iteration."""

import numpy as np

from study.pso.swarm import Swarm

NOTHING = np.empty((0, 0))


class History:
    """It grows by doubling, so a callback can see all of it at every iteration for no cost."""

    def __init__(self, swarm: Swarm):
        self._table, self._length = NOTHING, 0
        if swarm.history is not None:
            self.extend(swarm.history)

    def extend(self, values: np.ndarray) -> None:
        length = self._length + values.shape[1]
        if not self._length:
            self._table, self._length = values.astype(float, order="C"), length
            return
        if length > self._table.shape[1]:
            kept, self._table = self.values, np.empty((len(values), length + self._length))
            self._table[:, : self._length] = kept
        self._table[:, self._length : length], self._length = values, length

    @property
    def values(self) -> np.ndarray:
        """A read-only view, as [swarm, iteration]. Iteration 0 is the start."""
        view = self._table[:, : self._length]
        view.flags.writeable = False
        return view

    @property
    def latest(self) -> np.ndarray:
        return self._table[:, self._length - 1].copy()

    def stalled(self, tol: float, patience: int) -> bool:
        """Whether this is a multiple of ``patience``, and no swarm gained over ``tol`` in it."""
        if self._length == 1 or (self._length - 1) % patience:
            return False
        with np.errstate(invalid="ignore"):  # a swarm that has only seen inf has not converged
            return bool((self.values[:, -1 - patience] - self.latest <= tol).all())

    def ending_in(self, fun: np.ndarray) -> np.ndarray:
        """A copy that ends in ``fun``, which may be rounded differently from the compiled value."""
        values = self._table[:, : self._length]
        if fun.tobytes() == values[:, -1].tobytes():
            return values.copy()
        fun = fun[:, None]
        return np.where(values == values[:, -1:], fun, np.maximum(values, fun))
