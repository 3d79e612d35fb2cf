"""Ensembles that train a new logistic classifier on each block of items, starting from the pool."""

import dataclasses
from abc import abstractmethod
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core import logistic
from acap_jax.core.errors import InputError
from acap_jax.core.loops import when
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
from acap_jax.core.settings import structural, whole
from acap_jax.policies.ensembles.voting import LEAST_ERROR, vote


@dataclasses.dataclass(frozen=True, kw_only=True)
class Retraining(Policy):
    """A single learner that sees the features, and keeps classifiers of its own."""

    needs: ClassVar[frozenset[str]] = frozenset({"features", "label", "pool", "two classes"})

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        if problem.learners > 1:
            raise InputError(f"policy={self.name} is one central ensemble: set learners=1")
        return self

    def pretrained(self, pool: Pool) -> PyTree:
        return self.params() | as_arrays({"pool": pool.weights})


class Ensemble(NamedTuple):
    members: Array  # [K, N + 1]
    votes: Array  # [K]


class State(NamedTuple):
    ensemble: Ensemble
    features: Array  # [block, N]
    labels: Array  # [block]
    filled: Array  # []


@dataclasses.dataclass(frozen=True, kw_only=True)
class ByBlocks(Retraining):
    block: int = structural(1000, whole(4, 1_000_000))

    @abstractmethod
    def predict(self, margins: Array, votes: Array) -> Array: ...

    @abstractmethod
    def renewed(self, members: Array, features: Array, labels: Array) -> Ensemble: ...

    def init(self, params: PyTree, problem: Problem) -> State:
        ensemble = Ensemble(jnp.asarray(params["pool"]), jnp.ones(problem.classifiers, np.float32))
        features = jnp.zeros((self.block, problem.features), np.float32)
        return State(ensemble, features, features[:, 0], jnp.zeros((), np.int32))

    def select(
        self, params: PyTree, state: State, observation: Observation, key: Array
    ) -> tuple[Choice, Array]:
        assert observation.features is not None
        members, votes = state.ensemble
        label = self.predict(logistic.margins(members, observation.features), votes)
        return Choice(label=label, calls=jnp.full(1, len(members), np.int32)), observation.features[
            0
        ]

    def update(self, params: PyTree, state: State, receipt: Array, feedback: Feedback) -> State:
        assert feedback.label is not None
        place = jnp.where(feedback.labelled[0], state.filled, self.block)  # past the end is dropped
        features = state.features.at[place].set(receipt)
        labels = state.labels.at[place].set(feedback.label[0].astype(np.float32))
        filled = state.filled + feedback.labelled[0].astype(np.int32)

        def renew(state: State) -> State:
            # The block is part of what changes, or XLA would hoist work on it into every slot.
            ensemble = self.renewed(state.ensemble.members, state.features, state.labels)
            return State(ensemble, *(jnp.zeros_like(part) for part in state[1:]))

        return when(filled == self.block, renew, State(state.ensemble, features, labels, filled))


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnlineAdaboost(ByBlocks):
    """Online AdaBoost: our reading of Fan, Stolfo and Zhang (1999). The paper calls it OnAda.

    The ensemble starts as the pool, and predicts by a weighted vote. After each block of labels,
    the oldest classifier is dropped. The others get AdaBoost's weights on that block, oldest first,
    and a new logistic classifier is trained on the item weights that they leave. The policy needs
    features, two classes and one learner.

    Args:
        block: the number of labels from one retraining to the next, from 4 to 1,000,000.
    """

    name: ClassVar[str] = "online_adaboost"

    def predict(self, margins: Array, votes: Array) -> Array:
        return vote(votes, (margins > 0).astype(np.int32))

    def renewed(self, members: Array, features: Array, labels: Array) -> Ensemble:
        def boost(importance: Array, member: Array) -> tuple[Array, Array]:
            wrong = (logistic.margins(member[None], features)[:, 0] > 0) != (labels > 0)
            error = jnp.clip(jnp.where(wrong, importance, 0).mean(), LEAST_ERROR, 1 - LEAST_ERROR)
            weight = jnp.log((1 - error) / error) / 2
            importance *= jnp.exp(jnp.where(wrong, weight, -weight))
            return importance / importance.mean(), weight

        importance, votes = lax.scan(boost, jnp.ones_like(labels), members[1:])
        newest, _ = logistic.fit(features, labels, importance)
        return Ensemble(
            jnp.vstack([members[1:], newest]), jnp.append(votes, boost(importance, newest)[1])
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Wang(ByBlocks):
    """An accuracy-weighted ensemble: our reading of Wang, Fan, Yu and Han (2003).

    The ensemble starts as the pool. After each block of labels, a new logistic classifier is
    trained. Each classifier's weight is how far its mean squared error on that block is below a
    random guess's; the new one's error is found by two-fold cross-validation. The worst is dropped,
    and the rest average their probabilities by those weights. If none beats the guess, the best
    decides alone. The policy needs features, two classes and one learner.

    Args:
        block: the number of labels from one retraining to the next, from 4 to 1,000,000.
    """

    name: ClassVar[str] = "wang"

    def predict(self, margins: Array, votes: Array) -> Array:
        return (jnp.sum(votes * (jax.nn.sigmoid(margins) - 0.5), axis=-1) >= 0).astype(np.int32)

    def renewed(self, members: Array, features: Array, labels: Array) -> Ensemble:
        is_even = jnp.arange(self.block) % 2 == 0
        subsets = jnp.stack([jnp.ones_like(is_even), is_even, ~is_even]).astype(np.float32)
        fits = lax.map(lambda subset: logistic.fit(features, labels, subset)[0], subsets)
        from_even, from_odd = logistic.margins(fits[1:], features).T
        margins = jnp.column_stack(
            [logistic.margins(members, features), jnp.where(is_even, from_odd, from_even)]
        )
        errors = jnp.mean((jax.nn.sigmoid(margins) - labels[:, None]) ** 2, axis=0)
        kept = jnp.argsort(errors)[:-1]
        votes = jnp.maximum(0, labels.var() - errors[kept])
        votes = votes.at[0].add(jnp.all(votes == 0).astype(np.float32))
        return Ensemble(jnp.vstack([members, fits[0]])[kept], votes)
