"""What the rules that are written in JAX share: working on one row or matrix at a time."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax


def over_leading_axes(function: Callable[..., Any], rank: int, *arrays: Array) -> Any:
    """Apply a function of the last `rank` axes in a real loop, so that its code is there once."""
    batch = arrays[0].shape[: arrays[0].ndim - rank]
    if math.prod(batch) == 1:
        results = function(*(x.reshape(x.shape[len(batch) :]) for x in arrays))
        return jax.tree.map(lambda x: x.reshape(batch + x.shape), results)
    return lax.map(lambda parts: over_leading_axes(function, rank, *parts), arrays)


def at(x: Array, place: Array, axis: int = 0) -> Array:
    """Indexing without the code for negative places."""
    return lax.dynamic_index_in_dim(x, place, axis, keepdims=False, allow_negative_indices=False)


def with_entry(x: Array, place: Array, entry: Array, axis: int = 0) -> Array:
    return lax.dynamic_update_index_in_dim(x, entry, place, axis, allow_negative_indices=False)
