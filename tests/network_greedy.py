import dataclasses

import jax
import jax.numpy as jnp

from acap_jax import Choice, Policy, parameter, structural


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkGreedy(Policy):
    """The docs' epsilon-greedy, written for the whole network."""

    epsilon: float = parameter(0.05)  # all its values share one compilation
    bins: int = structural(8)  # sets a shape

    def init(self, params, problem):
        return jnp.zeros((problem.learners, self.bins, problem.classifiers, 2), jnp.int32)

    def select(self, params, state, observation, key):
        learner = jnp.arange(len(state))
        cell = jnp.minimum((observation.context[:, 0] * self.bins).astype(jnp.int32), self.bins - 1)
        tally = state[learner, cell]
        best = jnp.argmax((tally[..., 1] + 1) / (tally[..., 0] + 1), axis=1)
        coin, draw = jax.random.uniform(key, (2, len(state)))
        arm = jnp.where(coin < params["epsilon"], (draw * state.shape[2]).astype(jnp.int32), best)
        return Choice(classifier=arm), (learner, cell, arm)

    def update(self, params, state, receipt, feedback):
        outcome = jnp.stack([feedback.labelled, feedback.correct], axis=1)
        return state.at[receipt].add(outcome.astype(jnp.int32))
