"""How a kernel tells its caller a few numbers, with nothing to allocate, clear or copy."""

from collections import defaultdict
from typing import Any, ClassVar
from weakref import WeakSet

import numpy as np
from llvmlite import ir
from numba import types

from study.gpu.arrays import Array, xp
from study.gpu.bus.mapped import mapped
from study.gpu.bus.transfer import finish
from study.gpu.jit import SIMULATED
from study.gpu.lowering import assemble, compiled_as

WORDS = 2
MOST_KEPT_BYTES = 4 << 20  # of one piece of scratch memory


def clear(array: Array, size: int = 0) -> None:
    """Queue the zeroing of a contiguous device array, or of so many bytes at its start.

    ``fill`` takes longer to ask for it.
    """
    if SIMULATED:
        array.reshape(-1).view(np.uint8)[: size or None] = 0
    else:
        array.data.memset_async(0, size or array.nbytes)


def _emit_peek(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    word = ir.IntType(64)
    address = builder.ptrtoint(data, word)
    return assemble(builder, "ld.relaxed.gpu.s64 $0, [$1];", word, address, pinned=True)


@compiled_as(lambda note: types.int64, _emit_peek)
def peek(note: Any) -> Any:
    """``note[0]`` as other blocks have left it. A plain load could find an old copy in L1."""
    return note[0]


class Mailbox:
    """Kernels write to ``slot``, and the host reads it as ``told`` once they have finished.

    ``note`` is device memory, for what blocks tell each other. All are int64, and zero at first.
    """

    def __init__(self) -> None:
        self.told, self.slot = mapped((WORDS,), np.int64)
        self.told[:] = 0
        self.note = xp().zeros(WORDS, np.int64)
        self._kept: dict[Any, Array] = {}
        finish()

    def scratch(self, purpose: Any, size: int, *, zeros: bool = False) -> Array:
        """At least so many bytes of device memory, until the call ends or asks for them again.

        A call that asks for ``zeros`` must leave zeros.
        """
        kept = self._kept.get(purpose)
        if kept is None or kept.size < size:
            kept = (xp().zeros if zeros else xp().empty)(size, np.uint8)
            if size <= MOST_KEPT_BYTES:
                self._kept[purpose] = kept
        return kept


class Mailboxes:
    """Lends each call its own. One that an error keeps from coming back is never used again."""

    every: ClassVar[WeakSet["Mailboxes"]] = WeakSet()

    def __init__(self) -> None:
        self._idle: dict[int, list[Mailbox]] = defaultdict(list)
        self.every.add(self)

    @classmethod
    def forget(cls) -> None:
        """Drop all that are idle, and so the memory that they keep."""
        for each in cls.every:
            each._idle.clear()

    def take(self, card: int) -> Mailbox:
        try:
            return self._idle[card].pop()
        except IndexError:
            return Mailbox()

    def give_back(self, card: int, mailbox: Mailbox) -> None:
        self._idle[card].append(mailbox)
