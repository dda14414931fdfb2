"""What goes into a simulation besides its model, and what comes out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from study.gpu.arrays import Array
from study.stencil.model import Clock, Model


class Stimulus(NamedTuple):
    """At ``time``, set the excitation in ``region`` to ``value``.

    ``region`` is a boolean mask of the grid's shape, or an index such as ``np.s_[:20, 50:]``.
    """

    time: float
    region: Any
    value: float = 1.0


@dataclass(frozen=True, eq=False)
class Result:
    """The tissue at the end of a run. Pass it as ``initial`` to continue."""

    excitation: Array = field(repr=False)
    recovery: Array = field(repr=False)
    steps: int  # since the first run began
    max: float  # of the excitation
    l2norm: float  # the excitation's root mean square
    snapshots: Array = field(repr=False)  # the excitation at each time asked for, in that order
    snapshot_times: np.ndarray = field(repr=False)  # when the steps that reached them ended
    model: Model
    dx: float
    clock: Clock
    variant: str

    @property
    def dt(self) -> float:
        return self.clock.dt

    @property
    def time(self) -> float:
        """When the last step ended: less than ``dt`` after ``t_final``."""
        return self.clock.time_of(self.steps)


class DivergenceError(FloatingPointError, ValueError):
    """The fields grew without bound."""
