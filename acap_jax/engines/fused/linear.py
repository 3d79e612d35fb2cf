"""Factors and solutions of small systems, in JAX, with LAPACK's conventions.

Each takes one pass for a column. Where the passes are unrolled, their conditions are constants, and
the work that those rule out disappears.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.arms import entry
from acap_jax.engines.fused.code import Unsupported
from acap_jax.engines.fused.lowering import Frame, Value
from acap_jax.engines.fused.rows import at, over_leading_axes, with_entry

LARGEST = 16
"""With more rows than this, a program's time is in its matrices, and `scan` has LAPACK for them."""

Step = Callable[[Any, Any], Any]


def _passes(length: int, step: Step, start: Any, reverse: bool = False) -> Any:
    places = np.arange(length, dtype=np.int32)
    return lax.scan(lambda x, k: (step(x, k), None), start, places, reverse=reverse, unroll=True)[0]


def _for_each_matrix(function: Callable[..., Any], *arrays: Array) -> Any:
    if max(arrays[0].shape[-2:]) > LARGEST:
        raise Unsupported(f"on a matrix of more than {LARGEST} rows or columns")
    return over_leading_axes(function, 2, *arrays)


def _element(x: Array, row: Array, column: Array) -> Array:
    return lax.dynamic_slice(x, (row, column), (1, 1), allow_negative_indices=False)[0, 0]


def _over_rows(wanted: Callable[[Array], Array], length: int, step: Step, start: Any) -> Any:
    return _passes(length, lambda x, i: lax.cond(wanted(i), step, lambda x, _: x, x, i), start)


def cholesky(matrices: Array) -> Any:
    """Reads the lower triangle. All is NaN unless the matrix is positive definite."""
    places = np.arange(size := matrices.shape[-1])

    def step(x: Array, k: Array) -> Any:
        root = jnp.sqrt(_element(x, k, k))
        found = jnp.where(places == k, root, at(x, k) * (1 / root))

        def eliminate(x: Array, i: Array) -> Array:
            return with_entry(x, i, at(x, i) - _element(x, k, i) * found)

        return _over_rows(lambda i: i > k, size, eliminate, with_entry(x, k, found))

    def factor(x: Array) -> Array:
        upper = _passes(size, step, x.T)
        # A pivot that is not positive makes all later ones NaN.
        return jnp.where(upper[-1, -1] > 0, upper.T, np.nan)

    return _for_each_matrix(factor, matrices)


def lu(matrices: Array) -> Any:
    """The two factors in one matrix, the row that each pass swapped in, and the rows' order.

    Rows are swapped by selects: an index of each lane's own would slow down every other access.
    """
    rows, columns = (np.arange(length, dtype=np.int32) for length in matrices.shape[-2:])
    passes = min(matrices.shape[-2:])

    def step(carry: tuple[Array, Array, Array], k: Array) -> tuple[Array, Array, Array]:
        x, pivots, order = carry

        def compare(best: tuple[Array, Array, Array], i: Array) -> Any:
            rival = i, _element(x, i, k), at(x, i)
            return jax.tree.map(partial(jnp.where, abs(rival[1]) > abs(best[1])), rival, best)

        first = k, _element(x, k, k), at(x, k)
        pivot, leading, top = _over_rows(lambda i: i > k, len(rows), compare, first)
        scale = 1 / jnp.where(leading == 0, 1, leading)

        def eliminate(x: Array, i: Array) -> Array:
            row = jnp.where(i == pivot, first[2], at(x, i))
            multiple = jnp.where(i == pivot, first[1], _element(x, i, k)) * scale
            row = jnp.where(columns > k, row - multiple * top, row)
            return with_entry(x, i, jnp.where(columns == k, multiple, row))

        x = _over_rows(lambda i: i > k, len(rows), eliminate, with_entry(x, k, top))
        swapped = jnp.where(rows == pivot, at(order, k), order)
        return x, with_entry(pivots, k, pivot), with_entry(swapped, k, entry(order, pivot))

    return _for_each_matrix(lambda x: _passes(passes, step, (x, rows[:passes], rows)), matrices)


def triangular_solve(
    matrices: Array,
    sides: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Any:
    # x a = b is a' x' = b'.
    if transpose_a == left_side:
        matrices, lower = matrices.mT, not lower

    def solve(a: Array, b: Array) -> Any:
        def step(x: Array, k: Array) -> Any:
            found = at(x, k) if unit_diagonal else at(x, k) * (1 / _element(a, k, k))

            def eliminate(x: Array, i: Array) -> Array:
                return with_entry(x, i, at(x, i) - _element(a, i, k) * found)

            x = with_entry(x, k, found)
            return _over_rows(lambda i: i > k if lower else i < k, len(a), eliminate, x)

        return _passes(len(a), step, b, reverse=not lower)

    solutions = _for_each_matrix(solve, matrices, sides if left_side else sides.mT)
    return solutions if left_side else solutions.mT


def custom_linear_solve(
    frame: Frame, *operands: Value, const_lengths: Any, jaxprs: Any
) -> list[Value]:
    """Only `solve` gives the value. The other functions, and their constants, serve derivatives."""
    constants = operands[const_lengths.matvec + const_lengths.vecmat :][: const_lengths.solve]
    return frame.call(jaxprs.solve, [*constants, *operands[sum(const_lengths) :]])
