"""Choosing among arms, which lie along the last axis."""

import jax.numpy as jnp
import numpy as np
from jax import Array

TIE = 1e-6
"""Values this close to the best are tied, so that rounding never decides a choice."""


def best_of(values: Array) -> Array:
    return values >= values.max(axis=-1, keepdims=True) - TIE


def pick(candidates: Array, uniform: Array) -> Array:
    """The index of the candidate of rank floor(uniform x their number)."""
    passed = jnp.cumsum(candidates, axis=-1, dtype=np.int32)
    rank = (uniform * passed[..., -1].astype(np.float32)).astype(np.int32)
    return jnp.sum(passed[..., :-1] <= rank[..., None], axis=-1, dtype=np.int32)


def one_hot(index: Array, size: int) -> Array:
    return index[..., None] == jnp.arange(size, dtype=np.int32)


def entry(values: Array, index: Array) -> Array:
    """`values[..., index]` for each row. On a short axis, this is quicker than a gather."""
    chosen = one_hot(index, values.shape[-1])
    if values.dtype == np.bool_:
        return jnp.any(chosen & values, axis=-1)
    return jnp.sum(jnp.where(chosen, values, 0), axis=-1, dtype=values.dtype)
