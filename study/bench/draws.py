"""What an experiment's ``untuned.py`` declares: jobs of sizes that no kernel was tuned for.

That room has two functions. ``draws(rng, backend)`` yields the jobs for "cuda" or "cpu", and
``through_run(rng)`` returns a ``Detour``.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from study import gpu
from study.bench.cases import Action, Case, Role, Trial, Variant

Kind = Literal["tiny", "prime", "skinny", "base", "tenfold"]


class Way(NamedTuple):
    """How a user comes in."""

    backend: str  # "cuda" or "cpu"
    arrays: str  # "CuPy" or "NumPy"; empty for a function that takes none
    dtype: str

    def put(self, values: Any) -> Any:
        """An array where this user holds it. Its type is kept."""
        return gpu.to_device(values) if self.arrays == "CuPy" else gpu.to_host(values)

    def variant(self, name: str, role: Role, run: Action, **trial: Any) -> Variant:
        """A call that needs no preparing."""
        return Variant(name, lambda _: Trial(run, **trial), role, self.backend)

    def served_by(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of device arrays as this user has to call it: with CuPy's copies, if any."""

        def sent(given: Any) -> Any:
            if hasattr(given, "_make"):
                return given._make(map(sent, given))
            return gpu.to_device(given) if type(given) is np.ndarray else given

        def from_host(*given: Any) -> Any:
            result = function(*map(sent, given))
            return result.get() if gpu.is_device_array(result) else result

        return from_host if self[:2] == ("cuda", "NumPy") else function


class Job(NamedTuple):
    """A draw made ready. The case's name and axes are replaced by the draw's."""

    case: Case
    ours: Variant  # the public call, as a user writes it
    peers: Sequence[Variant]  # the same job, from the same input to output on the same side
    data: float  # bytes of input and output, which memory use should grow with


@dataclass(frozen=True)
class Draw:
    """One job. A ``base`` and a ``tenfold`` that differ only in size show how the costs grow."""

    function: str  # the public name, such as "simulate"
    kind: Kind
    size: str
    options: str  # those that differ from the defaults
    way: Way
    build: Callable[[], Job]  # takes nothing more from the generator that drew the sizes


class Detour(NamedTuple):
    """Drawn sizes for the notebook's ``quick`` preset, and the case that they change."""

    overrides: Mapping[str, Any]
    case: str  # on each back end, its fastest variant of ours is set beside its fastest peer


def between(rng: np.random.Generator, low: float, high: float) -> int:
    """A whole number from low to high, as likely in one octave as in another."""
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def prime(rng: np.random.Generator, low: float, high: float) -> int:
    """The first prime from a number drawn by ``between``."""
    n = max(2, between(rng, low, high))
    while any(n % factor == 0 for factor in range(2, math.isqrt(n) + 1)):
        n += 1
    return n
