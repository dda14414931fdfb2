"""How the kernels read bodies, in rescaled units, and write results, in the caller's."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import load4, wide_store
from study.gpu.roots import narrowed

BODY = 7  # x, y, z, mass, and what rounding x, y and z to float32 left over


class Form(NamedTuple):
    """What a kernel is compiled for."""

    real: Any  # the type of the arithmetic
    weighted: bool  # whether masses differ
    two_part: bool  # whether float64 coordinates are held as two float32 values each

    @property
    def far(self) -> Any:
        """A coordinate so far away that 1/r³ is exactly zero."""
        return self.real(2.0**60 if self.real is np.float32 else 2.0**400)


@cache
def loading(form: Form) -> tuple[Kernel, Kernel]:
    """``load(x, weights, i)`` asks for a body, and ``rescale(x, frame, loaded)`` waits for it.

    The frame is (softening², scale). Coordinates in two parts are measured from the first body.
    """
    real, weighted, two_part = form
    zero, one = real(0), (np.float64 if two_part else real)(1)

    @gpu.inlined
    def load(x: Any, weights: Any, i: Any) -> Any:
        at, mass = np.uint64(3 * i), weights[np.uint64(i)] if weighted else one
        return x[at], x[at + np.uint64(1)], x[at + np.uint64(2)], mass

    @gpu.inlined
    def rescale(x: Any, frame: Any, loaded: Any) -> Any:
        (a, b, c, mass), scale = loaded, frame[1]
        if two_part:
            p, q, r = (a - x[0]) * scale, (b - x[1]) * scale, (c - x[2]) * scale
            leading = narrowed(p), narrowed(q), narrowed(r), narrowed(mass) if weighted else real(1)
            rests = narrowed(p - leading[0]), narrowed(q - leading[1]), narrowed(r - leading[2])
            return leading + rests
        return real(a * scale), real(b * scale), real(c * scale), real(mass), zero, zero, zero

    return load, rescale


@cache
def reading(form: Form) -> tuple[Kernel, Kernel]:
    """``fetch(x, weights, frame, i)`` reads a body; ``offset(target, source)`` subtracts two."""
    (load, rescale), two_part = loading(form), form.two_part

    @gpu.inlined
    def fetch(x: Any, weights: Any, frame: Any, i: Any) -> Any:
        return rescale(x, frame, load(x, weights, i))

    @gpu.inlined
    def offset(target: Any, source: Any) -> Any:
        """Between close bodies the leading parts cancel exactly, and the rests give the digits."""
        dx, dy, dz = source[0] - target[0], source[1] - target[1], source[2] - target[2]
        if two_part:
            rests = source[4] - target[4], source[5] - target[5], source[6] - target[6]
            return dx + rests[0], dy + rests[1], dz + rests[2]
        return dx, dy, dz

    return fetch, offset


@cache
def shelving(form: Form, count: int) -> tuple[Kernel, Kernel, int]:
    """``put(shelf, i, body)``, ``get(shelf, i)``, and the size of a shelf for so many bodies.

    A shelf is shared memory, where a body takes one wide access, or two if it has two parts.
    """
    rests, zero = 4 * count * form.two_part, form.real(0)

    @gpu.inlined
    def put(shelf: Any, i: Any, body: Any) -> None:
        wide_store(shelf, 4 * i, (body[0], body[1], body[2], body[3]))
        if rests:
            wide_store(shelf, 4 * i + rests, (body[4], body[5], body[6], zero))

    @gpu.inlined
    def get(shelf: Any, i: Any) -> Any:
        b, r = load4(shelf, 4 * i), load4(shelf, 4 * i + rests)
        return b[0], b[1], b[2], b[3], r[0], r[1], r[2]

    return put, get, 4 * count + rests


@gpu.inlined
def body_at(bodies: Any, k: Any) -> Any:
    b = bodies
    return b[k, 0], b[k, 1], b[k, 2], b[k, 3], b[k, 4], b[k, 5], b[k, 6]


@gpu.inlined
def keep_body(bodies: Any, k: Any, body: Any) -> None:
    b = bodies
    b[k, 0], b[k, 1], b[k, 2], b[k, 3], b[k, 4], b[k, 5], b[k, 6] = body


@gpu.inlined
def replaced(body: Any, x: Any, mass: Any) -> Any:
    return x, body[1], body[2], mass, body[4], body[5], body[6]


@gpu.inlined
def store_checked(out: Any, i: Any, value: Any, fault: Any) -> None:
    out[i] = value
    if not math.isfinite(out.dtype.type(value)):
        fault[0] = 1


@gpu.inlined
def check_body(body: Any, weights: Any, i: Any, limit: float, fault: Any) -> None:
    """A coordinate beyond ``limit`` is a fault, and so is a mass under 1 / limit², unless zero."""
    mass = weights[i] if weights.size else 0
    usual = (mass == 0) | (mass * limit * limit > 1) & (mass < math.inf)
    if not usual & (abs(body[0]) + abs(body[1]) + abs(body[2]) < limit):
        fault[0] = 1
