"""A bandit of ours, for comparison: the context types add up, where ACAP takes the best one."""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.protocol import Choice, Feedback, Observation, Policy, Problem, PyTree
from acap_jax.core.settings import NOT_NEGATIVE, parameter, structural, whole
from acap_jax.policies.cubes import slice_of


class Receipt(NamedTuple):
    terms: Array  # [M, 1 + D x levels] the rows of the bias and of the item's cubes
    classifier: Array  # [M]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Additive(Policy):
    """A bandit of ours, in which the evidence of all context types adds up.

    A classifier's log-odds of being right is a bias plus a weight for each cube that holds the
    item, at every level and in every type. The weights have independent Gaussian posteriors, which
    start from variance 1 for the bias and 0.5^(l - 1) at level l. Each label gives one Laplace
    step, and the choice is by Thompson sampling. Each learner runs its own copy over all the
    classifiers. The state is [M, row, K, 2], with each weight's mean and variance.

    Args:
        levels: the deepest level, from 1 to 12. Level l cuts each type into 2^l cubes.
        spread: Thompson sampling draws with this multiple of the posterior's standard deviation.
            With 0 the policy is greedy.
    """

    name: ClassVar[str] = "additive"
    needs_unit_contexts: ClassVar[bool] = True

    levels: int = structural(5, whole(1, 12))
    spread: float = parameter(0.5, NOT_NEGATIVE)

    def init(self, params: PyTree, problem: Problem) -> Array:
        # Rows are numbered as in a heap for each type; the first type's row 0 is the bias.
        level = np.log2(np.maximum(2, np.arange(2 << self.levels))).astype(int)
        variance = np.tile(0.5 ** (level - 1), problem.context_types)
        prior = np.stack([0 * variance, variance], axis=-1).astype(np.float32)
        return jnp.broadcast_to(
            prior[:, None], (problem.learners, len(prior), problem.classifiers, 2)
        )

    def select(
        self, params: PyTree, state: Array, observation: Observation, key: Array
    ) -> tuple[Choice, Receipt]:
        learners, types = observation.context.shape
        leaf = (1 << self.levels) + slice_of(observation.context, 1 << self.levels)
        cubes = leaf[..., None] >> np.arange(self.levels, dtype=np.int32)
        cubes += (2 << self.levels) * np.arange(types, dtype=np.int32)[:, None]
        terms = jnp.pad(cubes.reshape(learners, -1), ((0, 0), (1, 0)))
        total = state[np.arange(learners)[:, None], terms].sum(axis=1)
        noise = params["spread"] * jax.random.normal(key, total.shape[:2], np.float32)
        # It compares chances of error, since float32 cannot tell accuracies near 1 apart.
        error = jax.nn.sigmoid(-total[..., 0] - noise * jnp.sqrt(total[..., 1]))
        classifier = jnp.argmin(error + observation.cost, axis=1).astype(np.int32)
        return Choice(classifier), Receipt(terms, classifier)

    def update(self, params: PyTree, state: Array, receipt: Receipt, feedback: Feedback) -> Array:
        place = np.arange(len(state))[:, None], receipt.terms, receipt.classifier[:, None]
        old = state[place]
        mean, variance = old[..., 0], old[..., 1]
        chance = jax.nn.sigmoid(mean.sum(axis=1, keepdims=True))
        surprise, curvature = (
            feedback.correct[:, None].astype(np.float32) - chance,
            chance * (1 - chance),
        )
        mean += variance * surprise / (1 + curvature * variance.sum(axis=1, keepdims=True))
        new = jnp.stack([mean, variance / (1 + curvature * variance)], axis=-1)
        return state.at[place].set(jnp.where(feedback.labelled[:, None, None], new, old))
