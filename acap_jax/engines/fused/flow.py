"""`while`, `scan` and `cond`, as real loops and branches."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
from jax import lax
from jax.extend.core import jaxpr_as_fun

from acap_jax.engines.fused import tensors
from acap_jax.engines.fused.code import Code, Unsupported
from acap_jax.engines.fused.lowering import Frame, Value, write_back
from acap_jax.engines.fused.nodes import Buffer, Node
from acap_jax.engines.fused.steps import is_key
from acap_jax.engines.fused.tensors import Lazy, Memory, Scalars, Tensor

IN_VARIABLES = tensors.SELECTED
"""Larger arrays pass through a loop or a branch in memory, where an index can reach them."""


class Carry:
    """Values that outlive a block: small arrays in variables, the others at home in memory."""

    def __init__(self, code: Code, structure: Any, places: list[Tensor]) -> None:
        self.code, self.structure = code, structure
        self.places = [
            place if isinstance(place, Memory) else _mapped(code.variable, place.scalars())
            for place in places
        ]

    @classmethod
    def of(cls, frame: Frame, values: Sequence[Value], others: Sequence[Value]) -> "Carry":
        leaves, structure = jax.tree.flatten(list(values))
        leaves = _small_ones_read(leaves)
        for n, leaf in enumerate(leaves):
            if leaf.size > IN_VARIABLES:
                leaves[n] = frame.writable(leaf, [others, leaves[:n], leaves[n + 1 :]])
        return cls(frame.code, structure, leaves)

    @property
    def buffers(self) -> list[Buffer]:
        return [place.buffer for place in self.places if isinstance(place, Memory)]

    def read(self) -> list[Value]:
        leaves = [p if isinstance(p, Memory) else _mapped(self.code.read, p) for p in self.places]
        return list(jax.tree.unflatten(self.structure, leaves))

    def write(self, values: Sequence[Value], where: Node | None = None) -> None:
        homes, tables = [], []
        for place, value in zip(self.places, jax.tree.leaves(list(values)), strict=True):
            if isinstance(place, Memory):
                homes.append(place)
                tables.append(value)
            else:
                for variable, node in zip(
                    place.nodes.flat, value.scalars().nodes.flat, strict=True
                ):
                    self.code.assign(variable, node, where)
        write_back(homes, tables)


def _mapped(function: Any, small: Scalars) -> Scalars:
    return Scalars.of(small.code, small.shape, small.kind, lambda index: function(small.at(index)))


def _small_ones_read(values: Sequence[Value]) -> list[Value]:
    return list(jax.tree.map(lambda x: x.scalars() if x.size <= IN_VARIABLES else x, list(values)))


def while_loop(
    frame: Frame,
    *operands: Value,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Value]:
    if cond_jaxpr.out_avals[0].shape:
        loops = partial(_many_loops, cond_jaxpr, body_jaxpr, cond_nconsts, body_nconsts)
        return frame.call(frame.traced(loops), operands, frame.spare(operands))
    constants = _small_ones_read(operands[: cond_nconsts + body_nconsts])
    carry = Carry.of(frame, operands[len(constants) :], constants)
    with frame.code.loop():
        values = carry.read()
        (going,) = frame.call(cond_jaxpr, constants[:cond_nconsts] + values)
        frame.code.leave_unless(going := going.at(()))
        carry.write(frame.call(body_jaxpr, constants[cond_nconsts:] + values, carry.buffers), going)
    return carry.read()


def _many_loops(condition: Any, body: Any, tested: int, used: int, *operands: Any) -> Any:
    """`vmap` leaves a condition for each element. Those that have ended wait for the last."""

    def with_condition(values: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        return jaxpr_as_fun(condition)(*operands[:tested], *values)[0], values

    def advance(carry: tuple[Any, Sequence[Any]]) -> tuple[Any, Sequence[Any]]:
        going, values = carry

        def where_going(new: Any, old: Any) -> Any:
            return lax.select(lax.broadcast_in_dim(going, old.shape, range(going.ndim)), new, old)

        advanced = jaxpr_as_fun(body)(*operands[tested:][:used], *values)
        return with_condition(tuple(map(where_going, advanced, values)))

    start = with_condition(operands[tested + used :])
    return lax.while_loop(lambda carry: carry[0].any(), advance, start)[1]


def scan(
    frame: Frame,
    *operands: Value,
    jaxpr: Any,
    length: int,
    reverse: bool,
    unroll: int,
    **counts: Any,
) -> list[Value]:
    code, step = frame.code, frame.step
    # Only what is scanned or stacked has an extra axis. The params that say so vary by version.
    if unknown := counts.keys() - {"num_consts", "num_carry", "ft_in", "ft_out"}:
        raise Unsupported(f"with the parameter {min(unknown)}")
    unscanned, carried = (
        sum(outer.aval.ndim == inner.ndim for outer, inner in zip(*sides, strict=True))
        for sides in ((step.inputs, jaxpr.in_avals), (step.outputs, jaxpr.out_avals))
    )
    constant_count = unscanned - carried
    constants = _small_ones_read(operands[:constant_count])
    rows = list(operands[unscanned:])
    first = list(operands[constant_count:unscanned])

    is_small = all(x.is_small for x in jax.tree.leaves(first)) and 0 < length <= code.unrolled
    if is_small and not 0 < unroll < length and carried == len(step.outputs):
        for number in range(length)[:: -1 if reverse else 1]:
            row = jax.tree.map(partial(_row, number), rows)
            first = frame.inline(jaxpr, constants + first + _small_ones_read(row))
        return first
    carry = Carry.of(frame, first, [constants, rows])
    stacks = _stacks(frame, [name.aval for name in step.outputs[carried:]], rows, constants)
    if length == 0:
        return carry.read() + stacks
    homes = {stack.buffer for stack in jax.tree.leaves(stacks)}
    rows = jax.tree.map(_indexable, rows)
    with code.counting(length) as count:
        position = code.apply("sub", length - 1, count) if reverse else count
        row = jax.tree.map(
            lambda x: x.row(position) if x.sources & homes else _row(position, x), rows
        )
        inputs = constants + carry.read() + _small_ones_read(row)
        results = frame.call(jaxpr, inputs, [*carry.buffers, *homes])
        kept = jax.tree.map(lambda x: x.detached() if x.sources & homes else x, results[:carried])
        places = [stack.row(position) for stack in jax.tree.leaves(stacks)]
        write_back(places, jax.tree.leaves(results[carried:]))
        carry.write(kept)
    return carry.read() + stacks


def _row(position: int | Node, x: Tensor) -> Tensor:
    return tensors.viewed(x, x.shape[1:], lambda index: (position, *index))


def _indexable(x: Tensor) -> Tensor:
    """Named scalars go to memory, or each pass would pick its row by selects."""
    if not isinstance(x, Scalars):
        return x
    first = Scalars(x.code, x.nodes[0, ...], x.kind)
    if (x.nodes != first.nodes).any():
        return x.in_memory()
    return Lazy(x.code, x.shape, x.kind, lambda index: first.at(index[1:]), [], 0)


def _stacks(frame: Frame, avals: list[Any], rows: list[Value], others: list[Value]) -> list[Value]:
    """Where a loop's results go. A scanned table that nothing else reads is updated in place."""
    stacks, untaken = [_unfilled(frame.code, aval) for aval in avals], list(range(len(rows)))
    for place, stack in enumerate(stacks):
        for n in untaken:
            x, rest = rows[n], [others, rows[:n], rows[n + 1 :]]
            if _are_alike(x, stack) and frame.is_spare(x, rest):
                stacks[place] = x
                untaken.remove(n)
                break
    for stack in jax.tree.leaves(stacks):
        stack.is_looped = True
    return stacks


def _are_alike(one: Value, other: Value) -> bool:
    in_memory = isinstance(one, Memory) and isinstance(other, Memory)
    return in_memory and (one.shape, one.kind) == (other.shape, other.kind)


def cond(frame: Frame, selector: Tensor, *operands: Value, branches: Sequence[Any]) -> list[Value]:
    code, inputs = frame.code, _small_ones_read(operands)
    chosen = code.apply("min", code.apply("max", selector.at(()), 0), len(branches) - 1)
    if chosen.is_constant:
        return frame.call(branches[chosen.detail], inputs, frame.spare(inputs))
    spare = frame.spare(inputs)
    leaves, structure = jax.tree.flatten(
        [_unfilled(code, name.aval) for name in frame.step.outputs]
    )
    places = [x if x.size > IN_VARIABLES else _zeros(code, x) for x in leaves]
    carry, lowered = Carry(code, structure, places), []
    for number, branch in enumerate(branches):
        with code.inside(code.opened(taken := code.apply("eq", chosen, number))):
            lowered.append((code.blocks, taken, frame.call(branch, inputs, spare)))
    # A table that some branch updates in place, or passes through, stays where it is.
    for _blocks, _taken, results in lowered:
        for n, result in enumerate(jax.tree.leaves(results)):
            if (
                isinstance(result, Memory)
                and result.buffer in spare
                and carry.places[n] is leaves[n]
            ):
                spare = [buffer for buffer in spare if buffer is not result.buffer]
                carry.places[n] = result
    for blocks, taken, results in lowered:
        with code.inside(blocks):
            carry.write(results, taken)
        code.close_branch(blocks)
    return carry.read()


def _zeros(code: Code, like: Tensor) -> Scalars:
    return Scalars.of(code, like.shape, like.kind, lambda _: code.constant(0, like.kind))


def _unfilled(code: Code, aval: Any) -> Value:
    def memory(kind: str) -> Memory:
        return Memory(code, aval.shape, kind, code.allocate(math.prod(aval.shape)))

    if is_key(aval):
        return tuple(
            memory("u") for _ in range(jax.eval_shape(jax.random.key_data, aval).shape[-1])
        )
    return memory(tensors.kind_of(aval.dtype))
