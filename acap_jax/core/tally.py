"""Counts and means, held as integers: the last axis of a tally is (samples, right answers)."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def empty(*shape: int) -> Array:
    return jnp.zeros((*shape, 2), np.int32)


def count(tally: Array) -> Array:
    return tally[..., 0]


def mean(tally: Array) -> Array:
    """The share of right answers, or 0 without samples."""
    least = 1 if tally.dtype == np.int32 else 1e-30  # inherited samples are fractional
    return tally[..., 1].astype(np.float32) / jnp.maximum(count(tally).astype(np.float32), least)


def sample(counts: Array, correct: Array) -> Array:
    """What to add to a tally for one outcome; nothing where it does not count."""
    return jnp.stack([counts, counts & correct], axis=-1).astype(np.int32)
