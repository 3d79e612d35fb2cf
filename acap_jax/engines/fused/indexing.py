"""Reading and writing at run-time indices, with JAX's meaning for those out of range."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode as Mode

from acap_jax.engines.fused import tensors
from acap_jax.engines.fused.code import Code, Unsupported
from acap_jax.engines.fused.lowering import Frame
from acap_jax.engines.fused.nodes import Node
from acap_jax.engines.fused.tensors import SELECTED, Index, Scalars, Tensor, plain

Target = Callable[[Index], tuple[Index, Node]]
"""From an index of the slices to one of the operand, and whether its whole slice is in range."""


def _clamped(code: Code, start: Node, highest: int) -> tuple[Node, Node]:
    unsigned = code.convert(start, "u")
    if highest == 0:
        return code.constant(0), code.apply("eq", unsigned, 0)
    clamped = code.apply("min", code.apply("max", start, 0), highest)
    return code.convert(clamped, "i"), code.apply("le", unsigned, highest)


def _windows(
    operand: Tensor,
    starts: Tensor,
    sizes: Sequence[int],
    window_axes: Sequence[int],
    dropped_axes: Sequence[int],
    start_axes: Sequence[int],
    batch_axes: Sequence[tuple[int, int]],
) -> Target:
    """The addressing that gather and scatter share."""
    code, rank = operand.code, len(operand.shape)
    kept = [axis for axis in range(rank) if axis not in (*dropped_axes, *dict(batch_axes))]

    def target(index: Index) -> tuple[Index, Node]:
        batch = [part for axis, part in enumerate(index) if axis not in window_axes]
        position: list[Node | int] = [0] * rank
        in_range = code.constant(True, "b")
        for column, axis in enumerate(start_axes):
            position[axis], fits = _clamped(
                code, starts.at((*batch, column)), operand.shape[axis] - sizes[axis]
            )
            in_range = code.apply("and", in_range, fits)
        for axis, batch_axis in batch_axes:
            position[axis] = batch[batch_axis]
        for axis, window_axis in zip(kept, window_axes, strict=True):
            position[axis] = code.apply("add", position[axis], index[window_axis])
        return position, in_range

    return target


def _window_at(operand: Tensor, starts: Sequence[Tensor], sizes: Sequence[int]) -> Target:
    code = operand.code
    corner = [
        _clamped(code, start.at(()), length - size)[0]
        for start, length, size in zip(starts, operand.shape, sizes, strict=True)
    ]
    return lambda index: (
        [code.apply("add", *pair) for pair in zip(corner, index, strict=True)],
        code.constant(True, "b"),
    )


def gather(
    frame: Frame,
    operand: Tensor,
    starts: Tensor,
    *,
    dimension_numbers: Any,
    slice_sizes: Sequence[int],
    mode: Mode,
    fill_value: Any,
) -> Tensor:
    code, kind, numbers = frame.code, operand.kind, dimension_numbers
    batch_axes = list(
        zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    )
    target = _windows(
        operand,
        starts,
        slice_sizes,
        numbers.offset_dims,
        numbers.collapsed_slice_dims,
        numbers.start_index_map,
        batch_axes,
    )

    def element(index: Index) -> Node:
        position, in_range = target(index)
        if mode != Mode.FILL_OR_DROP:
            return operand.at(position)
        if not isinstance(fill_value, bool | int | float | np.number | np.bool_):
            raise Unsupported("with this fill value")
        return code.apply("select", in_range, operand.at(position), code.constant(fill_value, kind))

    return tensors.computed(code, frame.shape, kind, element, [operand, starts])


def dynamic_slice(
    frame: Frame, operand: Tensor, *starts: Tensor, slice_sizes: Sequence[int]
) -> Tensor:
    target = _window_at(operand, starts, slice_sizes)
    return tensors.computed(
        frame.code, slice_sizes, operand.kind, lambda index: operand.at(target(index)[0]), [operand]
    )


def dynamic_update_slice(frame: Frame, operand: Tensor, updates: Tensor, *starts: Tensor) -> Tensor:
    return _updated(frame, operand, updates, [], _window_at(operand, starts, updates.shape), None)


def scatter(
    combine: str | None,
    frame: Frame,
    operand: Tensor,
    starts: Tensor,
    updates: Tensor,
    *,
    dimension_numbers: Any,
    mode: Mode,
    update_jaxpr: Any,
    update_consts: Any,
) -> Tensor:
    if combine is None and update_jaxpr is not None:
        raise Unsupported("with a function")
    numbers = dimension_numbers
    batch_axes = list(
        zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    )
    window = (updates.shape[axis] for axis in numbers.update_window_dims)
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    sizes = [1 if axis in single else next(window) for axis in range(len(operand.shape))]
    starts = starts.scalars() if starts.is_small else starts
    target = _windows(
        operand,
        starts,
        sizes,
        numbers.update_window_dims,
        numbers.inserted_window_dims,
        numbers.scatter_dims_to_operand_dims,
        batch_axes,
    )

    def clipped(index: Index) -> tuple[Index, Node]:
        return target(index)[0], frame.code.constant(True, "b")

    return _updated(
        frame, operand, updates, [starts], clipped if mode == Mode.CLIP else target, combine
    )


def _updated(
    frame: Frame,
    operand: Tensor,
    updates: Tensor,
    others: list[Tensor],
    target: Target,
    combine: str | None,
) -> Tensor:
    """Apply the updates one after another, so that all that meet in one place count."""
    code = frame.code
    if updates.is_small or (updates.sources & operand.sources and updates.size < operand.size):
        updates = updates.detached()
    if isinstance(operand, tensors.Lazy) and operand.is_small:
        operand = operand.scalars()
    if isinstance(operand, Scalars) and updates.is_small:
        writes = [
            (*target(index), updates.at(index))
            for index in itertools.product(*map(range, updates.shape))
        ]
        if all(len(_candidates(operand, position)) <= SELECTED for position, _, _ in writes):
            return _updated_scalars(operand, writes, combine)
    table = frame.writable(operand, [updates, others])

    def write(index: Index) -> None:
        (position, in_range), value = target(index), updates.at(index)
        if combine == "add" and table.kind in "iu":
            table.put(position, value, in_range, "increase")
        else:
            table.put(
                position,
                code.apply(combine, table.at(position), value) if combine else value,
                in_range,
            )

    tensors.each(code, updates.shape, write, unroll=isinstance(updates, Scalars))
    return table


def _candidates(operand: Scalars, position: Index) -> list[tuple[int, ...]]:
    parts = zip(map(plain, position), operand.shape, strict=True)
    return list(
        itertools.product(*([part] if isinstance(part, int) else range(n) for part, n in parts))
    )


def _updated_scalars(
    operand: Scalars, writes: list[tuple[Index, Node, Node]], combine: str | None
) -> Scalars:
    apply, nodes = operand.code.apply, operand.nodes.copy()
    for position, in_range, value in writes:
        for place in _candidates(operand, position):
            matches = (apply("eq", part, n) for part, n in zip(position, place, strict=True))
            hit = functools.reduce(functools.partial(apply, "and"), matches, in_range)
            new = apply(combine, nodes[place], value) if combine else value
            nodes[place] = apply("select", hit, new, nodes[place])
    return Scalars(operand.code, nodes, operand.kind)
