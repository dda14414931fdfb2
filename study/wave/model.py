"""The mathematics of one Fourier mode, for CPU loops and GPU kernels alike.

With z up and the bed at -h, a mode of wavenumber k whose surface rises at unit rate has

    φ = gain · (e^{kz} + echo / e^{kz}),   gain = 1 / (k (1 - e^{-2kh})),   echo = e^{-2kh}.

Nothing in this form can overflow below z = 0, however deep the water is.
"""

import math
from typing import Any, NamedTuple

from numba.extending import register_jitable

from study.gpu.exponential import exp2
from study.gpu.maths import reciprocal

GRAVITY = 9.81  # m/s²
LOG2_E = math.log2(math.e)
CUTOFF_SLACK = 1 + 1e-12  # a mode exactly on the cut-off is kept, whichever way it rounds


class Basin(NamedTuple):
    """A periodic box of water, sampled on a grid."""

    nx: int
    ny: int
    dx: float
    dy: float
    depth: float
    cutoff: float = math.inf  # modes of a greater wavenumber are dropped

    @property
    def highest(self) -> float:
        """No mode that is kept has a greater wavenumber."""
        corner = math.hypot(self.nx // 2 / self.nx / self.dx, self.ny // 2 / self.ny / self.dy)
        return min(self.cutoff, 2 * math.pi * corner)


class Levels(NamedTuple):
    """Heights in any order, with their extremes."""

    z: Any
    lowest: float
    highest: float


@register_jitable
def mode(basin: Basin, row: int, column: int) -> tuple[float, float, float]:
    """The gain, decay and echo of a bin of the half spectrum.

    The gain includes the inverse FFT's 1 / (nx·ny). The decay is k in powers of two a metre.
    """
    x = min(row, basin.nx - row) * reciprocal(basin.nx * basin.dx)
    y = column * reciprocal(basin.ny * basin.dy)
    k = 2 * math.pi * math.sqrt(x * x + y * y)
    if k == 0 or k > basin.cutoff * CUTOFF_SLACK:
        return 0.0, 0.0, 0.0
    round_trip = -2 * k * basin.depth
    echo = exp2(round_trip * LOG2_E) if round_trip > -600 else 0.0
    rest = 1 - echo if echo < 0.5 else -math.expm1(round_trip)
    return reciprocal(k * rest * basin.nx * basin.ny), k * LOG2_E, echo


@register_jitable
def folded(
    spectrum: Any, basin: Basin, row: int, q: int, turns: Any, gains: Any
) -> tuple[Any, Any]:
    """The shares of modes q and ny/2 - q in a bin of the complex plane that is half as wide.

    That plane's real and imaginary parts are the real plane's even and odd columns. ``spectrum``
    is the flat half spectrum, and ``turns[q]`` is exp(2πi·q/ny), which shifts by one column.
    """
    half, mirrored = basin.ny // 2, basin.nx - row if row else 0
    first, second = spectrum[row * (half + 1) + q], spectrum[mirrored * (half + 1) + half - q]
    turn = 1j * turns[q]
    return first * gains[0] * (1 + turn), second.conjugate() * gains[1] * (1 - turn)


@register_jitable
def mix(a: Any, u: Any, b: Any, v: Any) -> Any:
    """a·u + b·v for real u and v, which Numba would first make complex."""
    return complex(a.real * u + b.real * v, a.imag * u + b.imag * v)


@register_jitable
def terms(decay: Any, echo: Any, z: Any) -> tuple[Any, Any]:
    """The wave, which fades downwards, and its echo from the bed. One exponential serves both."""
    wave = exp2(decay * z)
    return wave, echo * reciprocal(wave)


@register_jitable
def profile(decay: Any, echo: Any, z: Any) -> Any:
    """How a mode varies with height."""
    wave, from_bed = terms(decay, echo, z)
    return wave + from_bed
