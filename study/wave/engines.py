"""What the flow needs of a back end: arrays, batches of unscaled FFTs, and the layers' loops."""

import math
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import scipy.fft
from numba import uint64

from study import gpu
from study.gpu import cufft
from study.gpu.arrays import Array
from study.gpu.bus.windows import upload
from study.gpu.cpu.crew import NO_PATIENCE, share
from study.gpu.cpu.threads import claim
from study.wave import layers
from study.wave.kernels import flow
from study.wave.layers import Recipe
from study.wave.model import Basin
from study.wave.nodes import pull

Deliveries = list[tuple[Array, np.ndarray]]  # device arrays, and where each belongs on the host
TILE = 128  # points whose layers a CPU thread copies together, lest they collide in its cache
PIECE_BYTES = 16 << 20  # of the planes that a GPU transforms at once
GRAIN = 1 << 16  # values that are worth waking a thread for


@numba.njit(nogil=True, error_model="numpy")
def _spread(counter: Any, spectra: Any, basin: Basin, recipe: Recipe, table: Any, out: Any) -> None:
    first = claim(counter) * TILE
    while first < spectra[0].size:
        for i in range(first, min(first + TILE, spectra[0].size)):
            layers.spread(i, spectra, basin, recipe, table, out)
        first = claim(counter) * TILE


@numba.njit(nogil=True, error_model="numpy", fastmath={"contract"})
def _evaluate(
    counter: Any, flat: Any, elevations: Any, recipe: Recipe, table: Any, to: Any
) -> None:
    """A tile of points at a time, so that the sums over the layers are vectorised."""
    (frames, planes, points), (out, first_frame) = flat.shape, to
    tile, work = np.empty((planes, TILE)), np.empty((9, TILE))
    sums, at, oddness, share, total = work[:5], work[5], work[6], work[7], work[8]
    tiles, job = (points + TILE - 1) // TILE, claim(counter)
    while job < frames * tiles:
        frame, first = job // tiles, job % tiles * TILE
        count = min(TILE, points - first)
        for plane in range(planes):
            for i in range(count):
                tile[plane, i] = flat[frame, plane, uint64(first + i)]
        for level in range(out.shape[2]):
            for i in range(count):
                at[i], oddness[i] = layers.locate(
                    level, elevations[frame, first + i], recipe, table
                )
                total[i] = sums[0, i] = sums[1, i] = sums[2, i] = sums[3, i] = sums[4, i] = 0.0
            lowest, stop = layers.layers_for(level, recipe)
            for layer in range(lowest, stop):
                node, weight = table[4 * layer + 2], table[4 * layer + 3]
                for i in range(count):
                    share[i] = pull(at[i], node, weight)
                    total[i] += share[i]
                for field in range(recipe.fields):
                    for i in range(count):
                        sums[field, i] += share[i] * tile[layer * recipe.fields + field, i]
            for i in range(count):
                mine = sums[0, i], sums[1, i], sums[2, i], sums[3, i], sums[4, i]
                values = layers.finish(mine, total[i], oddness[i], recipe)
                for field in range(recipe.fields):
                    out[field, first_frame + frame, level, uint64(first + i)] = values[field]
        job = claim(counter)


@dataclass(frozen=True)
class Cpu:
    threads: int
    backend, xp, put = "cpu", np, staticmethod(np.asarray)
    batch_bytes = 16 << 20  # of the frames that are solved together

    def _workers(self, size: int) -> int:
        return min(self.threads, gpu.blocks_for(size, GRAIN))

    def forward(self, values: Array) -> Array:
        return scipy.fft.rfft2(values, workers=self._workers(values.size))

    def backward(self, spectra: Array, plane: tuple[int, int]) -> Array:
        """The spectra may be spoilt."""
        options = {
            "norm": "forward",
            "overwrite_x": True,
            "workers": self._workers(2 * spectra.size),
        }
        return scipy.fft.irfft(scipy.fft.ifft(spectra, axis=-2, **options), plane[1], **options)

    def spread(self, spectra: Any, basin: Basin, recipe: Recipe, table: Array, out: Array) -> None:
        args = spectra, basin, recipe, table, out
        share(_spread, self._workers(out.size), *args, patience=NO_PATIENCE)

    def evaluate(
        self, flat: Array, elevations: Array, recipe: Recipe, table: Array, out: Array, first: int
    ) -> Deliveries:
        """Fill in the frames of ``out``, of shape (field, t, z, x, y), from the first."""
        frames, points = len(flat), elevations[0].size
        inputs = flat.reshape(frames, -1, points), elevations.reshape(frames, points)
        workers = self._workers(recipe.layers * elevations.size * out.shape[2])
        to = out.reshape(*out.shape[:3], points), first
        share(_evaluate, workers, *inputs, recipe, table, to, patience=NO_PATIENCE)
        return []


@dataclass(frozen=True)
class Cuda:
    device: gpu.Device
    queue: tuple[int, int]  # tables belong to the GPU and the stream that made them
    backend, put = "cuda", staticmethod(upload)

    @property
    def xp(self) -> Any:
        return gpu.xp()

    @property
    def batch_bytes(self) -> int:
        return min(1 << 30, self.device.memory // 8)

    def forward(self, values: Array) -> Array:
        spectra = gpu.xp().ndarray((*values.shape[:-1], values.shape[-1] // 2 + 1), complex)
        cufft.forward(values, spectra)
        return spectra

    def backward(self, spectra: Array, plane: tuple[int, int]) -> Array:
        """Many planes go a few at a time, since cuFFT may want as much again for scratch."""
        values = gpu.xp().ndarray((*spectra.shape[:-2], *plane), float)
        if values.nbytes <= PIECE_BYTES:
            cufft.backward(spectra, values)
            return values
        source, target = spectra.reshape(-1, *spectra.shape[-2:]), values.reshape(-1, *plane)
        step = 2 * gpu.blocks_for(PIECE_BYTES, 2 * target[0].nbytes)  # even, so pairs stay aligned
        for start in range(0, len(target), step):
            cufft.backward(source[start : start + step], target[start : start + step])
        return values

    def spread(self, spectra: Any, basin: Basin, recipe: Recipe, table: Array, out: Array) -> None:
        blocks = gpu.blocks_for(spectra[0].size, flow.THREADS)
        gpu.launch(flow.spread, blocks, flow.THREADS, spectra, basin, recipe, table, out)

    def evaluate(
        self, flat: Array, elevations: Array, recipe: Recipe, table: Array, out: Array, first: int
    ) -> Deliveries:
        """If ``out`` is on the host, its values are still to be downloaded."""
        frames = len(flat)
        on_host = not isinstance(out, gpu.xp().ndarray) or frames < out.shape[1]
        shape = len(out), frames * math.prod(out.shape[2:])
        values = gpu.xp().ndarray(shape, float) if on_host else out.reshape(shape)
        args = flat.ravel(), elevations.ravel(), elevations.size // frames, recipe, table, values
        gpu.launch(flow.evaluate, gpu.blocks_for(shape[1], flow.THREADS), flow.THREADS, *args)
        if not on_host:
            return []
        if frames == out.shape[1]:
            return [(values, out)]
        return list(zip(values, out[:, first : first + frames], strict=True))


Engine = Cpu | Cuda
