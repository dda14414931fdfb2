"""The public functions: check the arguments, choose a back end, and return the result."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from study import checks, gpu
from study.askap import cpu, cuda
from study.askap.model import Samples, Sizes
from study.gpu.arrays import NEGLIGIBLE_BYTES, Array
from study.gpu.bus.transfer import device_count
from study.gpu.bus.windows import moved
from study.gpu.routes import Route, Routes

LARGEST = 2**31 - 1  # samples, stamps or pixels
UNSIGNED = {np.dtype(f"i{size}"): np.dtype(f"u{size}") for size in (4, 8)}
Shape = tuple[int, int]
_routes = Routes()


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
    if type(height) is type(width) is int and height > 0 < width:
        return height, width
    return checks.integer("shape", height, 1), checks.integer("shape", width, 1)


def _indices(name: str, given: Any) -> Array:
    empty = isinstance(given, list | tuple) and not given  # NumPy would make it float64
    return checks.array(name, np.zeros(0, int) if empty else given, ndim=1, kinds="iu")


def _require_equal_lengths(**arrays: Array) -> None:
    if len({len(each) for each in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(each)}" for name, each in arrays.items())
        raise ValueError(f"every sample needs one of each, but the lengths differ: {lengths}")


def _require_within(samples: Sequence[Array], last: tuple[int, int, int]) -> None:
    """Raise for the first row, column or stamp number that is out of range."""
    for name, indices, most in zip(Samples._fields, samples, last, strict=True):
        wide = indices if indices.dtype in UNSIGNED else indices.astype(np.int64)
        unsigned = wide.view(UNSIGNED[wide.dtype])  # so a negative index is a large one
        if cpu.exceeds(unsigned, most):
            i = int((unsigned > most).argmax())
            fault = "is not in the table" if name == "stamps" else "puts a stamp outside the image"
            raise ValueError(
                f"{name}[{i}] = {int(indices[i])} {fault}: {name} must be in the range 0 to {most}"
            )


def _checked(given: Sequence[Any], shape: Shape | None) -> tuple[Array, ...]:
    """The five inputs as arrays. ``shape`` is None for degridding."""
    data, *indices, table = given
    data = checks.array("values" if shape else "image", data, ndim=1 if shape else 2, kinds="biufc")
    samples = Samples(*map(_indices, Samples._fields, indices))
    _require_equal_lengths(**({"values": data} if shape else {}), **samples._asdict())
    return data, *samples, _table(table, shape or data.shape)


def _sizes(inputs: Sequence[Array], shape: Shape | None) -> Sizes:
    data, *samples, table = inputs
    single = np.result_type(data.dtype, table.dtype, np.complex64) == np.complex64
    dtype = np.dtype(np.complex64 if single else np.complex128)
    narrow = all(np.can_cast(each.dtype, np.int32) for each in samples)
    index = np.dtype(np.int32 if narrow else np.int64)
    stamps, size, _ = table.shape
    return Sizes(len(samples[0]), shape or data.shape, stamps, size, dtype, index)


def _copied_bytes(inputs: Sequence[Array], dtypes: Sequence[Any], on_gpu: bool) -> int:
    """Of the inputs that the back end cannot use as they are."""
    return sum(
        each.size * dtype.itemsize
        for each, dtype in zip(inputs, dtypes, strict=True)
        if gpu.is_device_array(each) != on_gpu or each.dtype != dtype or not each.flags.c_contiguous
    )


def _route(like: Sequence[Array], shape: Shape | None, backend: str, variant: Any) -> Route:
    """The way from arrays of these shapes, types and places to their result."""
    sizes, on_gpu = _sizes(like, shape), backend == "cuda"
    module, output = cuda if on_gpu else cpu, shape or (sizes.samples,)
    if variant is not None:
        checks.choice("variant", variant, module.VARIANTS)
    copied = _copied_bytes(like, sizes.dtypes, on_gpu)
    needed = copied + math.prod(output) * sizes.dtype.itemsize
    gpu.require_memory(needed, backend)
    amounts = {"rows": sizes.samples, "table": sizes.stamps, "the image": sizes.pixels}
    for name, amount in amounts.items():
        if amount > LARGEST:
            raise ValueError(f"{name} is too large: it has {amount:,} entries, over {LARGEST:,}")
    if not sizes.samples:
        return lambda inputs: gpu.namespace(inputs[0]).zeros(output, sizes.dtype)

    solve, workspace = module.solver(sizes, bool(shape), variant)
    gpu.require_memory(needed := needed + workspace, backend)
    if copied or (on_gpu and device_count() > 1):
        solve = module.with_copies(solve, sizes.dtypes)
    # With nothing to copy, the result is allocated first, and CuPy raises a MemoryError of its own.
    ask_for_memory = needed > NEGLIGIBLE_BYTES and (copied or not on_gpu)
    test_first = on_gpu and not any(map(gpu.is_device_array, like[1:4]))
    elsewhere, last = gpu.is_device_array(like[0]) != on_gpu, sizes.last

    def follow(inputs: Sequence[Array]) -> Array:
        if ask_for_memory:
            gpu.require_memory(needed, backend)
        if test_first:
            _require_within(inputs[1:4], last)
        if (result := solve(inputs)) is None:
            _require_within(inputs[1:4], last)
        return moved(result, not on_gpu) if elsewhere else result

    return follow


def _solve(given: tuple[Any, ...], shape: Shape | None, backend: str, variant: Any) -> Array:
    """Arrays like those of an earlier call need no checks but of their indices."""
    if route := _routes.find(given, options := (backend, variant, shape)):
        return route(given)
    inputs = _checked(given, shape)
    route = _routes.find(inputs, options)
    if not route:
        route = _route(inputs, shape, gpu.choose_backend(backend), variant)
        _routes.keep(route, inputs, options)
    return route(inputs)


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
    return _solve((values, rows, cols, stamps, table), _shape(shape), backend, variant)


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
    return _solve((image, rows, cols, stamps, table), None, backend, variant)
