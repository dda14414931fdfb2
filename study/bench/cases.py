"""What an experiment declares: problems, ways to solve them, and the closures to time."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Role = Literal["log", "ours", "peer", "yours"]
Action = Callable[[], Any]


@dataclass(frozen=True)
class Case:
    """One problem, with its right answer.

    ``norm`` is ``"max"`` (the largest absolute difference), ``"l2"`` (the difference's norm over
    the answer's), or a function of the output and the answer that returns the error.
    """

    name: str  # cases of one sweep share a name and differ in their axes
    axes: Mapping[str, Any]  # each becomes a column of the record
    problem: Any  # whatever the variants need
    reference: Action  # computes the answer: an array, or a tuple of arrays
    tolerance: float
    work: float  # rate = work / seconds
    work_unit: str
    norm: Literal["max", "l2"] | Callable[[Any, Any], float] = "max"

    @cached_property
    def answer(self) -> Any:
        return self.reference()


@dataclass(frozen=True)
class Trial:
    """A variant made ready for a case. The harness synchronises the GPU around each action."""

    run: Action  # the work that is timed
    output: Action | None = None  # what to check, if not what `run` returns
    reset: Action | None = None  # restores the inputs before each run, untimed
    repeats: int = 1  # how many times `run` does the case's work
    # What is really needed of each ceiling: bytes of copy, upload and download, FMA-pipe
    # instructions of fp32 and fp64, and a launch.
    demand: Mapping[str, float] = field(default_factory=dict)
    stages: Mapping[str, Action] = field(default_factory=dict)  # timed apart, e.g. "transfer"
    slice: tuple[float, Action] | None = None  # a fraction of `run`, sampled if that is slow
    fewest: int = 0  # samples, where a log's own formula needs a certain number
    clock: Callable[[], float] | None = None  # the last run's seconds, if not by the host's clock


@dataclass(frozen=True)
class Variant:
    """One way to solve a case: a log's, the study's own, another library's, or a reader's."""

    name: str
    prepare: Callable[[Case], Trial]
    role: Role = "yours"
    backend: str = "cuda"  # "cuda" needs a GPU; any other name is only a label


class Unavailable(Exception):
    """Raised by ``prepare`` when a variant cannot run here. It is listed as skipped."""


def jax_on(backend: str, *, x64: bool) -> Any:
    """Set JAX up as a peer, and return the device to put its inputs on."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes 75% of the card
    import jax

    jax.config.update("jax_enable_x64", x64)
    try:
        return jax.devices(backend)[0]
    except RuntimeError as error:
        raise Unavailable(f"JAX has no {backend} back end") from error
