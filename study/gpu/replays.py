"""Replays a run of launches from a graph, once it has been made often enough to repay one."""

from collections.abc import Callable
from typing import Any

from study.gpu.arrays import Array
from study.gpu.jit import SIMULATED
from study.gpu.launching import graph_of

PATIENCE = 8  # runs, on which a graph would have saved about what it costs
MOST_GRAPHS = 8


class Replays:
    """For one thread and GPU. A graph serves any arrays that lie where its own did."""

    def __init__(self) -> None:
        self._known: dict[Any, Any] = {}  # a graph, or the runs so far

    def run(self, work: Callable[[], object], kind: Any, *arrays: Array) -> None:
        """Queue ``work``, whose launches depend only on its kind and these arrays' addresses."""
        if SIMULATED:
            work()
            return
        key = kind, *[each.data.ptr for each in arrays]
        found = self._known.pop(key, 0)
        if type(found) is int:
            found = found + 1 if found < PATIENCE else graph_of(work)
        if len(self._known) == MOST_GRAPHS:
            del self._known[next(iter(self._known))]
        self._known[key] = found
        if type(found) is int:
            work()
        else:
            found.launch()
