"""Rules that use no classifier. A scheme that does not beat them has shown nothing."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.arms import one_hot
from acap_jax.core.protocol import (
    Choice,
    Feedback,
    Observation,
    Policy,
    Pool,
    Problem,
    PyTree,
    as_arrays,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PreviousLabel(Policy):
    """Predict the last label that the learner was given. It has no settings.

    Until a label has come, it predicts the last one before the stream, or else class 0.
    """

    name: ClassVar[str] = "previous_label"
    needs: ClassVar[frozenset[str]] = frozenset({"label"})
    may_use: ClassVar[frozenset[str]] = frozenset({"pool"})

    def params(self) -> PyTree:
        return as_arrays({"first": 0})

    def pretrained(self, pool: Pool) -> PyTree:
        return as_arrays({"first": pool.last_label})

    def init(self, params: PyTree, problem: Problem) -> Array:
        return jnp.full(problem.learners, params["first"])

    def select(
        self, params: PyTree, state: Array, observation: Observation, key: Array
    ) -> tuple[Choice, None]:
        return Choice(label=state), None

    def update(self, params: PyTree, state: Array, receipt: None, feedback: Feedback) -> Array:
        assert feedback.label is not None
        return jnp.where(feedback.labelled, feedback.label, state)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MajorityClass(Policy):
    """Predict the label that the learner has been given most often so far. It has no settings."""

    name: ClassVar[str] = "majority_class"
    needs: ClassVar[frozenset[str]] = frozenset({"label"})

    def init(self, params: PyTree, problem: Problem) -> Array:
        return jnp.zeros((problem.learners, problem.classes), np.int32)

    def select(
        self, params: PyTree, state: Array, observation: Observation, key: Array
    ) -> tuple[Choice, None]:
        return Choice(label=jnp.argmax(state, axis=1).astype(np.int32)), None

    def update(self, params: PyTree, state: Array, receipt: None, feedback: Feedback) -> Array:
        assert feedback.label is not None
        return state + (
            one_hot(feedback.label, state.shape[1]) & feedback.labelled[:, None]
        ).astype(np.int32)
