"""Policies that are written for one learner."""

import dataclasses
import functools
from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.learners import each_learner
from acap_jax.core.protocol import (
    Choice,
    Feedback,
    Observation,
    Policy,
    Problem,
    PyTree,
    key_argument,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learner(Policy):
    """A policy of which each learner has a copy. No array in its three methods has an M axis.

    `summary`, which describes the whole network, gets the learners' states stacked.

    >>> from acap_jax import Choice, Tent, run
    >>> class StayWhileRight(Learner):
    ...     def start(self, params, problem):
    ...         return 0
    ...     def choose(self, params, mistakes, observation, key):
    ...         return Choice(classifier=mistakes % len(observation.cost)), None
    ...     def learn(self, params, mistakes, receipt, feedback):
    ...         return mistakes + (feedback.labelled & ~feedback.correct)
    >>> run(StayWhileRight(), Tent(), seeds=2, horizon=50, learners=3)["error_per_learner"].shape
    (1, 2, 3)
    """

    @abstractmethod
    def start(self, params: PyTree, problem: Problem) -> PyTree:
        """A learner's state before the first slot. Add an argument `key` to draw it at random."""

    @abstractmethod
    def choose(
        self, params: PyTree, state: Any, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        """Its choice, and a receipt with all that `learn` will need. The key is its own."""

    @abstractmethod
    def learn(self, params: PyTree, state: Any, receipt: Any, feedback: Feedback) -> PyTree:
        """Its next state. The receipt may come from an earlier slot."""

    def init(self, params: PyTree, problem: Problem, key: Any = None) -> PyTree:
        def start(learner: Array) -> PyTree:
            own = key_argument(self.start, jax.random.fold_in(key, learner))
            return self.start(params, problem, **own)

        def copies(leaf: Any) -> Array:
            return jnp.broadcast_to(leaf, (problem.learners, *np.shape(leaf)))

        if key_argument(self.start, key):
            return each_learner(start, jnp.arange(problem.learners, dtype=np.int32))
        return jax.tree.map(copies, self.start(params, problem))  # a loop would hold them twice

    def select(
        self, params: PyTree, state: Any, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        learners = len(observation.present)

        def choose(learner: Array, state: Any, seen: Any) -> tuple[Choice, Any]:
            own_key = jax.random.fold_in(key, learner) if learners > 1 else key
            return self.choose(params, state, Observation(observation.t, *seen), own_key)

        numbers = jnp.arange(learners, dtype=np.int32)
        selected: tuple[Choice, Any] = each_learner(choose, numbers, state, observation[1:])
        return selected

    def update(self, params: PyTree, state: Any, receipt: Any, feedback: Feedback) -> PyTree:
        return each_learner(functools.partial(self.learn, params), state, receipt, feedback)

    def state_of(self, state: Any, learner: Array) -> PyTree:
        return jax.tree.map(lambda rows: rows[learner], state)
