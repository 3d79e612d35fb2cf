"""Primitives that only move data: each maps an index of the result to one of an operand."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from acap_jax.engines.fused.lowering import Frame
from acap_jax.engines.fused.nodes import Node
from acap_jax.engines.fused.tensors import (
    Index,
    Lazy,
    Memory,
    Scalars,
    Tensor,
    address,
    computed,
    plain,
    viewed,
)


def broadcast_in_dim(
    frame: Frame, x: Tensor, *, shape: Sequence[int], broadcast_dimensions: Sequence[int]
) -> Tensor:
    if math.prod(shape) > x.size:
        x = x.reusable()
    elif list(broadcast_dimensions) == sorted(broadcast_dimensions) and 0 not in shape:
        return reshaped(x, shape)
    axes = list(zip(broadcast_dimensions, x.shape, strict=True))
    return viewed(x, shape, lambda index: [index[axis] if n > 1 else 0 for axis, n in axes])


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    inverse = np.argsort(order).tolist()
    return viewed(x, [x.shape[axis] for axis in order], lambda index: [index[n] for n in inverse])


def reshape(frame: Frame, x: Tensor, *, dimensions: Sequence[int] | None) -> Tensor:
    return reshaped(x if dimensions is None else transposed(x, dimensions), frame.shape)


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    code = x.code
    if isinstance(x, Scalars):
        return Scalars(code, x.nodes.reshape(shape), x.kind)
    if isinstance(x, Memory):
        return Memory(code, shape, x.kind, x.buffer, x.start)

    def same_axes(index: Index) -> Index:
        parts = (part for part, length in zip(index, shape, strict=True) if length != 1)
        return [0 if length == 1 else next(parts) for length in x.shape]

    def unravelled(index: Index) -> Index:
        flat, parts = code.apply("add", *address(code, tuple(shape), index)), []
        for length in reversed(x.shape):
            parts.append(code.apply("index_rem", flat, length) if length > 1 else 0)
            flat = code.apply("index_div", flat, length)
        return parts[::-1]

    only_ones_differ = [n for n in shape if n != 1] == [n for n in x.shape if n != 1]
    return viewed(x, shape, same_axes if only_ones_differ else unravelled)


def sliced(
    x: Tensor, shape: Sequence[int], starts: Sequence[int], strides: Sequence[int] | None = None
) -> Tensor:
    apply, steps = x.code.apply, list(zip(starts, strides or [1] * len(shape), strict=True))

    def source_index(index: Index) -> Index:
        return [
            start + part * stride
            if isinstance(part, int)
            else apply("add", apply("mul", part, stride), start)
            for part, (start, stride) in zip(index, steps, strict=True)
        ]

    return viewed(x, shape, source_index)


def rev(frame: Frame, x: Tensor, *, dimensions: Sequence[int]) -> Tensor:
    strides = [-1 if axis in dimensions else 1 for axis in range(len(x.shape))]
    return sliced(
        x, x.shape, [(n - 1) * (s < 0) for n, s in zip(x.shape, strides, strict=True)], strides
    )


def split(x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    return [
        sliced(x, (*before, size, *after), [0] * axis + [start] + [0] * len(after))
        for size, start in zip(sizes, itertools.accumulate(sizes, initial=0), strict=False)
    ]


def unstack(x: Tensor, axis: int) -> list[Tensor]:
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return [reshaped(piece, shape) for piece in split(x, [1] * x.shape[axis], axis)]


def stack(pieces: Sequence[Tensor], axis: int) -> Tensor:
    return concatenate([reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in pieces], axis)


def concatenate(pieces: Sequence[Tensor], axis: int) -> Tensor:
    code, first = pieces[0].code, pieces[0]
    pieces = [x.reusable() for x in pieces] if len(pieces) > 1 else pieces
    starts = list(itertools.accumulate((x.shape[axis] for x in pieces), initial=0))
    placed = [(x, start) for x, start in zip(pieces, starts, strict=False) if x.shape[axis]]

    def element(index: Index) -> Node:
        part, before, after = plain(index[axis]), index[:axis], index[axis + 1 :]
        if isinstance(part, int):
            x, start = next(pair for pair in reversed(placed) if pair[1] <= part)
            return x.at((*before, part - start, *after))
        node = None
        for x, start in placed:
            own = code.apply(
                "min", code.apply("max", code.apply("sub", part, start), 0), x.shape[axis] - 1
            )
            value = x.at((*before, own, *after))
            node = (
                value
                if node is None
                else code.apply("select", code.apply("ge", part, start), value, node)
            )
        assert node is not None
        return node

    shape = (*first.shape[:axis], starts[-1], *first.shape[axis + 1 :])
    return computed(code, shape, first.kind, element, pieces)


def tile(frame: Frame, x: Tensor, *, reps: Sequence[int]) -> Tensor:
    apply, x = frame.code.apply, x.reusable()
    return viewed(
        x, frame.shape, lambda i: [apply("index_rem", *p) for p in zip(i, x.shape, strict=True)]
    )


def pad(
    frame: Frame, x: Tensor, filler: Tensor, *, padding_config: Sequence[Sequence[int]]
) -> Tensor:
    code, apply = frame.code, frame.code.apply

    def element(index: Index) -> Node:
        inside, source = code.constant(x.size > 0, "b"), []
        for part, length, (low, _, interior) in zip(index, x.shape, padding_config, strict=True):
            offset = apply("sub", part, low)
            clamped = apply("min", apply("max", offset, 0), max(0, length - 1) * (interior + 1))
            source.append(apply("index_div", clamped, interior + 1))
            inside = apply(
                "and", inside, apply("eq", apply("mul", source[-1], interior + 1), offset)
            )
        return (
            filler.at(())
            if inside.equals(0)
            else apply("select", inside, x.at(source), filler.at(()))
        )

    return computed(code, frame.shape, x.kind, element, [x, filler])


def iota(frame: Frame, *, shape: Sequence[int], dimension: int) -> Tensor:
    code, kind = frame.code, frame.kind
    return Lazy(
        code, shape, kind, lambda i: code.convert(code.apply("add", i[dimension], 0), kind), [], 0
    )
