"""Sorting, in JAX. A network compares fixed places, so all lanes can take the same steps."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.engines.fused.code import Unsupported
from acap_jax.engines.fused.rows import at, over_leading_axes, with_entry

LONGEST = 2**14
"""The network for this many elements is a table of 6 MB."""


def sort(*operands: Array, dimension: int, num_keys: int) -> list[Array]:
    """As in JAX, -0 ties with 0, and every NaN comes last."""

    def rank(x: Array) -> Array:
        if x.dtype == np.float32:
            return _in_total_order(jnp.where(x == 0, 0, jnp.where(x == x, x, np.nan)))
        return x

    keys = [rank(x) for x in operands[:num_keys]]
    return _first(operands[0].shape[dimension], keys, operands, dimension)[1:]


def top_k(x: Array, *, k: int, axis: int) -> tuple[Array, Array]:
    rank = _in_total_order(x) if x.dtype == np.float32 else x
    places, values = _first(k, [~rank], [x], axis)
    return values, places


def _in_total_order(x: Array) -> Array:
    word = lax.bitcast_convert_type(x, np.int32)
    return jnp.where(word < 0, word ^ (2**31 - 1), word)


def _first(count: int, keys: Sequence[Array], payload: Sequence[Array], axis: int) -> list[Array]:
    """The places and payload of the `count` lowest keys. The earlier place wins a tie."""
    length, compared = keys[0].shape[axis], len(keys) + 1
    if length > LONGEST:
        raise Unsupported(f"on more than {LONGEST:,} elements")
    pairs = _merging_network(length)
    if count * length < len(pairs):
        pairs = np.array([(n, later) for n in range(count) for later in range(n + 1, length)])

    def exchange(rows: list[Array], pair: Any) -> tuple[list[Array], None]:
        low, high = ([at(row, place) for row in rows] for place in pair)
        swaps = high[compared - 1] < low[compared - 1]
        for n in reversed(range(compared - 1)):
            swaps = (high[n] < low[n]) | ((high[n] == low[n]) & swaps)
        return [
            with_entry(
                with_entry(row, pair[0], lax.select(swaps, b, a)), pair[1], lax.select(swaps, a, b)
            )
            for row, a, b in zip(rows, low, high, strict=True)
        ], None

    def sort_row(*rows: Array) -> list[Array]:
        table = [*rows[: len(keys)], lax.iota(np.int32, length), *rows[len(keys) :]]
        if len(pairs):
            table = lax.scan(exchange, table, pairs.astype(np.int32), unroll=True)[0]
        return [row[:count] for row in table[len(keys) :]]

    rows = (jnp.moveaxis(x, axis, -1) for x in (*keys, *payload))
    return [jnp.moveaxis(x, -1, axis) for x in over_leading_axes(sort_row, 1, *rows)]


def _merging_network(length: int) -> np.ndarray:
    """Batcher's merge exchange, as in Knuth's Algorithm 5.2.2M: [pairs, 2] places."""
    places, pairs = np.arange(length), [np.empty((0, 2), int)]
    powers = [1 << n for n in reversed(range(max(0, length - 1).bit_length()))]
    for bit in powers:
        for distance, wanted in [(bit, 0), *((q - bit, bit) for q in powers if q > bit)]:
            low = places[(places & bit == wanted) & (places + distance < length)]
            pairs.append(np.column_stack([low, low + distance]))
    return np.concatenate(pairs)
