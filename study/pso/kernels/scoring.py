"""The two ways from moved coordinates to a value, both through a row of shared memory.

``keep`` runs in the thread that moved a chunk. After a barrier, ``score`` runs in one thread for
each particle.
"""

from typing import Any

from numba import int32, uint32

from study import gpu
from study.pso.functions import Separable
from study.pso.kernels.chunks import Plan


def by_terms(objective: Separable) -> Any:
    """Each lane leaves its own totals in the row, and the scoring thread combines them."""
    terms, totals, join, finish = objective

    @gpu.inlined
    def keep(stage: Any, at: int, lane: int, j: int, xs: Any, plan: Plan) -> None:
        a, b = terms(xs[0], j)
        for k in range(1, len(xs)):
            more = terms(xs[k], j + k)
            a, b = a + more[0], join(b, more[1])
        here, second = uint32(at + lane), uint32(at + lane + plan.lanes)
        is_first = j == int32(lane * len(xs))
        stage[here] = a if is_first else stage[here] + a
        if totals == 2:
            stage[second] = b if is_first else join(stage[second], b)

    @gpu.inlined
    def score(stage: Any, slot: int, positions: Any, row: int, plan: Plan, args: Any) -> Any:
        at = int32(slot * plan.stride)
        stop = int32(at + plan.lanes)
        a = b = zero = type(stage[0])(0)
        while at < stop:
            for k in range(8):  # with no branch, so that the loads overlap
                here = int32(at + k)
                safe = uint32(min(here, int32(stop - 1)))
                one, other = stage[safe], stage[uint32(safe + (totals - 1) * plan.lanes)]
                a, b = a + (one if here < stop else zero), join(b, other if here < stop else zero)
            at = int32(at + 8)
        return finish(a, b, plan.dimensions)

    return keep, score


def by_point(objective: Any, always_fits: bool) -> Any:
    """The row receives the point itself. One too long for it is read from global memory."""

    @gpu.inlined
    def keep(stage: Any, at: int, lane: int, j: int, xs: Any, plan: Plan) -> None:
        if always_fits or plan.stride > 0:
            for k in range(len(xs)):
                stage[uint32(at + j) + uint32(k)] = xs[k]

    @gpu.inlined
    def score(stage: Any, slot: int, positions: Any, row: int, plan: Plan, args: Any) -> Any:
        staged = always_fits or plan.stride > 0
        source = stage if staged else positions
        begin = slot * plan.stride if staged else row * plan.pitch
        return objective(source[begin : begin + plan.dimensions], args)

    return keep, score


def scoring(objective: Any, always_fits: bool) -> Any:
    """The device functions ``keep`` and ``score`` for an objective."""
    if isinstance(objective, Separable):
        return by_terms(objective)
    return by_point(objective, always_fits)
