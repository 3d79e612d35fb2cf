"""Weighted votes of the fixed pool. They see every classifier's prediction of every item."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.arms import best_of, one_hot
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import (
    Choice,
    Feedback,
    Observation,
    Policy,
    Pool,
    Problem,
    PyTree,
    Traffic,
    as_arrays,
)
from acap_jax.core.settings import INSIDE_ZERO_TO_ONE, ZERO_TO_ONE, derived, parameter, whole

LEAST_ERROR = 1e-4
"""Keeps a boosting weight finite where a classifier is always right."""


def vote(weights: Array, predictions: Array, classes: int = 2) -> Array:
    """The label with most weight, over the classifiers on the last axis. Ties go to the highest."""
    shares = weights / jnp.maximum(jnp.abs(weights).max(axis=-1, keepdims=True), 1e-30)
    support = jnp.where(one_hot(predictions, classes), shares[..., None], 0).sum(axis=-2)
    return jnp.where(best_of(support), jnp.arange(classes, dtype=np.int32), 0).max(axis=-1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Majority(Policy):
    """A majority vote of all the classifiers, which the paper calls AM. It has no settings.

    Ties go to the highest label. The weighted votes are subclasses, which override `weights` and
    `learn`.
    """

    name: ClassVar[str] = "majority"
    needs: ClassVar[frozenset[str]] = frozenset({"predictions", "label"})

    classes: int = derived(2)

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        return dataclasses.replace(self, classes=problem.classes)

    def init(self, params: PyTree, problem: Problem) -> Array:
        return jnp.ones((problem.learners, problem.classifiers), np.float32)

    def weights(self, params: PyTree, state: Array) -> Array:
        return state

    def learn(self, params: PyTree, state: Array, wrong: Array, vote_was_wrong: Array) -> Array:
        return state

    def select(
        self, params: PyTree, state: Array, observation: Observation, key: Array
    ) -> tuple[Choice, Array]:
        assert observation.predictions is not None
        return Choice(
            label=vote(self.weights(params, state), observation.predictions, self.classes)
        ), observation.predictions

    def update(self, params: PyTree, state: Array, receipt: Array, feedback: Feedback) -> Array:
        assert feedback.label is not None
        learnt = self.learn(
            params, state, receipt != feedback.label[:, None], ~feedback.correct[:, None]
        )
        return jnp.where(feedback.labelled[:, None], learnt, state)


@dataclasses.dataclass(frozen=True, kw_only=True)
class WeightedMajority(Majority):
    """Weighted Majority, which the paper calls WM: a vote whose weights fall with mistakes.

    When the vote is wrong, the wrong classifiers' weights are multiplied by `beta`. The state
    counts those times, since the weights themselves would soon underflow.

    Args:
        beta: the factor for a wrong classifier, strictly between 0 and 1.
    """

    name: ClassVar[str] = "weighted_majority"

    beta: float = parameter(0.5, INSIDE_ZERO_TO_ONE)

    def params(self) -> PyTree:
        return as_arrays({"penalty": -np.log(self.beta)})

    def init(self, params: PyTree, problem: Problem) -> Array:
        return jnp.zeros((problem.learners, problem.classifiers), np.int32)

    def weights(self, params: PyTree, state: Array) -> Array:
        return jnp.exp(
            params["penalty"] * (state.min(axis=1, keepdims=True) - state).astype(np.float32)
        )

    def learn(self, params: PyTree, state: Array, wrong: Array, vote_was_wrong: Array) -> Array:
        return state + (wrong & vote_was_wrong).astype(np.int32)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Blum(WeightedMajority):
    """Blum's variant of Weighted Majority, in which the right classifiers gain weight too.

    When the vote is wrong, the wrong classifiers' weights are multiplied by `beta`, and the right
    ones' by 1.5. Only the ratio of those two factors matters to a vote.

    Args:
        beta: the factor for a wrong classifier, strictly between 0 and 1.
    """

    name: ClassVar[str] = "blum"

    def params(self) -> PyTree:
        return as_arrays({"penalty": np.log(1.5 / self.beta)})


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrackExpert(Majority):
    """Herbster's variant of Weighted Majority, which the paper calls TrackExp.

    Wrong classifiers lose weight on every item, whether or not the vote was wrong. Each classifier
    then gives a share of its weight to the others, so that one which has fallen behind can return.

    Args:
        beta: the factor for a wrong classifier's weight, strictly between 0 and 1.
        share: the part of its weight that each classifier spreads over the others, in [0, 1].
    """

    name: ClassVar[str] = "track_expert"

    beta: float = parameter(0.5, INSIDE_ZERO_TO_ONE)
    share: float = parameter(0.01, ZERO_TO_ONE)

    def learn(self, params: PyTree, state: Array, wrong: Array, vote_was_wrong: Array) -> Array:
        weights = jnp.where(wrong, params["beta"] * state, state)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights + params["share"] * ((1 - weights) / max(1, state.shape[1] - 1) - weights)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Adaboost(Majority):
    """A vote with fixed weights, which AdaBoost learns before the stream starts.

    It boosts on the environment's boosting block, with the pool's classifiers as the weak
    hypotheses. It needs two classes.

    Args:
        rounds: the most rounds of boosting, from 1 to 10,000. It stops sooner if no classifier
            beats chance on the weighted rows.
    """

    name: ClassVar[str] = "adaboost"
    needs: ClassVar[frozenset[str]] = Majority.needs | {"pool", "two classes"}

    rounds: int = parameter(50, whole(1, 10_000))

    def pretrained(self, pool: Pool) -> PyTree:
        if not len(pool.boosting_correct):
            raise InputError(
                "adaboost learns its weights on the boosting block: raise env.boosting_rows"
            )
        wrong, rows = _patterns(~pool.boosting_correct)
        importance, votes = rows / rows.sum(), np.zeros(wrong.shape[1])
        for _ in range(self.rounds):
            errors = importance @ wrong
            best = np.argmin(errors)
            if errors[best] >= 0.5 - 1e-12:
                break
            error = max(errors[best], LEAST_ERROR)
            votes[best] += (weight := np.log((1 - error) / error) / 2)
            importance = importance * np.exp(np.where(wrong[:, best], weight, -weight))
            importance /= importance.sum()
        return as_arrays({"votes": votes})

    def weights(self, params: PyTree, state: Array) -> Array:
        return state * params["votes"]


def _patterns(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of booleans, and how often each comes."""
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    _, first, counts = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_counts=True
    )
    return rows[first], counts
