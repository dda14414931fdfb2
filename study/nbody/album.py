"""Where a run's snapshots go. A back end fills them itself, so a snapshot need not stop it."""

from types import ModuleType

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.bus.transfer import finish
from study.gpu.bus.windows import THROUGH_BYTES, Window, moved

BATCH_BYTES = 1 << 26


class Album:
    """Frames of the shape (2, count, N, 3): positions, then velocities, of the type of ``home``.

    The back end's arrays are of the module ``xp``. If they are not on the side of ``home``, the
    frames cross in batches, so only that side needs room for them all. A kernel writes a lone,
    small frame straight to the host.
    """

    def __init__(self, count: int, home: Array, xp: ModuleType):
        self.on_gpu, self.room, self.filled, self.sent = gpu.is_device_array(home), count, 0, 0
        side, size, self.window = gpu.namespace(home), 2 * home.nbytes, None
        if xp is not side:
            self.room = min(count, max(1, BATCH_BYTES // (size + 1)))
        shape = (2, self.room, *home.shape)
        if xp is not side is np and count == 1 and size <= THROUGH_BYTES:
            self.window = Window(size)
            self.frames, self.batch = self.window.view(shape, home.dtype)
        else:
            self.batch = self.frames = xp.ndarray(shape, home.dtype)
        if self.room < count:
            self.frames = side.empty((2, count, *home.shape), home.dtype)

    def rows(self, count: int) -> tuple[Array, int]:
        """The batch, and where the next ``count`` frames go in it. They are ``room`` at most."""
        if self.filled + count > self.room:
            self._send()
        self.filled += count
        return self.batch, self.filled - count

    def _send(self) -> None:
        batch = moved(self.batch[:, : self.filled], self.on_gpu)
        self.frames[:, self.sent : self.sent + self.filled] = batch
        self.sent, self.filled = self.sent + self.filled, 0

    def close(self) -> Array:
        if self.window:
            finish()
            frames = self.frames.copy()
            self.window.close()
            return frames
        if self.frames is not self.batch:
            self._send()
        return moved(self.frames, self.on_gpu)
