"""Choosing among arms, which lie along the last axis."""

import jax.numpy as jnp
import numpy as np
from jax import Array

TIE = 1e-6
"""Values this close to the best are tied, so that rounding never decides a choice."""


def best_of(values: Array) -> Array:
    return values >= values.max(axis=-1, keepdims=True) - TIE


def first_best(values: Array, is_real: bool = False) -> Array:
    """Real-valued rewards have no ties, since their own units may be smaller than one."""
    return jnp.argmax(values if is_real else best_of(values), axis=-1).astype(np.int32)


def at_most(counts: Array, limit: Array) -> Array:
    """Whole counts are compared as integers, which stay exact past 2^24."""
    return counts <= jnp.where(limit >= 0, jnp.minimum(limit, 2.0**31 - 128), -1).astype(
        counts.dtype
    )


def at_most_in_some_row(counts: Array, limits: Array) -> Array:
    """For counts [row, arm], and one limit or one for each row."""
    if limits.ndim == 0:
        return at_most(counts.min(axis=0), limits)
    return at_most(counts, limits[:, None]).any(axis=0)


def first_not_empty(*sets: Array) -> tuple[Array, Array]:
    """The number of the first set that has an arm, and that set. The last must have one."""
    if len(sets) == 1:
        return jnp.zeros((), np.int32), sets[0]
    (number, later), has_one = first_not_empty(*sets[1:]), sets[0].any()
    return jnp.where(has_one, 0, number + 1), sets[0] | (~has_one & later)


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
