"""Shares a function's plain ``for`` loops between the threads of a team.

A loop qualifies if its turns only add to, or multiply, some totals. Each thread then takes every
n-th turn, and the totals are joined when it ends. Nothing in it may raise or reduce a vector,
since a thread that left early or waited for the others would hang them.
"""

import operator
from typing import Any

from numba import types
from numba.cuda import cgutils
from numba.cuda.core import analysis, ir, rewrites

from study.gpu.guests import surroundings, teams
from study.gpu.guests.vectors import Cursor, Vector, size_of
from study.gpu.jit import inlined
from study.gpu.lowering import compiled_as

SCALARS = (types.Number, types.Boolean)
SUMS = (operator.add, operator.iadd, operator.sub, operator.isub)
PRODUCTS = (operator.mul, operator.imul)
NEVER_RAISE = ("builtins", "math", "numpy", "study", "_operator")  # their functions of numbers


def _can_skip(kind: Any) -> bool:
    if isinstance(kind, types.EnumerateType):
        return _can_skip(kind.source_type)
    if isinstance(kind, types.ZipType):
        return bool(kind.source_types) and all(map(_can_skip, kind.source_types))
    return isinstance(kind, Cursor) or kind in (types.range_iter64_type, types.range_iter32_type)


def _skip(context: Any, builder: Any, kind: Any, iterator: Any, turns: Any) -> Any:
    """Move an iterator on by some turns. Returns how many it had left."""
    fields = context.make_helper(builder, kind, value=iterator)

    def advance(pointer: Any, step: Any) -> Any:
        now = builder.load(pointer)
        builder.store(builder.add(now, builder.mul(builder.trunc(turns, now.type), step)), pointer)
        return builder.sext(now, cgutils.intp_t)

    if isinstance(kind, types.EnumerateType):
        advance(fields.count, cgutils.intp_t(1))
        return _skip(context, builder, kind.source_type, fields.iter, turns)
    if isinstance(kind, types.ZipType):
        least, *others = (
            _skip(context, builder, each, fields[k], turns)
            for k, each in enumerate(kind.source_types)
        )
        for left in others:
            least = builder.select(builder.icmp_signed("<", left, least), left, least)
        return least
    if isinstance(kind, Cursor):
        size = size_of(context, builder, kind.vector, fields.vector)
        return builder.sub(size, advance(fields.index, cgutils.int32_t(1)))
    advance(fields.iter, fields.step)
    return advance(fields.count, fields.step.type(-1))


def _emit_skip(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    turns = context.cast(builder, values[1], kinds[1], types.intp)
    return _skip(context, builder, kinds[0], values[0], turns)


@compiled_as(lambda iterator, turns: types.intp, _emit_skip)
def skip(iterator: Any, turns: int) -> int:
    raise NotImplementedError("this only stands for compiled code")


@inlined
def take_first_turn(iterator: Any) -> Any:
    rank, size = teams.crew(skip(iterator, 0))
    skip(iterator, rank)
    return rank, size


@inlined
def leave_others_turns(iterator: Any, crew: Any) -> None:
    skip(iterator, crew[1] - 1)


def _totalling(join: Any, nothing: int) -> Any:
    """Functions for before and after a loop. Only the first thread keeps a total's old value."""
    joined = teams.scan(join)
    return (
        inlined(lambda total, crew: type(total)(nothing) if crew[0] else total),
        inlined(lambda total, crew: joined(total, nothing, crew[1])[1]),
    )


TOTALLING = {SUMS: _totalling(operator.add, 0), PRODUCTS: _totalling(operator.mul, 1)}


class ShareLoops(surroundings.WholeRewrite):
    """Rewrites the outermost loops that qualify, in a function that is given a team's vector."""

    def __init__(self, state: Any):
        self.state, self.types = state, state.typemap
        if not any(isinstance(kind, Vector) and kind.teamed for kind in self.types.values()):
            return
        self.blocks = dict(state.func_ir.blocks)
        for block in self.blocks.values():
            block.body = [each for each in block.body if not isinstance(each, ir.del_types)]
        graph, uses = (
            analysis.compute_cfg_from_blocks(self.blocks),
            analysis.compute_use_defs(self.blocks),
        )
        self.live = analysis.compute_live_map(graph, self.blocks, uses.usemap, uses.defmap)
        shared: set[int] = set()
        for loop in sorted(graph.loops().values(), key=lambda loop: -len(loop.body)):
            if loop.header not in shared and self.share(loop, graph):
                shared |= loop.body
        state.func_ir.blocks = self.blocks

    def share(self, loop: Any, graph: Any) -> bool:
        header = self.blocks[loop.header]
        turns = [each.value for each in header.find_exprs("iternext")]
        leaving = [a for a in loop.body for b, _ in graph.successors(a) if b not in loop.body]
        if len(turns) != 1 or len(loop.entries) != 1 or leaving != [loop.header]:
            return False
        (iterator,), (entry,), (after,) = turns, loop.entries, loop.exits
        body = [each for label in loop.body for each in self.blocks[label].body[:-1]]
        if not (_can_skip(self.types[iterator.name]) and all(map(self.is_harmless, body))):
            return False
        # An outer loop's iterator is only copied about.
        made = {each.target.name: each.target for each in body}
        made = {n: v for n, v in made.items() if not isinstance(self.types[n], types.IteratorType)}
        totals = {
            name: self.chain(name, body) for name in sorted(made.keys() & self.live[loop.header])
        }
        chained = [name for _, names in totals.values() for name in names]
        kept = sorted(made.keys() & self.live[after])
        if not all(kind for kind, _ in totals.values()) or len(set(chained)) < len(chained):
            return False
        if not totals or not set(kept) <= set(chained):
            return False

        start, end = self.blocks[entry], ir.Block(header.scope, header.loc)
        end.append(ir.Jump(after, header.loc))
        crew = self.call(start, take_first_turn, iterator)
        self.call(header, leave_others_turns, iterator, crew)
        for name, (kind, names) in totals.items():
            self.call(start, TOTALLING[kind][0], made[name], crew, target=made[name])
            for each in filter(names.__contains__, kept):
                self.call(end, TOTALLING[kind][1], made[each], crew, target=made[each])
        header.terminator.falsebr = max(self.blocks) + 1
        self.blocks[header.terminator.falsebr] = end
        return True

    def is_harmless(self, statement: Any) -> bool:
        """Whether it has no effect, cannot raise, and waits for no other thread."""
        if not isinstance(statement, ir.assign_types):
            return False
        value, op = statement.value, getattr(statement.value, "op", "getattr")
        if op == "getattr":  # or a constant, or a copy
            return True
        kinds = [
            self.types[each.name] for each in (value.args if op == "call" else value.list_vars())
        ]
        if op == "call":
            callee = self.types[value.func.name]
            function = getattr(callee, "typing_key", None)
            library = (getattr(function, "__module__", None) or "numpy").partition(".")[0]
            known = isinstance(callee, types.NumberClass) or (
                isinstance(callee, types.Function) and library in NEVER_RAISE
            )
            if not known or value.kws or value.vararg or (function is range and len(kinds) > 2):
                return False
            if function in (len, enumerate, zip):
                return not any(isinstance(kind, types.IteratorType) for kind in kinds)
        if op in ("getitem", "static_getitem", "exhaust_iter"):
            source = self.types[value.value.name]
            if isinstance(source, types.BaseTuple):
                return op != "getitem"
            return op != "exhaust_iter" and isinstance(self.types[statement.target.name], SCALARS)
        if op == "getiter":  # an iterator from outside the loop would carry on where it stopped
            return not isinstance(kinds[0], types.IteratorType) or value.value.is_temp
        moves_values = op in ("iternext", "pair_first", "pair_second", "build_tuple", "null")
        return moves_values or all(isinstance(kind, SCALARS) for kind in kinds)

    def chain(self, total: str, body: list[Any]) -> tuple[Any, set[str]]:
        """SUMS or PRODUCTS, if that is all that the body does with a variable, and its copies."""
        names = {total}

        def reads(statement: Any) -> list[str]:
            value = statement.value
            used = value.list_vars() if isinstance(value, ir.expr_types) else [value]
            return [
                each.name for each in used if isinstance(each, ir.var_types) and each.name in names
            ]

        while more := {each.target.name for each in body if reads(each)} - names:
            names |= more
        steps = [each for each in body if each.target.name in names]
        operations = [each.value for each in steps if not isinstance(each.value, ir.var_types)]
        real = all(isinstance(self.types[name], types.Float | types.Integer) for name in names)
        for kind in TOTALLING if real and all(len(reads(each)) == 1 for each in steps) else ():
            if all(
                each.op in ("binop", "inplace_binop")
                and each.fn in kind
                and (each.lhs.name in names or each.fn not in (operator.sub, operator.isub))
                for each in operations
            ):
                return kind, names
        return None, names

    def call(self, block: Any, function: Any, *args: Any, target: Any = None) -> Any:
        """Add a typed call at the end of a block, and return the variable that gets its result."""
        typing, place = self.state.typingctx, block.loc
        callee, kind = block.scope.redefine("$share", place), typing.resolve_value_type(function)
        signature = typing.resolve_function_type(kind, [self.types[each.name] for each in args], {})
        if target is None:
            target = block.scope.redefine("$share", place)
            self.types[target.name] = signature.return_type
        call = ir.Expr.call(callee, args, (), place)
        self.types[callee.name], self.state.calltypes[call] = kind, signature
        block.insert_before_terminator(
            ir.Assign(ir.Global("share", function, place), callee, place)
        )
        block.insert_before_terminator(ir.Assign(call, target, place))
        return target


rewrites.rewrite_registry.rewrites["after-inference"].append(ShareLoops)
