"""Snapshots and stimuli that a kernel carries out itself, so that it need not stop for them.

A script is a table of cues in the order of their steps, the masks of its stimuli end to end, and
room for its snapshots. The table ends with a cue that is never due.
"""

from typing import Any

import numpy as np
from numba import int32, int64, uint32, uint64

from study import gpu

# A cue's words. It has a frame to fill, or else a mask to follow, or else a range of rows and one
# of columns. Frames and masks are given by their first cell. The last word holds a real.
STEP, FRAME, MASK, ROWS, COLUMNS, VALUE, WORDS = 0, 1, 2, 3, 6, 9, 10
ABSENT, NEVER = -1, 2**31 - 1
LAST_CUE = np.full((1, WORDS), NEVER, np.int64)


@gpu.inlined
def due(script: Any, cue: int) -> int:
    """How many steps come before a cue."""
    return int32(script[0][uint32(cue * WORDS + STEP)])


@gpu.inlined
def among(i: int, table: Any, at: int) -> bool:
    """Whether i is in the range whose start, stop and stride begin at this word."""
    start, stop, stride = table[uint32(at)], table[uint32(at + 1)], table[uint32(at + 2)]
    return start <= i < stop and (stride == 1 or uint32(i - start) % uint32(stride) == 0)


@gpu.inlined
def act(script: Any, cue: int, place: int, width: int, e: Any, own: bool) -> Any:
    """A cell's excitation after a cue. Only a block that owns the cell takes its snapshot."""
    (table, masks, frames), at = script, cue * WORDS
    frame, mask = table[uint32(at + FRAME)], table[uint32(at + MASK)]
    if frame != ABSENT:
        if own:
            frames[uint64(frame) + uint64(place)] = e
        return e
    if mask != ABSENT:
        inside = masks[uint64(mask) + uint64(place)]
    else:
        y, x = divmod(uint32(place), uint32(width))
        inside = among(int64(y), table, at + ROWS) and among(int64(x), table, at + COLUMNS)
    return table.view(frames.dtype)[uint32((at + VALUE) * 8 // frames.itemsize)] if inside else e
