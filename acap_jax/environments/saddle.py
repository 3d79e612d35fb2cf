"""A problem in which two context types matter only together."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.protocol import Environment, Item, Problem, PyTree

SIGNS = np.array([1, -1], np.float32)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Saddle(Environment):
    """A problem in which two of three context types matter only together.

    The contexts are uniform, and two classifiers are right with chance 0.5 + d and 0.5 - d, where d
    = 1.6 (x1 - 0.5)(x2 - 0.5) + 0.1 (x1 - 0.5). So the condition of Corollary 1 fails.

    It takes only `feed`, `delay` and `missing`, as every `Environment` does.
    """

    name: ClassVar[str] = "saddle"
    offers: ClassVar[frozenset[str]] = frozenset({"accuracy", "one_context_accuracy"})

    def problem(self, learners: int) -> Problem:
        return Problem(learners, classifiers=2, context_types=3)

    def draw(self, params: PyTree, t: Array, key: Array) -> Item:
        draws = jax.random.uniform(key, (4,), np.float32)
        luck, context = draws[0], draws[1:]
        first, second = context[0] - 0.5, context[1] - 0.5
        accuracy = 0.5 + (1.6 * first * second + 0.1 * first) * SIGNS
        # Given x2 or x3 alone, d has mean 0.
        return Item(context, luck < accuracy, accuracy, 0.5 + jnp.maximum(SIGNS * 0.1 * first, 0))
