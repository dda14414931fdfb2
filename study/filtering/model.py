"""What a pass means, and how many passes can be regrouped without changing their result.

One pass is ``y[i] = Σ weights[k] · x[i + k − left]``, where ``extend`` supplies x beyond its ends.
Both back ends run passes in *rounds*, each a single trip through memory. A round extends the
signal once, runs its *stages* on that, and then recomputes the ends if it has to.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

MODES = ("reflect", "constant", "nearest", "mirror", "wrap")
REFLECT, CONSTANT, NEAREST, MIRROR, WRAP = range(len(MODES))
ROUND_REACH = 200  # how far a round of several passes may spread one value
# By item size: folded weights stay within 2 ** ±this, clear of overflow and of denormals.
EXPONENTS = {4: 100, 8: 900}
SCALE_BITS = 10  # values that wait for their scale are at most 2 ** this too small
ROUND_BITS = 12  # a weight with no more significant bits than this gives exact products
SPARE_BITS = 23
ENDS_REACH = 400  # of a round of FFTs whose ends are redone, which costs the square of it

Shape = tuple[int, int, int]  # values before the axis, along it, and after it
Launch = Callable[[Any, Any], None]  # reads a contiguous source, and writes part of a target
Rounds = list[tuple[list[Launch], int]]  # each one's launches, and how often it is repeated


@register_jitable
def extend(i: int, n: int, mode: int) -> int:
    """Which of a signal's n values stands at position i. It is −1 where the constant does."""
    if 0 <= i < n:
        return i
    if mode == CONSTANT:
        return -1
    if mode == NEAREST or n == 1:
        return 0 if i < 0 else n - 1
    period = n if mode == WRAP else 2 * n if mode == REFLECT else 2 * n - 2
    i += period if i < 0 else 0
    if not 0 <= i < period:
        i %= period
    return i if i < n else period - i - (mode == REFLECT)


def extension(n: int, mode: int, start: int, stop: int) -> list[int]:
    """``extend`` at each of these positions."""
    return [extend(i, n, mode) for i in range(start, stop)]


def around(shape: tuple[int, ...], axis: int) -> Shape:
    """Any array as three axes, of which the middle one is filtered."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def fold(weights: np.ndarray, passes: int) -> np.ndarray:
    """The weights of the one pass that, away from the ends, equals several."""
    if passes == 1:
        return weights
    half = fold(weights, passes // 2)
    even = np.convolve(half, half)
    return np.convolve(even, weights) if passes % 2 else even


class Ends(NamedTuple):
    """The part of each row that a round has to recompute pass by pass."""

    length: int  # values read at either end
    head: int  # values written at the start
    tail: int  # and at the end


class Scaling(NamedTuple):
    """Weights with a common factor taken out, and when to put it back."""

    ratios: tuple[Any, ...]
    every: int  # passes in a group
    first: Any  # multiplies the values before the first group,
    between: Any  # between two groups,
    last: Any  # and after the last


class Trust(NamedTuple):
    """Which results of a float64 FFT are as good as those of a direct float32 sum.

    An FFT's rounding error follows the largest value in its tile, and one NaN spoils the whole
    tile. But float64 has 29 bits to spare. So a result counts if it, or a term of its sum, is
    within 23 bits of the largest. A tile with any other result is summed directly.
    """

    floor: float  # the least trusted result, as a share of the tile's largest value
    peak: int  # a tap that is large, as is the next
    peak_weight: float  # the smaller of the two


def trust(weights: np.ndarray, spectrum: np.ndarray, exact: bool) -> Trust:
    """If ``exact``, terms that cancel must leave zero, so only a result's own size counts."""
    pairs = np.minimum(abs(weights[:-1]), abs(weights[1:]))
    floor = float(abs(spectrum).max()) * 2.0**-SPARE_BITS
    return Trust(floor, int(pairs.argmax()), 0.0 if exact else float(pairs.max()))


@dataclasses.dataclass(frozen=True, eq=False)
class Filter:
    """Some passes of one set of weights."""

    weights: np.ndarray  # float64
    left: int  # the tap that lies on the value being replaced
    passes: int
    mode: int
    cval: Any  # a scalar of the type in which sums are taken

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self.cval.dtype

    @cached_property
    def reach(self) -> int:
        """How many other values one result depends on."""
        return (len(self.weights) - 1) * self.passes

    @cached_property
    def halo(self) -> tuple[int, int]:
        """How many values a piece of the signal needs before and after it.

        The extra taps are for a piece at a true end, where a reflection reads inwards.
        """
        before, taps = self.left * self.passes, len(self.weights)
        return max(before, taps), max(self.reach - before, taps)

    @cached_property
    def keeps_extension(self) -> bool:
        """Whether extending the signal once is as good as extending it before every pass."""
        w = self.weights
        symmetric = 2 * self.left + 1 == len(w) and np.array_equal(w, w[::-1])
        return self.passes == 1 or self.mode == WRAP or symmetric and self.mode in (REFLECT, MIRROR)

    @cached_property
    def one_sign(self) -> bool:
        return bool((self.weights > 0).all() or (self.weights < 0).all())

    @cached_property
    def cancels_exactly(self) -> bool:
        """Whether the weights are round numbers of mixed sign, as those of a difference are."""
        return not (self.one_sign or (np.frexp(self.weights)[0] * 2**ROUND_BITS % 1).any())

    @cached_property
    def foldable(self) -> int:
        """How many passes can safely become one stage.

        Weights of mixed sign cancel, exactly so on a ramp or a constant, and their folded form
        would not. A zero weight, given or from underflow, turns an infinity into NaN.
        """
        if not self.one_sign:
            return 1
        sizes = abs(self.weights)
        bits = max(1, -math.log2(sizes.min()), math.log2(sizes.max()) + math.log2(len(sizes)))
        return max(1, int(EXPONENTS[self.dtype.itemsize] / bits))

    @cached_property
    def scalable(self) -> bool:
        """Whether the weights can be divided by the middle one, which saves a product a pass.

        Only a power of two would leave exact cancellation exact.
        """
        middle = abs(float(self.weights[len(self.weights) // 2]))
        moderate = 2 ** (-SCALE_BITS / 2) <= middle <= 2 ** (SCALE_BITS / 2)
        return moderate and (math.frexp(middle)[0] == 0.5 or not self.cancels_exactly)

    def transform_rounds(self, reach: int) -> list[tuple["Filter", int]]:
        """``rounds`` for FFTs. There are none unless float64 has bits and range to spare."""
        growth = abs(math.log2(abs(self.weights).sum() or 1)) * min(self.passes, reach)
        if self.dtype.itemsize > 4 or len(self.weights) < 2 or growth >= 500:
            return []
        return self.rounds(reach if self.keeps_extension else ENDS_REACH)

    def scaling(self, scaled: bool) -> Scaling:
        """Values are shrunk early and grown late, so none overflows that otherwise would not."""
        real, w = self.dtype.type, self.weights
        factor = float(w[len(w) // 2]) if scaled else 1.0
        ratios = (w / factor).astype(real)
        if scaled and self.one_sign:
            factor = math.fsum(w) / math.fsum(ratios)  # so that rounding the ratios costs no gain
        bits = max(abs(math.log2(abs(factor))), SCALE_BITS / self.passes)
        every = max(1, int(SCALE_BITS / bits))
        between, early = real(factor**every), abs(factor) < 1
        done = (self.passes - 1) // every + early
        last = factor ** (self.passes - done * every) * (factor**every / float(between)) ** done
        return Scaling(tuple(ratios), every, between if early else real(1), between, real(last))

    def stages(self, folded: bool) -> list[np.ndarray]:
        """Weights that do the passes when applied in turn. All but the last are the same."""
        count = math.ceil(self.passes / (self.foldable if folded else 1))
        each = math.ceil(self.passes / count)
        usual, last = (fold(self.weights, p) for p in (each, self.passes - each * (count - 1)))
        return [usual.astype(self.dtype)] * (count - 1) + [last.astype(self.dtype)]

    def ends(self, n: int) -> Ends:
        """What a round leaves wrong in a row of n values, if it does not extend it every pass."""
        head = min(n, self.left * self.passes)
        tail = min(n - head, self.reach - self.left * self.passes)
        return Ends(min(n, self.reach + len(self.weights)), head, tail)

    def rounds(self, reach: int = ROUND_REACH) -> list[tuple["Filter", int]]:
        """The passes shared evenly among rounds within this reach, as (round, repeats)."""
        count = -(-self.passes // max(1, reach // max(1, len(self.weights) - 1)))
        passes, longer = divmod(self.passes, count)
        groups = ((passes + 1, longer), (passes, count - longer))
        return [(dataclasses.replace(self, passes=p), repeats) for p, repeats in groups if repeats]


def alternate(
    rounds: list[tuple[Any, int]], source: Any, target: Any, new: Callable[[], Any]
) -> Iterator[tuple[Any, Any, Any]]:
    """Each round with the array it reads and the one it writes, so that the last fills target."""
    count = sum([repeats for _, repeats in rounds])
    pair = (target, new() if count > 1 else None)
    for each, repeats in rounds:
        for _ in range(repeats):
            count -= 1
            yield each, source, pair[count % 2]
            source = pair[count % 2]


def chain(rounds: Rounds, new: Callable[[], Any]) -> Callable[..., Any]:
    """The function that takes a signal through the rounds, into a given array or a ``new`` one."""
    first = rounds[0][0]

    def once(x: Any, result: Any = None) -> Any:
        result = new() if result is None else result
        for launch in first:
            launch(x, result)
        return result

    def in_turn(x: Any, result: Any = None) -> Any:
        result = new() if result is None else result
        for launches, source, target in alternate(rounds, x, result, new):
            for launch in launches:
                launch(source, target)
        return result

    return once if sum(repeats for _, repeats in rounds) == 1 else in_turn
