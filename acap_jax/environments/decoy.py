"""The smallest problem on which ACAP's regret is linear."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.protocol import Environment, Item, Problem, PyTree

LOW, HIGH = np.array([0.9, 0.7], np.float32), np.array([0.1, 0.7], np.float32)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoy(Environment):
    """The smallest problem on which ACAP's regret is linear: two classifiers and two context types.

    The first context is uniform on [0, 0.4] and [0.6, 1], and the second is noise. One classifier
    is right 90% of the time on the low part and 10% on the high part. The other is right 70% of the
    time everywhere.

    It takes only `feed`, `delay` and `missing`, as every `Environment` does.
    """

    name: ClassVar[str] = "decoy"
    offers: ClassVar[frozenset[str]] = frozenset({"accuracy", "one_context_accuracy"})
    peak_density: ClassVar[float] = 1.25

    def problem(self, learners: int) -> Problem:
        return Problem(learners, classifiers=2, context_types=2)

    def draw(self, params: PyTree, t: Array, key: Array) -> Item:
        luck, position, noise = jax.random.uniform(key, (3,), np.float32)
        is_low = position < 0.5
        context = jnp.stack([0.8 * position + jnp.where(is_low, 0, np.float32(0.2)), noise])
        accuracy = jnp.where(is_low, LOW, HIGH)
        return Item(context, luck < accuracy, accuracy, jnp.maximum(accuracy, (LOW + HIGH) / 2))
