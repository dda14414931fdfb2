"""The two ways from moved coordinates to a value, both through a row of shared memory.

``keep`` runs in the thread that moved a few coordinates. After a barrier, ``score`` runs in one
thread for each particle.
"""

from functools import cache
from typing import Any

from numba import uint32

from study import gpu
from study.pso.functions import Separable


@cache
def by_terms(objective: Separable) -> Any:
    """Each lane leaves its own totals in the row, and the scoring thread combines them."""
    terms, totals, join, finish = objective

    @gpu.inlined
    def keep(stage: Any, at: int, lane: int, j: int, xs: Any, plan: Any) -> None:
        a, b = terms(xs[0], j)
        for k in range(1, len(xs)):
            more = terms(xs[k], j + k)
            a, b = a + more[0], join(b, more[1])
        here, second = uint32(at + lane), uint32(at + lane + plan.lanes)
        is_first = j == lane * len(xs)
        stage[here] = a if is_first else stage[here] + a
        if totals == 2:
            stage[second] = b if is_first else join(stage[second], b)

    @gpu.inlined
    def score(stage: Any, at: int, positions: Any, row: int, plan: Any, args: Any) -> Any:
        a = b = type(stage[0])(0)
        for lane in range(plan.lanes):
            a += stage[uint32(at + lane)]
            if totals == 2:
                b = join(b, stage[uint32(at + lane + plan.lanes)])
        return finish(a, b, plan.dimensions)

    return keep, score


def by_point(objective: Any) -> Any:
    """The row receives the point itself. One too long for it is read from global memory."""

    @gpu.inlined
    def keep(stage: Any, at: int, lane: int, j: int, xs: Any, plan: Any) -> None:
        if plan.stride:
            for k in range(len(xs)):
                stage[uint32(at + j) + uint32(k)] = xs[k]

    @gpu.inlined
    def score(stage: Any, at: int, positions: Any, row: int, plan: Any, args: Any) -> Any:
        source, begin = (stage, at) if plan.stride else (positions, row * plan.pitch)
        return objective(source[begin : begin + plan.dimensions], args)

    return keep, score
