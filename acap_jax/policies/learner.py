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
from acap_jax.core.protocol import Choice, Feedback, Observation, Policy, Problem, PyTree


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
        """A learner's state before the first slot."""

    @abstractmethod
    def choose(
        self, params: PyTree, state: Any, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        """Its choice, and a receipt with all that `learn` will need. The key is its own."""

    @abstractmethod
    def learn(self, params: PyTree, state: Any, receipt: Any, feedback: Feedback) -> PyTree:
        """Its next state. The receipt may come from an earlier slot."""

    def init(self, params: PyTree, problem: Problem) -> PyTree:
        def copies(leaf: Any) -> Array:
            return jnp.broadcast_to(leaf, (problem.learners, *np.shape(leaf)))

        return jax.tree.map(copies, self.start(params, problem))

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
