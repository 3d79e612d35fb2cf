"""Thompson sampling, which ignores contexts."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core import tally
from acap_jax.core.protocol import Choice, Observation, Problem, PyTree
from acap_jax.policies.bandits.ucb import Contextless


@dataclasses.dataclass(frozen=True, kw_only=True)
class Thompson(Contextless):
    """Thompson sampling, which ignores contexts. It has no settings.

    It plays the classifier with the highest draw from Beta(1 + right, 1 + wrong), less its cost,
    where right and wrong count that classifier's answers so far. Each learner runs its own copy
    over all the classifiers.
    """

    name: ClassVar[str] = "thompson"

    def init(self, params: PyTree, problem: Problem) -> Array:
        return tally.empty(problem.learners, problem.classifiers)

    def select(
        self, params: PyTree, state: Array, observation: Observation, key: Array
    ) -> tuple[Choice, Array]:
        count, right = state[..., 0], state[..., 1]
        accuracy = beta(key, (1 + right).astype(np.float32), (1 + count - right).astype(np.float32))
        classifier = jnp.argmax(accuracy - observation.cost, axis=1).astype(np.int32)
        return Choice(classifier), classifier


def beta(key: Array, a: Array, b: Array) -> Array:
    """Draw from Beta(a, b), for a, b >= 1, by way of Marsaglia and Tsang's gamma draws.

    `jax.random.beta` draws one element at a time, which is far slower on `scan`.
    """
    d = jnp.stack([a, b]) - 1 / 3
    c = lax.rsqrt(9 * d)

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        attempts, gamma = carry
        uniform, level = jax.random.uniform(
            jax.random.fold_in(key, attempts), (2, *d.shape), np.float32, 2.0**-24
        )
        y = c * 2**0.5 * lax.erf_inv(2 * level - 1)
        # The log of the chance to accept is 3d (ln(1 + y) - y + y^2/2 - y^3/3). For the tiny y of
        # large counts those terms cancel in float32, so there it comes from its series.
        series = y**4 * (-1 / 4 + y * (1 / 5 - y / 6))
        remainder = jnp.where(jnp.abs(y) < 0.05, series, jnp.log1p(y) - y + y**2 / 2 - y**3 / 3)
        accepted = (gamma == 0) & (y > -1) & (jnp.log(uniform) < 3 * d * remainder)
        return attempts + 1, jnp.where(accepted, d * (1 + y) ** 3, gamma)

    _, gamma = lax.while_loop(
        lambda carry: jnp.any(carry[1] == 0), attempt, (jnp.zeros((), np.int32), jnp.zeros_like(d))
    )
    return gamma[0] / (gamma[0] + gamma[1])
