import dataclasses

import jax
import jax.numpy as jnp

from acap_jax import Choice, Learner, parameter, structural


@dataclasses.dataclass(frozen=True, kw_only=True)
class BinnedGreedy(Learner):
    """Epsilon-greedy, in bins of the first context."""

    epsilon: float = parameter(0.05)  # all its values share one compilation
    bins: int = structural(8)  # sets a shape

    def start(self, params, problem):
        return jnp.zeros((self.bins, problem.classifiers, 2), jnp.int32)

    def choose(self, params, state, observation, key):
        cell = jnp.minimum((observation.context[0] * self.bins).astype(jnp.int32), self.bins - 1)
        tally = state[cell]
        best = jnp.argmax((tally[:, 1] + 1) / (tally[:, 0] + 1))
        coin, draw = jax.random.uniform(key, (2,))
        arm = jnp.where(coin < params["epsilon"], (draw * len(tally)).astype(jnp.int32), best)
        return Choice(classifier=arm), (cell, arm)

    def learn(self, params, state, receipt, feedback):
        outcome = jnp.stack([feedback.labelled, feedback.correct])
        return state.at[receipt].add(outcome.astype(jnp.int32))
