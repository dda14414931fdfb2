"""Where a run's snapshots go. A back end fills them itself, so a snapshot need not stop it."""

from types import ModuleType

from study import gpu
from study.gpu.arrays import Array

BATCH_BYTES = 1 << 26


class Album:
    """Frames of the shape (2, count, N, 3): positions, then velocities, of the type of ``home``.

    The back end's arrays are of the module ``xp``. If they are not on the side of ``home``, the
    frames cross in batches, so only that side needs room for them all.
    """

    def __init__(self, count: int, home: Array, xp: ModuleType):
        self.home, self.room, self.filled, self.sent = home, count, 0, 0
        if xp is not gpu.namespace(home):
            self.room = min(count, max(1, BATCH_BYTES // (2 * home.nbytes + 1)))
        self.batch = self.frames = xp.empty((2, self.room, *home.shape), home.dtype)
        if self.room < count:
            self.frames = gpu.namespace(home).empty((2, count, *home.shape), home.dtype)

    def rows(self, count: int) -> tuple[Array, int]:
        """The batch, and where the next ``count`` frames go in it. They are ``room`` at most."""
        if self.filled + count > self.room:
            self._send()
        self.filled += count
        return self.batch, self.filled - count

    def _send(self) -> None:
        batch = gpu.like(self.batch[:, : self.filled], self.home)
        self.frames[:, self.sent : self.sent + self.filled] = batch
        self.sent, self.filled = self.sent + self.filled, 0

    def close(self) -> Array:
        if self.frames is not self.batch:
            self._send()
        return gpu.like(self.frames, self.home)
