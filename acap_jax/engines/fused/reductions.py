"""Sums, extremes, running totals and matrix products."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acap_jax.engines.fused import tensors
from acap_jax.engines.fused.code import Code
from acap_jax.engines.fused.lowering import Frame
from acap_jax.engines.fused.movement import transposed
from acap_jax.engines.fused.nodes import Node
from acap_jax.engines.fused.scalars import DTYPES
from acap_jax.engines.fused.tensors import Index, Memory, Scalars, Tensor
from acap_jax.engines.fused.unrolling import ALWAYS_UNROLLED

ACCUMULATORS = 64
"""Up to this many results are built side by side, in one loop over what is reduced."""
TILE = 32
"""Among more results, those of the last axes are built side by side, up to this many."""
PLAIN_SUM, PLAIN_PRODUCT = 256, 1024
"""Longer sums of floats carry their rounding error along, or they would drift."""
REREAD = 8
"""An operand that a product reads this often is first copied to where reading is quickest."""


def neutral(code: Code, op: str, kind: str) -> Node:
    if op in ("max", "min") and kind != "b":
        lowest, highest = (
            (-np.inf, np.inf)
            if kind == "f"
            else (np.iinfo(DTYPES[kind]).min, np.iinfo(DTYPES[kind]).max)
        )
        return code.constant(lowest if op == "max" else highest, kind)
    value = {"mul": 1, "min": 1, "and": -1}.get(op, 0)
    return code.constant(np.array(value).astype(DTYPES[kind]), kind)


def _reduced(
    frame: Frame,
    extent: Sequence[int],
    start: list[Node],
    step: Callable[[Index, Index, list[Node]], list[Node]],
) -> Tensor:
    """For each index of the result, carry `start` over the extent, and keep its first value."""
    code, shape, width, kind = frame.code, frame.shape, len(start), start[0].kind

    def side_by_side(outer: Index, unrolled: int) -> Scalars:
        tile = shape[len(outer) :]
        indices = [(*outer, *index) for index in itertools.product(*map(range, tile))]

        def all_steps(inner: Index, values: list[Node]) -> list[Node]:
            sofar = (values[n : n + width] for n in range(0, len(values), width))
            return [x for i, own in zip(indices, sofar, strict=True) for x in step(i, inner, own)]

        results = tensors.fold(
            code, extent, all_steps, start * len(indices), unrolled // max(1, len(indices))
        )
        return Scalars(code, np.array(results[::width], object).reshape(tile), kind)

    size = math.prod(shape)
    if size <= min(ACCUMULATORS, code.unrolled) or size * math.prod(extent) <= code.unrolled:
        return side_by_side((), code.unrolled)
    looped = next(n for n in range(len(shape) + 1) if math.prod(shape[n:]) <= TILE)
    result = Memory(code, shape, kind, code.allocate(size))

    def put_tile(outer: Index, nothing: list[Node]) -> list[Node]:
        for index, node in np.ndenumerate(side_by_side(outer, ALWAYS_UNROLLED).nodes):
            result.put((*outer, *index), node)
        return nothing

    tensors.fold(code, shape[:looped], put_tile, [], 1)
    return result


def _last(x: Tensor, axes: Sequence[int]) -> Tensor:
    order = [axis for axis in range(len(x.shape)) if axis not in axes] + list(axes)
    return x if order == sorted(order) else transposed(x, order)


def _accumulator(
    code: Code, op: str, kind: str, is_long: bool
) -> tuple[list[Node], Callable[[list[Node], Node], list[Node]]]:
    """What to carry, with the total first, and how to take in one more value."""
    start, apply = neutral(code, op, kind), code.apply
    if (op, kind) != ("add", "f") or not is_long:
        return [start], lambda sofar, x: [x if sofar[0] is start else apply(op, sofar[0], x)]

    def kahan(sofar: list[Node], x: Node) -> list[Node]:
        total = apply("add", sofar[0], addition := apply("add", x, sofar[1]))
        lost = apply("sub", addition, apply("sub", total, sofar[0]))
        return [total, apply("select", apply("is_finite", total), lost, 0)]

    return [start, start], kahan


def _in_pairs(code: Code, op: str, nodes: list[Node]) -> Node:
    """As a tree, since a processor would wait for each link of a chain."""
    if len(nodes) == 1:
        return nodes[0]
    halves = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
    return code.apply(op, *(_in_pairs(code, op, half) for half in halves))


def reduce(op: str, frame: Frame, x: Tensor, *, axes: Sequence[int]) -> Tensor:
    rows, extent = _last(x, axes), [x.shape[axis] for axis in axes]
    is_exact = x.kind != "f" or op in ("max", "min")
    if is_exact and 0 < x.size <= frame.code.unrolled and op in ("max", "min"):
        places = list(itertools.product(*map(range, extent)))
        return Scalars.of(
            frame.code,
            frame.shape,
            x.kind,
            lambda index: _in_pairs(frame.code, op, [rows.at((*index, *n)) for n in places]),
        )
    start, take = _accumulator(frame.code, op, x.kind, math.prod(extent) > PLAIN_SUM)
    return _reduced(
        frame, extent, start, lambda index, inner, sofar: take(sofar, rows.at((*index, *inner)))
    )


def arg_extreme(op: str, frame: Frame, x: Tensor, *, axes: Sequence[int]) -> Tensor:
    """The first extreme, where NaN beats all numbers."""
    code, apply, rows, kind = frame.code, frame.code.apply, _last(x, axes), frame.kind
    compared = "i" if x.kind == "b" else x.kind

    def step(index: Index, inner: Index, values: list[Node]) -> list[Node]:
        (position, best), value = values, code.convert(rows.at((*index, *inner)), compared)
        keeps = apply(
            "or", apply("le" if op == "max" else "ge", value, best), apply("ne", best, best)
        )
        here = code.convert(apply("add", inner[0], 0), kind)
        return [apply("select", keeps, position, here), apply("select", keeps, best, value)]

    return _reduced(
        frame, [x.shape[axes[0]]], [code.constant(0, kind), neutral(code, op, compared)], step
    )


def dot_general(frame: Frame, left: Tensor, right: Tensor, *, dimension_numbers: Any) -> Tensor:
    code, kind, (summed, batch) = frame.code, frame.kind, dimension_numbers
    sides = []
    for x, own_summed, own_batch in zip((left, right), summed, batch, strict=True):
        free = [axis for axis in range(len(x.shape)) if axis not in (*own_summed, *own_batch)]
        reads = math.prod(frame.shape) // max(1, math.prod(x.shape[n] for n in (*own_batch, *free)))
        side = transposed(x, [*own_batch, *free, *own_summed])
        if reads >= REREAD and not all(buffer.shared for buffer in x.sources):
            side = side.detached()
        sides.append(side.reusable() if reads > 1 else side)
    shared, left_rank = len(batch[0]), len(left.shape) - len(summed[0])
    extent = [left.shape[axis] for axis in summed[0]]
    times, plus = ("and", "or") if kind == "b" else ("mul", "add")
    start, take = _accumulator(code, plus, kind, math.prod(extent) > PLAIN_PRODUCT)

    def step(index: Index, inner: Index, values: list[Node]) -> list[Node]:
        factors = (
            sides[0].at((*index[:left_rank], *inner)),
            sides[1].at((*index[:shared], *index[left_rank:], *inner)),
        )
        return take(values, code.apply(times, *(code.convert(x, kind) for x in factors)))

    return _reduced(frame, extent, start, step)


def cumulative(op: str, frame: Frame, x: Tensor, *, axis: int, reverse: bool) -> Tensor:
    code, length, is_small = frame.code, x.shape[axis], x.is_small
    start, take = _accumulator(code, op, x.kind, length > PLAIN_SUM)
    nodes, memory = (
        np.empty(x.shape if is_small else (), object),
        Memory(code, x.shape, x.kind, code.allocate(x.size)),
    )

    put: Callable[[Any, Any], None] = nodes.__setitem__ if is_small else memory.put

    def row(outer: Index) -> None:
        def step(inner: Index, values: list[Node]) -> list[Node]:
            position = (
                tensors.plain(code.apply("sub", length - 1, inner[0])) if reverse else inner[0]
            )
            index = (*outer[:axis], position, *outer[axis:])
            values = take(values, x.at(index))
            put(index, values[0])
            return values

        tensors.fold(code, [length], step, start, length if is_small else 1)

    tensors.each(code, x.shape[:axis] + x.shape[axis + 1 :], row, unroll=is_small)
    return Scalars(code, nodes, x.kind) if is_small else memory
