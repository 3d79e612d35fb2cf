"""`while`, `scan` and `cond`, as real loops and branches."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from acap_jax.core.randomness import KEY_WORDS
from acap_jax.engines.fused import tensors
from acap_jax.engines.fused.code import Buffer, Code, Node
from acap_jax.engines.fused.lowering import Frame, Value, write_back
from acap_jax.engines.fused.scalars import DTYPES
from acap_jax.engines.fused.steps import flatten, is_key
from acap_jax.engines.fused.tensors import Memory, Scalars, Tensor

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
    constants = _small_ones_read(operands[: cond_nconsts + body_nconsts])
    carry = Carry.of(frame, operands[len(constants) :], constants)
    with frame.code.loop():
        values = carry.read()
        (going,) = frame.call(flatten(cond_jaxpr), constants[:cond_nconsts] + values)
        frame.code.leave_unless(going := going.at(()))
        carry.write(
            frame.call(flatten(body_jaxpr), constants[cond_nconsts:] + values, carry.buffers), going
        )
    return carry.read()


def scan(
    frame: Frame, *operands: Value, jaxpr: Any, length: int, reverse: bool, **_: Any
) -> list[Value]:
    code, body, step = frame.code, flatten(jaxpr), frame.step
    # Only what is scanned or stacked has an extra axis. The params that say so vary by version.
    unscanned, carried = (
        sum(outer.aval.ndim == inner.aval.ndim for outer, inner in zip(*names, strict=True))
        for names in ((step.inputs, body.inputs), (step.outputs, body.outputs))
    )
    constant_count = unscanned - carried
    constants = _small_ones_read(operands[:constant_count])
    rows = list(operands[unscanned:])
    carry = Carry.of(frame, operands[constant_count:][:carried], [constants, rows])
    stacks = [_unfilled(code, name.aval) for name in step.outputs[carried:]]
    if length == 0:
        return carry.read() + stacks
    with code.counting(length) as count:
        position = code.apply("sub", length - 1, count) if reverse else count
        row = jax.tree.map(lambda x: tensors.viewed(x, x.shape[1:], lambda i: (position, *i)), rows)
        results = frame.call(body, constants + carry.read() + _small_ones_read(row), carry.buffers)

        def append(stack: Memory, result: Tensor) -> None:
            unroll = isinstance(result, Scalars)
            tensors.each(
                code, result.shape, lambda i: stack.put((position, *i), result.at(i)), unroll
            )

        jax.tree.map(append, stacks, results[carried:])
        carry.write(results[:carried])
    return carry.read() + stacks


def cond(
    frame: Frame, selector: Tensor, *operands: Value, branches: Sequence[Any], **_: Any
) -> list[Value]:
    code, inputs = frame.code, _small_ones_read(operands)
    chosen = code.apply("min", code.apply("max", selector.at(()), 0), len(branches) - 1)
    if chosen.is_constant:
        return frame.call(flatten(branches[chosen.detail]), inputs)
    spare = [x.buffer for x in jax.tree.leaves(inputs) if frame.is_spare(x, [])]
    leaves, structure = jax.tree.flatten(
        [_unfilled(code, name.aval) for name in frame.step.outputs]
    )
    places = [
        x if x.size > IN_VARIABLES else tensors.constant(code, np.zeros(x.shape, DTYPES[x.kind]))
        for x in leaves
    ]
    carry, lowered = Carry(code, structure, places), []
    for number, branch in enumerate(branches):
        with code.inside(code.opened(taken := code.apply("eq", chosen, number))):
            lowered.append((code.blocks, taken, frame.call(flatten(branch), inputs, spare)))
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


def _unfilled(code: Code, aval: Any) -> Value:
    def memory(kind: str) -> Memory:
        return Memory(code, aval.shape, kind, code.allocate(math.prod(aval.shape)))

    if is_key(aval):
        return tuple(memory("u") for _ in range(KEY_WORDS))
    return memory(tensors.kind_of(aval.dtype))
