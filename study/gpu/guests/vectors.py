"""Vectors for GPU code that are formulas, not memory.

A GPU thread cannot allocate the array ``x ** 2``. Here that expression only remembers its
operands, and computes an element when one is read, so ``np.sum(x ** 2)`` becomes a single loop.
Vectors are read-only, so nothing can change between the two moments. Indices have 32 bits.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.cuda import cgutils
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.cpython import slicing
from numba.cuda.cudaimpl import lower
from numba.cuda.datamodel import models
from numba.cuda.extending import make_attribute_wrapper, register_model, type_callable

# The rules that are not a scalar function. POINT is STORED for a function's first argument.
STORED, POINT, SLICED, COUNTED = "stored", "point", "sliced", "counted"


class Vector(types.IterableType):
    """``rule`` makes an element out of ``parts``, which are vectors, arrays and numbers.

    A ``teamed`` one is the same in every thread of a team, which may therefore share its loops.
    """

    def __init__(self, rule: Any, parts: Any, dtype: Any, teamed: bool = False):
        self.teamed: bool = teamed or any(getattr(part, "teamed", False) for part in parts)
        self.rule, self.parts, self.dtype = rule, types.Tuple(parts), dtype
        inherited = any(getattr(part, "of_single_point", False) for part in parts)
        self.of_single_point: bool = inherited or (rule == POINT and dtype == types.float32)
        inside = ", ".join(map(str, parts)) + ", teamed" * teamed
        super().__init__(f"read-only vector {getattr(rule, '__name__', rule)}({inside})")

    @property
    def key(self) -> Any:
        return self.rule, self.parts, self.teamed

    @property
    def iterator_type(self) -> Any:
        return Cursor(self)


class Cursor(types.SimpleIteratorType):
    def __init__(self, vector: Vector):
        self.vector = vector
        super().__init__(f"iterator of {vector}", vector.dtype)


@register_model(Vector)
class _VectorModel(models.StructModel):
    def __init__(self, manager: Any, kind: Vector):
        super().__init__(manager, kind, [("size", types.intp), ("parts", kind.parts)])


@register_model(Cursor)
class _CursorModel(models.StructModel):
    def __init__(self, manager: Any, kind: Cursor):
        members = [("index", types.EphemeralPointer(types.int32)), ("vector", kind.vector)]
        super().__init__(manager, kind, members)


make_attribute_wrapper(Vector, "size", "size")


def is_sequence(kind: Any) -> bool:
    return isinstance(kind, Vector) or (isinstance(kind, types.Array) and kind.ndim == 1)


def stored(kind: Any, teamed: bool, rule: str = STORED) -> Any:
    """The type that stands for a 1-D array, alone or in a tuple. Others are left as they are."""
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.BaseTuple.from_types([stored(item, teamed) for item in kind])
    is_flat = isinstance(kind, types.Array) and kind.ndim == 1
    return Vector(rule, [kind], kind.dtype, teamed) if is_flat else kind


def make(context: Any, builder: Any, kind: Vector, size: Any, parts: Any) -> Any:
    vector = context.make_helper(builder, kind)
    vector.size, vector.parts = size, context.make_tuple(builder, kind.parts, parts)
    return vector._getvalue()


def size_of(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    fields = context.make_helper(builder, kind, value=value)
    return fields.size if isinstance(kind, Vector) else fields.nitems


def as_stored(context: Any, builder: Any, wanted: Any, value: Any) -> Any:
    """An argument as the type that ``stored`` gave for it."""
    if isinstance(wanted, types.BaseAnonymousTuple):
        items = zip(wanted, cgutils.unpack_tuple(builder, value, len(wanted)), strict=True)
        return context.make_tuple(builder, wanted, [as_stored(context, builder, *i) for i in items])
    if not isinstance(wanted, Vector):
        return value
    size = size_of(context, builder, wanted.parts[0], value)
    return make(context, builder, wanted, size, [value])


def _scalar_call(typing: Any, function: Any, kinds: Any) -> tuple[Any, Any]:
    callee = typing.resolve_value_type(function)
    return callee, typing.resolve_function_type(callee, tuple(kinds), {})


def _call(context: Any, builder: Any, function: Any, kinds: Any, values: Any) -> Any:
    callee, signature = _scalar_call(context.typing_context, function, kinds)
    if isinstance(signature.args[0], types.BaseTuple):  # the function takes *args
        kinds, values = signature.args, [context.make_tuple(builder, signature.args[0], values)]
    given = zip(values, kinds, signature.args, strict=True)
    return context.get_function(callee, signature)(
        builder, [context.cast(builder, *g) for g in given]
    )


def _item_types(kinds: Any) -> list[Any]:
    """Beside a float32 point a lone number counts as float32, as Python's numbers do in NumPy."""
    reals = {kind.dtype for kind in kinds if is_sequence(kind)} - {types.boolean}
    single = any(getattr(kind, "of_single_point", False) for kind in kinds)
    single = single and reals == {types.float32}
    lone = dict.fromkeys((types.float64, types.int64) if single else (), types.float32)
    return [kind.dtype if is_sequence(kind) else lone.get(kind, kind) for kind in kinds]


def element(context: Any, builder: Any, kind: Any, value: Any, index: Any) -> Any:
    """Emit the code for one element of a vector or a 1-D array."""
    fields = context.make_helper(builder, kind, value=value)
    if isinstance(kind, types.Array):
        address = cgutils.get_item_pointer(context, builder, kind, fields, [index])
        return context.unpack_value(builder, kind.dtype, address)
    parts = cgutils.unpack_tuple(builder, fields.parts, len(kind.parts))
    if kind.rule == COUNTED:
        return builder.add(parts[0], index)
    if kind.rule == SLICED:
        index = builder.add(parts[1], builder.mul(parts[2], index))
    if kind.rule in (STORED, POINT, SLICED):
        return element(context, builder, kind.parts[0], parts[0], index)
    items = _item_types(kind.parts)
    for k, part in enumerate(kind.parts):
        if is_sequence(part):  # one of size 1 is repeated, as in NumPy
            whole = builder.icmp_signed(
                "==", size_of(context, builder, part, parts[k]), fields.size
            )
            at = builder.select(whole, index, index.type(0))
            parts[k] = element(context, builder, part, parts[k], at)
        else:
            parts[k] = context.cast(builder, parts[k], part, items[k])
    return _call(context, builder, kind.rule, items, parts)


def _common_size(context: Any, builder: Any, sizes: list[Any]) -> Any:
    common, one = sizes[0], sizes[0].type(1)
    for size in sizes[1:]:
        common = builder.select(builder.icmp_signed("==", common, one), size, common)
        fits = builder.or_(*(builder.icmp_signed("==", size, other) for other in (common, one)))
        with cgutils.if_unlikely(builder, builder.not_(fits)):
            context.fndesc.call_conv.return_user_exc(builder, ValueError, ("unequal sizes",))
    return common


def lift(function: Any, rule: Any, count: int, *, scalars: bool) -> None:
    """Compile ``function`` of ``count`` arguments as ``rule``, element by element.

    Without ``scalars``, calls that involve no vector keep the meaning that Numba gives them.
    """

    def result(typing: Any, *given: Any) -> Any:
        kinds = [types.unliteral(kind) for kind in given]
        items = _item_types(kinds)
        ours = scalars or any(isinstance(kind, Vector) for kind in kinds)
        if not (ours and all(isinstance(item, types.Number | types.Boolean) for item in items)):
            return None
        if (signature := _scalar_call(typing, rule, items)[1]) is None:
            return None
        dtype = signature.return_type
        return Vector(rule, kinds, dtype) if any(map(is_sequence, kinds)) else dtype

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kinds = [types.unliteral(kind) for kind in signature.args]
        values = [  # a constant exponent arrives as a Python number
            value if isinstance(value, ir.Value) else context.get_constant(kind, value)
            for kind, value in zip(kinds, given, strict=True)
        ]
        if not isinstance(signature.return_type, Vector):
            return _call(context, builder, rule, kinds, values)
        pairs = [pair for pair in zip(kinds, values, strict=True) if is_sequence(pair[0])]
        size = _common_size(context, builder, [size_of(context, builder, *pair) for pair in pairs])
        return make(context, builder, signature.return_type, size, values)

    typers: list[Callable[..., Any]] = [  # Numba reads the number of arguments off the typer
        lambda typing: lambda a: result(typing, a),
        lambda typing: lambda a, b: result(typing, a, b),
        lambda typing: lambda a, b, c: result(typing, a, b, c),
    ]
    type_callable(function)(typers[count - 1])
    others = (Vector, types.Array, types.Number, types.Boolean)
    patterns = [each for each in itertools.product(others, repeat=count) if Vector in each]
    for pattern in [(types.Any,) * count] if scalars else patterns:
        lower(function, *pattern)(emit)


def counted(start: int, stop: int) -> Any:
    """The integers from ``start`` up to ``stop``."""
    return range(start, stop)


@type_callable(counted)
def _type_counted(typing: Any) -> Any:
    def typer(start: Any, stop: Any) -> Any:
        whole = isinstance(start, types.Integer) and isinstance(stop, types.Integer)
        return Vector(COUNTED, [types.intp], types.intp) if whole else None

    return typer


@lower(counted, types.Integer, types.Integer)
def _counted(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    given = zip(values, signature.args, strict=True)
    start, stop = (context.cast(builder, *each, types.intp) for each in given)
    stop = builder.select(builder.icmp_signed("<", stop, start), start, stop)
    return make(context, builder, signature.return_type, builder.sub(stop, start), [start])


@type_callable(len)
def _type_len(typing: Any) -> Any:
    return lambda vector: types.intp if isinstance(vector, Vector) else None


@lower(len, Vector)
def _len(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return size_of(context, builder, signature.args[0], values[0])


@type_callable(operator.getitem)
def _type_getitem(typing: Any) -> Any:
    def typer(vector: Any, index: Any) -> Any:
        if isinstance(vector, Vector) and isinstance(index, types.SliceType):
            return Vector(SLICED, [vector, types.intp, types.intp], vector.dtype)
        return (
            vector.dtype
            if isinstance(vector, Vector) and isinstance(index, types.Integer)
            else None
        )

    return typer


@lower(operator.getitem, Vector, types.Integer)
def _item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.int32)
    if signature.args[1].signed:
        size = builder.trunc(_len(context, builder, signature, values), index.type)
        index = slicing.fix_index(builder, index, size)
    return element(
        context, builder, signature.args[0], values[0], builder.zext(index, cgutils.intp_t)
    )


@lower(operator.getitem, Vector, types.SliceType)
def _slice(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    cut = context.make_helper(builder, signature.args[1], value=values[1])
    slicing.guard_invalid_slice(context, builder, signature.args[1], cut)
    slicing.fix_slice(builder, cut, _len(context, builder, signature, values))
    size = slicing.get_slice_length(builder, cut)
    start = builder.select(builder.icmp_signed("==", size, size.type(0)), size, cut.start)
    return make(context, builder, signature.return_type, size, [values[0], start, cut.step])


@lower("getiter", Vector)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    cursor = context.make_helper(builder, signature.return_type)
    cursor.index = cgutils.alloca_once_value(builder, cgutils.int32_t(0))
    cursor.vector = values[0]
    return cursor._getvalue()


@lower("iternext", Cursor)
@iternext_impl(RefType.BORROWED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    """With no branch, unlike an array's iterator, whose loops the GPU's compiler never unrolls.

    Past the end it reads element 0, which nothing uses. An empty slice begins at 0 for this.
    """
    kind, cursor = (
        signature.args[0].vector,
        context.make_helper(builder, signature.args[0], value=values[0]),
    )
    index = builder.load(cursor.index)
    size = builder.trunc(size_of(context, builder, kind, cursor.vector), index.type)
    valid = builder.icmp_unsigned("<", index, size)
    result.set_valid(valid)
    at = builder.zext(builder.select(valid, index, index.type(0)), cgutils.intp_t)
    result.yield_(element(context, builder, kind, cursor.vector, at))
    builder.store(builder.add(index, index.type(1)), cursor.index)
