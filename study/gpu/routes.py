"""Remembers how a call was handled, so that the next one like it skips its checks and planning."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np

from study.gpu.arrays import Array, xp
from study.gpu.device import LIMITS, available
from study.gpu.jit import SIMULATED

Route = Callable[[Any], Array]
MOST_ROUTES = 64
_kind = attrgetter("__class__", "shape", "strides", "dtype")


class Routes:
    """Calls are alike if their options are, and their arrays' types, shapes and layouts.

    So must be the current GPU, and its limits.
    """

    def __init__(self) -> None:
        self._known: dict[Any, Route] = {}
        self._lock = threading.Lock()
        self._card: Callable[[], int] = int  # 0, until a call has used the GPU

    def find(self, arrays: Sequence[Any], options: tuple[Any, ...]) -> Route | None:
        """The first option is the back end."""
        try:
            return self._known.get(self._key(arrays, options))
        except (AttributeError, TypeError):  # not arrays, or options that the checks will refuse
            return None

    def keep(self, route: Route, arrays: Sequence[Array], options: tuple[Any, ...]) -> None:
        """The same arguments then find this route. The oldest is forgotten."""
        with self._lock:
            if options[0] != "cpu" and available() and not SIMULATED:
                self._card = xp().cuda.runtime.getDevice
            if len(self._known) == MOST_ROUTES:
                del self._known[next(iter(self._known))]
            self._known[self._key(arrays, options)] = route

    def clear(self) -> None:
        self._known.clear()

    def _key(self, arrays: Sequence[Any], options: tuple[Any, ...]) -> Any:
        card, limits = options[0] == "cpu" or self._card(), tuple(LIMITS.items()) if LIMITS else 0
        return options, card, limits, *map(_kind, arrays)


def in_two_steps(shape: tuple[int, ...], dtype: Any) -> tuple[Callable[[], Any], Route]:
    """``wrap(reserve())`` is an empty device array, and a ``Prepared`` can take ``reserve()``.

    The second step is the slower, so it is best taken while the kernel starts.
    """
    if SIMULATED:
        return partial(np.empty, shape, dtype), lambda array: array
    size, alloc, array = math.prod(shape) * np.dtype(dtype).itemsize, xp().cuda.alloc, xp().ndarray
    return lambda: SimpleNamespace(data=alloc(size)), lambda room: array(shape, dtype, room.data)
