"""The public functions: check the arguments, choose a back end, and return the result."""

import math
from typing import Any

import numpy as np

from study import checks, gpu
from study.askap import cpu, cuda
from study.askap.model import Samples
from study.gpu.arrays import Array

LARGEST = 2**31 - 1  # samples, stamps or pixels


def _table(table: Any, shape: tuple[int, ...]) -> Array:
    table = checks.array("table", table, ndim=3, kinds="biufc")
    if table.shape[1] != table.shape[2] or not table.size:
        raise ValueError(f"table must have shape (S, K, K) with S, K ≥ 1, not {table.shape}")
    if table.shape[1] > min(shape):
        raise ValueError(f"table's {table.shape[1:]} stamps do not fit an image of shape {shape}")
    return table


def _shape(shape: Any) -> tuple[int, int]:
    try:
        height, width = shape
    except (TypeError, ValueError):
        raise ValueError(f"shape must be (height, width), not {shape!r}") from None
    return checks.integer("shape", height, 1), checks.integer("shape", width, 1)


def _indices(name: str, given: Any) -> Array:
    empty = isinstance(given, list | tuple) and not given  # NumPy would make it float64
    return checks.array(name, np.zeros(0, int) if empty else given, ndim=1, kinds="iu")


def _require_equal_lengths(**arrays: Array) -> None:
    if len({len(each) for each in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(each)}" for name, each in arrays.items())
        raise ValueError(f"every sample needs one of each, but the lengths differ: {lengths}")


def _require_within(samples: Samples, last: tuple[int, int, int]) -> None:
    """Raise for the first row, column or stamp number that is out of range."""
    for name, indices, most in zip(Samples._fields, samples, last, strict=True):
        if len(indices) and (int(indices.min()) < 0 or int(indices.max()) > most):
            i = int(((indices < 0) | (indices.astype(np.uint64) > most)).argmax())
            fault = "is not in the table" if name == "stamps" else "puts a stamp outside the image"
            raise ValueError(
                f"{name}[{i}] = {int(indices[i])} {fault}: {name} must be in the range 0 to {most}"
            )


def _prepare(
    data: Array, samples: Samples, table: Array, shape: tuple[int, int], backend: str, variant: Any
) -> tuple[Any, Array, Samples, Array]:
    """The back end's module, and the checked inputs where it needs them, in a common precision."""
    backend, size = gpu.choose_backend(backend), table.shape[1]
    module, move = (cuda, gpu.to_device) if backend == "cuda" else (cpu, gpu.to_host)
    if variant is not None:
        checks.choice("variant", variant, module.VARIANTS)
    single = np.result_type(data.dtype, table.dtype, np.complex64) == np.complex64
    dtype = np.dtype(np.complex64 if single else np.complex128)

    count, pixels, gridding = len(samples.rows), math.prod(shape), data.ndim == 1
    items = pixels if gridding else count
    for each in (data, table):
        in_place = gpu.is_device_array(each) == (backend == "cuda") and each.flags.c_contiguous
        items += 0 if in_place and each.dtype == dtype else each.size
    gpu.require_memory(items * dtype.itemsize + module.workspace(count, size, gridding), backend)
    for name, amount in (("rows", count), ("table", len(table)), ("the image", pixels)):
        if amount > LARGEST:
            raise ValueError(f"{name} is too large: it has {amount:,} entries, over {LARGEST:,}")

    last = (shape[0] - size, shape[1] - size, len(table) - 1)
    on_device = backend == "cuda" and count and all(map(gpu.is_device_array, samples))
    packed = cuda.pack(samples, last) if on_device else None
    if packed is None:
        _require_within(samples, last)
        packed = Samples(*(move(each, np.int32) for each in samples))
    return module, move(data, dtype), packed, move(table, dtype)


def grid(
    values: Any,
    rows: Any,
    cols: Any,
    stamps: Any,
    table: Any,
    *,
    shape: tuple[int, int],
    backend: str = "auto",
    variant: str | None = None,
) -> Array:
    """An image of this shape, into which ``values[i] * table[stamps[i]]`` is added for each i.

    ``table`` has shape (S, K, K), and a stamp's top-left corner goes at ``(rows[i], cols[i])``.
    The image is on the GPU if ``values`` is. The same call on the same machine gives the same bits.
    """
    values, shape = checks.array("values", values, ndim=1, kinds="biufc"), _shape(shape)
    samples = Samples(*map(_indices, Samples._fields, (rows, cols, stamps)))
    _require_equal_lengths(values=values, **samples._asdict())
    module, *inputs = _prepare(values, samples, _table(table, shape), shape, backend, variant)
    return gpu.like(module.grid(*inputs, shape, variant), values)


def degrid(
    image: Any,
    rows: Any,
    cols: Any,
    stamps: Any,
    table: Any,
    *,
    backend: str = "auto",
    variant: str | None = None,
) -> Array:
    """For each i, the sum of ``table[stamps[i]]`` times the image under it, with no conjugate.

    This is the transpose of ``grid``. The values are on the GPU if ``image`` is.
    """
    image = checks.array("image", image, ndim=2, kinds="biufc")
    samples = Samples(*map(_indices, Samples._fields, (rows, cols, stamps)))
    _require_equal_lengths(**samples._asdict())
    table = _table(table, image.shape)
    module, *inputs = _prepare(image, samples, table, image.shape, backend, variant)
    return gpu.like(module.degrid(*inputs, variant), image)
