"""How kernels read the samples: from the caller's three arrays, or from sorted records.

Indices are clamped as they are read, so a bad one does no harm while the host learns of it.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, uint32, uint64

from study import gpu
from study.gpu.memory import load4

RECORD = 4  # words: a sample's row, column, stamp and number
MISPLACED, CROWDED = 0, 1  # what a kernel can tell the host, by setting that flag


class Source(NamedTuple):
    """What is in ``words``, which are the rows, columns and stamps seen as int32 arrays."""

    step: Any  # words for each sample: 1 for int32, 2 for int64, or RECORD if all three are records
    samples: int
    last_row: Any  # the largest that are allowed
    last_col: Any
    last_stamp: Any


@gpu.inlined
def _clamped(index: Any, last: Any) -> Any:
    return int32(min(uint32(index), last))


@gpu.inlined
def read(words: Any, source: Source, i: Any) -> Any:
    """The row, column, stamp and number of the sample in place i."""
    at = uint64(uint32(i)) * source.step
    if source.step == RECORD:
        row, col, stamp, number = load4(words[0], at)
    else:
        row, col, stamp, number = words[0][at], words[1][at], words[2][at], int32(i)
    row, col = _clamped(row, source.last_row), _clamped(col, source.last_col)
    return row, col, _clamped(stamp, source.last_stamp), number


@gpu.inlined
def _beyond(indices: Any, step: Any, i: Any, last: Any) -> Any:
    at = uint64(uint32(i)) * step
    low, high = indices[at], indices[at + uint64(step >> 1)]
    return (uint32(low) > last) | ((step == 2) & (high != 0))


@gpu.inlined
def misplaced(words: Any, source: Source, i: Any) -> Any:
    """Whether the sample has an index out of range. Records were tested as they were sorted."""
    step, _, last_row, last_col, last_stamp = source
    outside = _beyond(words[0], step, i, last_row) | _beyond(words[1], step, i, last_col)
    return (outside | _beyond(words[2], step, i, last_stamp)) & (step != RECORD)


@gpu.inlined
def audit(words: Any, source: Source, flags: Any) -> None:
    """The threads of a launch test every sample between them."""
    if source.step != RECORD:
        for i in range(cuda.grid(1), source.samples, cuda.gridsize(1)):
            if misplaced(words, source, i):
                flags[MISPLACED] = 1
