"""Teams: many threads that run the same code on the same data, and share only its long loops.

A row of a 2-D block is a *squad*, of 2ⁿ warps. A team is one squad, or up to 32 evenly spaced
ones, which may lie in several blocks if these all run at once. What a team knows about itself is
kept in dynamic shared memory, so that code deep inside a user's function can find it.
"""

import threading
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda, int32, types
from numba.core import cgutils

from study.gpu.jit import inlined
from study.gpu.lowering import compiled_as, instruction
from study.gpu.posts import acquire, glance, post, release
from study.gpu.warp import ALL_LANES, WARP

# Where the notes are: three for the block, then three for each squad, then one for each warp.
BOARD, PARTS, APART, PART, TURN, TOTAL, PARTIAL = 0, 1, 2, *range(WARP, 5 * WARP, WARP)
SHARED = 8 * 5 * WARP  # bytes
WORTH_A_WARP, WORTH_A_SQUAD = 48, 256  # turns of a loop
WORTH_A_TEAM = 8  # turns for each thread of one squad
WORD = ir.IntType(64)


def _emit_packed(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    bits = builder.bitcast(values[0], ir.IntType(getattr(kinds[0], "bitwidth", 1)))
    return builder.bitcast(builder.zext(bits, WORD), ir.DoubleType())


def _emit_unpacked(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    narrow = ir.IntType(getattr(kinds[1], "bitwidth", 1))
    return builder.bitcast(builder.trunc(builder.bitcast(values[0], WORD), narrow), values[1].type)


@compiled_as(lambda value: types.float64, _emit_packed)
def packed(value: Any) -> Any:
    """A float64 that holds the bits of a real, an integer or a boolean."""
    return np.float64(value)


@compiled_as(lambda bits, like: like, _emit_unpacked)
def unpacked(bits: Any, like: Any) -> Any:
    return type(like)(bits)


def _emit_address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    return builder.bitcast(builder.ptrtoint(data, WORD), ir.DoubleType())


def _emit_board(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    board = context.make_array(types.int64[::1])(context, builder)
    board.data = builder.inttoptr(builder.bitcast(values[0], WORD), WORD.as_pointer())
    return cgutils.pack_array(builder, [board._getvalue()])


@compiled_as(lambda board: types.float64, _emit_address)
def _address_of(board: Any) -> Any:
    threading.current_thread().board = board  # type: ignore[attr-defined]
    return 0


@compiled_as(lambda address: types.UniTuple(types.int64[::1], 1), _emit_board)
def _board_at(address: Any) -> Any:
    return (threading.current_thread().board,)  # type: ignore[attr-defined]


@instruction("barrier.sync $0, $1;", types.void, types.int32, types.int32, pinned=True)
def _barrier(name: int, threads: int) -> None:
    block: Any = vars(threading.current_thread()._manager)  # type: ignore[attr-defined]
    block.setdefault(f"barrier {name}", threading.Barrier(threads, timeout=60)).wait()


@inlined
def _notes() -> Any:
    return (cuda.shared.array(0, types.float64),)  # Numba returns an array only inside a tuple


@inlined
def _count(at: int) -> Any:
    return unpacked(_notes()[0][np.uint32(at)], int32(0))


@inlined
def _note(at: int, value: Any) -> None:
    _notes()[0][np.uint32(at)] = packed(value)


@inlined
def enlist(board: Any, parts: int, apart: int, part: int) -> None:
    """Tell each thread that its squad is one ``part`` of a team. A barrier must follow.

    A team's squads are ``apart`` from each other. If it has several, ``board`` is zeroed, with two
    posts for each squad of the grid.
    """
    _notes()[0][BOARD] = _address_of(board)
    _note(PARTS, int32(parts))
    _note(APART, int32(apart))
    _note(PART + cuda.threadIdx.y, int32(part))
    _note(TURN + cuda.threadIdx.y, int32(0))


@inlined
def _seat() -> Any:
    """This thread's rank in its squad. Each squad starts one warp further on.

    Or a scheduler's warps would all read the same data, and so all wait for it at the same time.
    """
    return int32((cuda.threadIdx.x + WARP * cuda.threadIdx.y) & (cuda.blockDim.x - 1))


@inlined
def everyone() -> Any:
    """This thread's rank in its team, and the team's size."""
    rank = _count(PART + cuda.threadIdx.y) * cuda.blockDim.x + _seat()
    return int32(rank), int32(_count(PARTS) * cuda.blockDim.x)


@inlined
def crew(turns: int) -> Any:
    """A rank and a size, for sharing a loop. Each of several small crews runs a short one."""
    if turns < WORTH_A_WARP:
        return int32(0), int32(1)
    if turns < WORTH_A_SQUAD:
        return int32(cuda.laneid), int32(WARP)
    if turns < WORTH_A_TEAM * cuda.blockDim.x:
        return _seat(), int32(cuda.blockDim.x)
    return everyone()


@inlined
def meet_squad() -> None:
    if cuda.blockDim.x == WARP:
        cuda.syncwarp()
    else:
        _barrier(1 + cuda.threadIdx.y, cuda.blockDim.x)


@inlined
def _exchange(value: Any, ordered: bool) -> Any:
    """A squad's first warp posts a value, and lane k gets part k's."""
    y, (board,) = cuda.threadIdx.y, _board_at(_notes()[0][BOARD])
    turn, mine = int32(_count(TURN + y) + 1), int32(cuda.blockIdx.x * cuda.gridDim.y)
    # Two posts, used in turn: a fast squad may post again while a slow one still reads.
    mine = int32(2 * ((mine + cuda.blockIdx.y) * cuda.blockDim.y + y) + (turn & 1))
    ahead = min(int32(cuda.laneid), _count(PARTS) - 1) - _count(PART + y)
    theirs = int32(mine + 2 * ahead * _count(APART))
    cuda.syncwarp()
    if cuda.laneid == 0:
        _note(TURN + y, turn)
        post(board, mine, packed(value), packed(value) == 0, turn)
    bits, is_zero, seen = 0.0, int32(0), int32(0)
    while (seen != turn) | (is_zero != (bits == 0)):  # using every word keeps the load whole
        bits, is_zero, seen = acquire(board, theirs, 0.0) if ordered else glance(board, theirs, 0.0)
    cuda.syncwarp()
    return unpacked(bits, value)


@inlined
def muster() -> None:
    """A team's barrier. After it, each thread sees what all wrote to global memory before it."""
    meet_squad()
    if _count(PARTS) > 1:
        if cuda.threadIdx.x < WARP:
            release()
            _exchange(0.0, True)
        meet_squad()


@inlined
def _from_lane(value: Any, lane: int) -> Any:
    return unpacked(cuda.shfl_sync(ALL_LANES, packed(value), int32(lane)), value)


@cache
def scan(join: Any) -> Any:
    """``run(value, nothing, size)`` joins a crew's values in a fixed order.

    It returns the join of the lower ranks' and of all. Joining ``nothing`` must change nothing.
    """

    @inlined
    def of_lanes(value: Any, nothing: Any) -> Any:
        lane = int32(cuda.laneid)
        for step in range(5):
            lower = _from_lane(value, lane - (1 << step))
            value = type(nothing)(join(lower, value)) if lane >= 1 << step else value
        lower = _from_lane(value, lane - 1)
        return lower if lane else nothing, _from_lane(value, WARP - 1)

    @inlined
    def of_warps(first: int, nothing: Any, size: int) -> None:
        """The first warp replaces each warp's total by the join of those before it."""
        at, y = np.uint32(first + cuda.laneid), cuda.threadIdx.y
        present = cuda.laneid < cuda.blockDim.x // WARP
        before, total = of_lanes(
            unpacked(_notes()[0][at], nothing) if present else nothing, nothing
        )
        if size > cuda.blockDim.x:
            theirs = _exchange(total, False)
            earlier, total = of_lanes(theirs if cuda.laneid < _count(PARTS) else nothing, nothing)
            before = type(nothing)(join(_from_lane(earlier, _count(PART + y)), before))
        if present:
            _note(at, before)
        if cuda.laneid == 0:
            _note(TOTAL + y, total)

    @inlined
    def run(value: Any, blank: Any, size: int) -> Any:
        nothing = type(value)(blank)
        if size == 1:
            return nothing, value
        before, total = of_lanes(value, nothing)
        if size > WARP:
            first = int32(PARTIAL + cuda.threadIdx.y * (cuda.blockDim.x // WARP))
            mine = np.uint32(first + _seat() // WARP)
            if cuda.laneid == 0:
                _note(mine, total)
            meet_squad()
            if cuda.threadIdx.x < WARP:
                of_warps(first, nothing, size)
            meet_squad()
            before = type(value)(join(unpacked(_notes()[0][mine], value), before))
            total = unpacked(_notes()[0][np.uint32(TOTAL + cuda.threadIdx.y)], value)
        return before, total

    return run
