"""Each swarm's best value after each iteration."""

import numpy as np

from study.pso.swarm import Swarm

NOTHING = np.empty((0, 0))


class History:
    """It grows by doubling, so a callback can see all of it at every iteration for no cost."""

    def __init__(self, swarm: Swarm):
        self._table = NOTHING if swarm.history is None else swarm.history
        self._length = self._table.shape[1]

    def extend(self, values: np.ndarray) -> None:
        """The first values are kept as they are, since most runs have no more."""
        length = self._length + values.shape[1]
        if not self._length:
            self._table = values
        elif length > self._length:
            if length > self._table.shape[1]:
                kept, self._table = self.so_far, np.empty((len(values), length + self._length))
                self._table[:, : self._length] = kept
            self._table[:, self._length : length] = values
        self._length = length

    @property
    def so_far(self) -> np.ndarray:
        """As [swarm, iteration]. Iteration 0 is the start."""
        return self._table[:, : self._length]

    @property
    def values(self) -> np.ndarray:
        """The same for a callback: in float64, and read-only."""
        view = self.so_far.astype(float, copy=False)
        view.flags.writeable = False
        return view

    @property
    def latest(self) -> np.ndarray:
        return self._table[:, self._length - 1].astype(float)

    def stalled(self, tol: float, patience: int) -> bool:
        """Whether this is a multiple of ``patience``, and no swarm gained over ``tol`` in it."""
        if self._length == 1 or (self._length - 1) % patience:
            return False
        with np.errstate(invalid="ignore"):  # a swarm that has only seen inf has not converged
            return bool((self.so_far[:, -1 - patience] - self.latest <= tol).all())

    def ending_in(self, fun: np.ndarray) -> np.ndarray:
        """A copy that ends in ``fun``, which may be rounded differently from the compiled value."""
        values = self.so_far.astype(float, order="C")
        if fun.tobytes() == values[:, -1].tobytes():
            return values
        fun = fun[:, None]
        return np.where(values == values[:, -1:], fun, np.maximum(values, fun))
