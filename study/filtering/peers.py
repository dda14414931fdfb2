"""The same job in CuPy, NumPy and SciPy, each in its fastest plain form.

Each function takes a signal, symmetric weights of odd length and a number of passes, and returns
the call to be timed. Folding the weights and extending the signal are done beforehand, untimed.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal

from study import gpu
from study.filtering.model import fold
from study.gpu.arrays import Array

Call = Callable[[], Array]


def _folded(x: Array, weights: np.ndarray, passes: int) -> tuple[Array, np.ndarray]:
    """The extended signal, and the weights of one pass that does them all."""
    wide = fold(weights, passes).astype(x.dtype)
    wide[abs(wide) < 1e-30] = 0  # denormal products would slow a CPU a hundredfold
    return gpu.namespace(x).pad(x, len(wide) // 2, "symmetric"), wide


def _in_turn(ndimage: Any, x: Array, weights: np.ndarray, passes: int) -> Call:
    xp = gpu.namespace(x)
    w, buffers = xp.asarray(weights, x.dtype), (xp.empty_like(x), xp.empty_like(x))

    def run() -> Array:
        y = x
        for i in range(passes):
            ndimage.correlate1d(y, w, output=buffers[i % 2])
            y = buffers[i % 2]
        return y

    return run


def cupy_passes(x: Array, weights: np.ndarray, passes: int) -> Call:
    """``cupyx.scipy.ndimage.correlate1d`` pass by pass, replayed from a graph."""
    import cupyx.scipy.ndimage

    run = _in_turn(cupyx.scipy.ndimage, x, weights, passes)
    result, replay = run(), gpu.capture(run)  # the first run compiles

    def replayed() -> Array:
        replay()
        return result

    return replayed


def cupy_folded(x: Array, weights: np.ndarray, passes: int) -> Call:
    """The same function, called once."""
    import cupyx.scipy.ndimage

    wide = gpu.to_device(fold(weights, passes), x.dtype)
    return lambda: cupyx.scipy.ndimage.correlate1d(x, wide)


def cupy_fft(x: Array, weights: np.ndarray, passes: int) -> Call:
    """Overlap-add through cuFFT. A host signal is sent to the card, and its result fetched."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about CuPy's insides
        import cupyx.scipy.signal

    padded, wide = _folded(x, weights, passes)
    w, back = gpu.to_device(wide), (lambda y: y) if gpu.is_device_array(x) else gpu.to_host
    return lambda: back(cupyx.scipy.signal.oaconvolve(gpu.to_device(padded), w, "valid"))


def scipy_passes(x: np.ndarray, weights: np.ndarray, passes: int) -> Call:
    return _in_turn(scipy.ndimage, x, weights, passes)


def numpy_passes(x: np.ndarray, weights: np.ndarray, passes: int) -> Call:
    padded, w = _folded(x, weights, passes)[0], weights.astype(x.dtype)

    def run() -> np.ndarray:
        y = padded
        for _ in range(passes):
            y = np.convolve(y, w, "valid")
        return y

    return run


def numpy_folded(x: np.ndarray, weights: np.ndarray, passes: int) -> Call:
    padded, wide = _folded(x, weights, passes)
    return lambda: np.convolve(padded, wide, "valid")


def scipy_fft(x: np.ndarray, weights: np.ndarray, passes: int) -> Call:
    """Overlap-add, on as many threads as the solver has."""
    padded, wide = _folded(x, weights, passes)

    def run() -> np.ndarray:
        with scipy.fft.set_workers(numba.get_num_threads()):
            return scipy.signal.oaconvolve(padded, wide, "valid")

    return run
