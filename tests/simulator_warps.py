"""Warp shuffles, per-block shared memory and a real grid sync for Numba's CUDA simulator."""

import threading
import time
from types import SimpleNamespace

import numpy as np
from numba.cuda.simulator import kernel, kernelapi

from study.gpu import memory, posts

me = threading.current_thread
TIMEOUT = 20
spinning = set()


class Gate:
    """A barrier that, as on the GPU, does not wait for threads that have returned."""

    def __init__(self, size):
        self.size, self.waiting, self.cond = size, 0, threading.Condition()

    def _open_if_full(self):
        if self.waiting >= self.size:
            self.waiting = 0
            self.cond.notify_all()
            return True
        return False

    def wait(self):
        with self.cond:
            self.waiting += 1
            if not self._open_if_full() and not self.cond.wait(TIMEOUT):
                raise TimeoutError("threads diverged at a barrier")

    def leave(self):
        with self.cond:
            self.size -= 1
            self._open_if_full()


def run(self, grid_point, *args):
    """Start every block at once, when the launch asks for its first."""
    if any(grid_point):
        return
    size, threads, errors = int(np.prod(self._block_dim)), [], []
    grid = Gate(size * int(np.prod(self._grid_dim)))
    dynamic = kernel._get_kernel_context()._shared._dynshared_size

    def body():
        try:
            self._f(*args)
        except Exception as error:
            errors.append(error)
        finally:
            for gate in (me().warp, me().block, grid):
                gate.leave()

    for index in np.ndindex(*self._grid_dim):
        block, shared = Gate(size), kernelapi.FakeCUDAShared(dynamic)
        manager = kernel.BlockManager(self._f, self._grid_dim, self._block_dim, self._debug)
        warps = [(Gate(min(32, size - w)), ({}, {})) for w in range(0, size, 32)]
        for point in np.ndindex(*self._block_dim):
            t = kernel.BlockThread(body, manager, index, point, self._debug)
            t.grid, t.block, t.shared, t.syncthreads, t.turn = grid, block, shared, block.wait, 0
            t.errors = errors
            t.warp, t.slots = warps[t.thread_id // 32]
            threads.append(t)
    for t in threads:
        t.start()
    for t in threads:
        t.join()
    if errors:
        raise errors[0]


def pause(seconds):
    """A turn of a thread that waits for another block.

    The more there are, the longer each sleeps, or they would keep the interpreter from the threads
    that they wait for. They give up once any thread has failed.
    """
    if getattr(me(), "errors", None):
        raise RuntimeError("another thread has failed")
    spinning.add(me())
    time.sleep(seconds * len(spinning))
    spinning.remove(me())


def shuffle(source):
    def method(self, mask, value, argument):
        assert mask & 0xFFFFFFFF == 0xFFFFFFFF, "only the full mask is simulated"
        t, lane = me(), self.laneid
        t.turn ^= 1  # two sets of slots, so one barrier a shuffle is enough
        t.slots[t.turn][lane] = value
        t.warp.wait()
        other = source(lane, int(argument))
        return t.slots[t.turn][other] if 0 <= other < 32 else value

    return method


Module = kernelapi.FakeCUDAModule
Module.shfl_sync = shuffle(lambda lane, n: n % 32)
Module.shfl_up_sync = shuffle(lambda lane, n: lane - n)
Module.shfl_down_sync = shuffle(lambda lane, n: lane + n)
Module.shfl_xor_sync = shuffle(lambda lane, n: lane ^ n)
Module.syncwarp = lambda self, mask=0xFFFFFFFF: me().warp.wait()
Module.shared = property(lambda self: me().shared)
kernelapi.GridGroup.sync = lambda self: me().grid.wait()
kernel.BlockManager.run = run
memory.time = posts.time = SimpleNamespace(sleep=pause)
