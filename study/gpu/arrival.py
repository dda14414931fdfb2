"""Counting blocks in, for a barrier that only some of a launch's blocks share."""

import threading
from typing import Any

from llvmlite import ir
from numba import types

from study.gpu.lowering import assemble, compiled_as, element_pointer

_simulated_atomic = threading.Lock()


def _emit_arrive(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    address = builder.ptrtoint(element_pointer(context, builder, kinds, values), ir.IntType(64))
    assemble(builder, "red.release.gpu.add.s32 [$0], 1;", ir.VoidType(), address, pinned=True)


@compiled_as(lambda counters, index: types.void, _emit_arrive)
def arrive(counters: Any, index: Any) -> None:
    """Add one to an int32 counter, after all earlier writes of this thread and those it synced
    with. Read it with ``memory.observe``."""
    with _simulated_atomic:
        counters[index] += 1
