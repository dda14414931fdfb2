"""The same job in CuPy, NumPy and SciPy, each in its fastest plain form.

Each function takes a signal and its problem, and returns the call to be timed. Weights are folded
beforehand, untimed. If ``ahead``, the call may also rely on always getting this very signal: it is
extended beforehand, and a graph reads it in place.
"""

import dataclasses
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal

from study import gpu
from study.filtering.model import extension, fold
from study.filtering.problems import Problem
from study.gpu.arrays import Array

Call = Callable[[], Array]
Step = Callable[[Array], Array]
GRAPH_VALUES = 4_000_000  # with more, launches cost less than copying to and from a graph's arrays


def _wide(p: Problem) -> np.ndarray:
    """The weights of one pass that does them all."""
    wide = fold(p.weights, p.passes).astype(p.dtype)
    wide[abs(wide) < 1e-30] = 0  # denormal products would slow a CPU a hundredfold
    return wide


def _extender(p: Problem, xp: Any) -> Step:
    """Extends a signal far enough for all the passes. On a short one, ``pad`` is far slower."""
    before = p.filter.left * p.passes
    if p.mode == "constant":
        sides = (before, p.reach - before)
        head, tail = (xp.zeros((*p.before, side, *p.after), p.dtype) for side in sides)
        return lambda x: xp.concatenate((head, x, tail), p.axis)
    head, tail = (
        xp.asarray(extension(p.n, p.filter.mode, *places), np.intp)
        for places in ((-before, 0), (p.n, p.n + p.reach - before))
    )
    return lambda x: xp.concatenate((x.take(head, p.axis), x, x.take(tail, p.axis)), p.axis)


def _via_card(step: Step, x: Array) -> Call:
    """A host signal is sent to the card, and its result fetched."""
    if gpu.is_device_array(x):
        return lambda: step(x)
    cupy = gpu.xp()
    return lambda: step(cupy.asarray(x)).get()


def _extended(step: Step, x: Array, p: Problem, ahead: bool, xp: Any) -> Call:
    """The call in which ``step`` gets the extended signal, on the side that ``xp`` serves."""
    run: Callable[..., Call] = partial if xp is np else _via_card
    if ahead:
        return run(step, _extender(p, gpu.namespace(x))(x))
    extender = _extender(p, xp)
    return run(lambda x: step(extender(x)), x)


def _in_turn(ndimage: Any, p: Problem, xp: Any) -> Step:
    w, buffers = xp.asarray(p.weights, p.dtype), [xp.empty(p.shape, p.dtype) for _ in "xy"]

    def step(x: Array) -> Array:
        for i in range(p.passes):
            ndimage.correlate1d(x, w, p.axis, buffers[i % 2], p.mode, 0.0, p.origin)
            x = buffers[i % 2]
        return x

    return step


def _at_once(ndimage: Any, p: Problem, wide: Array) -> Step:
    axis, mode, origin = p.axis, p.mode, p.filter.left * p.passes - len(wide) // 2
    return lambda x: ndimage.correlate1d(x, wide, axis, None, mode, 0.0, origin)


def _reversed(p: Problem) -> np.ndarray:
    """The folded weights as a convolution along the problem's axis takes them."""
    return _wide(p)[::-1].reshape([1] * p.axis + [-1] + [1] * len(p.after)).copy()


def cupy_passes(x: Array, p: Problem, ahead: bool) -> Call:
    """``cupyx.scipy.ndimage.correlate1d`` pass by pass, replayed from a graph where that helps."""
    import cupyx.scipy.ndimage

    step, on_card = _in_turn(cupyx.scipy.ndimage, p, gpu.xp()), gpu.is_device_array(x)
    if not ahead and p.size > GRAPH_VALUES:
        return _via_card(step, x)
    held = gpu.xp().array(x)
    result, replay = step(held), gpu.capture(lambda: step(held))  # the first run compiles

    def replayed() -> Array:
        if not on_card:
            held.set(x)
        elif not ahead:
            held.data.copy_from_device_async(x.data, x.nbytes)
        replay()
        return result if on_card else result.get()

    return replayed


def cupy_folded(x: Array, p: Problem, ahead: bool) -> Call:
    """The same function, called once."""
    import cupyx.scipy.ndimage

    return _via_card(_at_once(cupyx.scipy.ndimage, p, gpu.to_device(_wide(p))), x)


def cupy_fft(x: Array, p: Problem, ahead: bool) -> Call:
    """Overlap-add through cuFFT."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about CuPy's insides
        from cupyx.scipy.signal import oaconvolve

    w = gpu.to_device(_reversed(p))
    return _extended(lambda y: oaconvolve(y, w, "valid", p.axis), x, p, ahead, gpu.xp())


def scipy_passes(x: np.ndarray, p: Problem, ahead: bool) -> Call:
    return partial(_in_turn(scipy.ndimage, p, np), x)


def scipy_folded(x: np.ndarray, p: Problem, ahead: bool) -> Call:
    return partial(_at_once(scipy.ndimage, p, fold(p.weights, p.passes)), x)


def numpy_passes(x: np.ndarray, p: Problem, ahead: bool) -> Call:
    """For one dimension. The signal is extended once if that will do, and otherwise every pass."""
    w, at_once = p.weights.astype(p.dtype), p.filter.keeps_extension
    extender = _extender(dataclasses.replace(p, passes=1), np)

    def step(y: np.ndarray) -> np.ndarray:
        for _ in range(p.passes):
            y = np.correlate(y if at_once else extender(y), w)
        return y

    return _extended(step, x, p, ahead, np) if at_once else partial(step, x)


def numpy_folded(x: np.ndarray, p: Problem, ahead: bool) -> Call:
    """For one dimension."""
    wide = _wide(p)
    return _extended(lambda y: np.correlate(y, wide), x, p, ahead, np)


def scipy_fft(x: np.ndarray, p: Problem, ahead: bool) -> Call:
    """Overlap-add, on as many threads as the solver has."""
    w = _reversed(p)

    def step(y: np.ndarray) -> np.ndarray:
        with scipy.fft.set_workers(numba.get_num_threads()):
            return scipy.signal.oaconvolve(y, w, "valid", p.axis)

    return _extended(step, x, p, ahead, np)


MAKERS = {
    "CuPy pass by pass": cupy_passes,
    "CuPy folded": cupy_folded,
    "CuPy oaconvolve": cupy_fft,
    "CPU SciPy pass by pass": scipy_passes,
    "CPU SciPy folded": scipy_folded,
    "CPU NumPy pass by pass": numpy_passes,
    "CPU NumPy folded": numpy_folded,
    "CPU SciPy oaconvolve": scipy_fft,
}
