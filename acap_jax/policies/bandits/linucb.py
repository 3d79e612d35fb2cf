"""LinUCB with a model for each classifier (Li, Chu, Langford and Schapire, 2010)."""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.arms import entry, first_best, one_hot
from acap_jax.core.protocol import Choice, Feedback, Observation, Policy, Problem, PyTree, Traffic
from acap_jax.core.settings import NOT_NEGATIVE, derived, number, parameter


class State(NamedTuple):
    """With n = D + 1, each matrix is n by n + 1."""

    sums: Array  # [M, K, n, n + 1] A beside b
    lost: Array  # [M, K, n, n + 1] what rounding took from them (Kahan)
    solved: Array  # [M, K, n, n + 1] the inverse of A beside the coefficients


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinUCB(Policy):
    """The first highest x'theta - cost + bonus sqrt(x' A^-1 x), where x is the context and a 1.

    Args:
        bonus: the exploration constant, in the rewards' units.
        ridge: the penalty of each arm's regression, with which A begins.
    """

    name: ClassVar[str] = "linucb"

    bonus: float = parameter(1.0, NOT_NEGATIVE)
    ridge: float = parameter(1.0, number("a number, 0.001 or more", lambda ridge: ridge >= 1e-3))
    real_rewards: bool = derived(False)

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        return dataclasses.replace(self, real_rewards=problem.real_rewards)

    def init(self, params: PyTree, problem: Problem) -> State:
        n = problem.context_types + 1
        eye = jnp.broadcast_to(
            jnp.eye(n, n + 1, dtype=np.float32), (problem.learners, problem.classifiers, n, n + 1)
        )
        return State(eye * params["ridge"], jnp.zeros_like(eye), eye / params["ridge"])

    def select(
        self, params: PyTree, state: State, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        x = jnp.pad(observation.context, ((0, 0), (0, 1)), constant_values=1)
        projected = _weighted_sum(x[:, None, None], state.solved.mT)
        variance = jnp.maximum(_weighted_sum(x[:, None], projected[..., :-1]), 0)
        index = projected[..., -1] - observation.cost + _times(params["bonus"], jnp.sqrt(variance))
        classifier = first_best(index, self.real_rewards)
        return Choice(classifier), (x, classifier)

    def update(self, params: PyTree, state: State, receipt: Any, feedback: Feedback) -> State:
        """It solves afresh each time: rank-one updates of the inverse drift in float32."""
        x, place = receipt[0], (np.arange(len(receipt[0])), receipt[1])
        old = State(*(table[place] for table in state))
        right_side = jnp.column_stack([x, feedback.reward])
        addition = _times(x[:, :, None], right_side[:, None]) + old.lost
        sums = old.sums + addition
        new = State(sums, addition - (sums - old.sums), _solve(sums))
        labelled = feedback.labelled[:, None, None]
        return State(
            *(
                table.at[place].set(jnp.where(labelled, a, b))
                for table, a, b in zip(state, new, old, strict=True)
            )
        )


def _times(a: Array, b: Array) -> Array:
    """A product that XLA cannot merge into the next sum.

    The best arms' indices stay so close that the engines agree only if they round alike.
    """
    return jnp.maximum(a * b, np.finfo(np.float32).min)


def _weighted_sum(weights: Array, values: Array) -> Array:
    """Along the last axis, in a fixed order."""
    return functools.reduce(jnp.add, jnp.unstack(_times(weights, values), axis=-1))


def _solve(sums: Array) -> Array:
    """Gauss-Jordan elimination in place. A is positive definite, so it needs no pivoting.

    `jnp.linalg` would round differently on each engine, and give NaN for collinear contexts.
    """
    n = sums.shape[1]

    def eliminate(k: Array, matrix: Array) -> Array:
        is_row, is_column = one_hot(jnp.asarray(k), n)[:, None], one_hot(jnp.asarray(k), n + 1)
        row, column = entry(matrix.mT, jnp.asarray(k)), entry(matrix, jnp.asarray(k))
        # Rounding can swallow the ridge where contexts are collinear, and leave no pivot.
        pivot = jnp.maximum(entry(row, jnp.asarray(k)), 1e-6 * sums[:, n - 1, n - 1])
        row = _times(jnp.where(is_column, 1, row), 1 / pivot[:, None])[:, None]
        return jnp.where(
            is_row, row, jnp.where(is_column, 0, matrix) - _times(column[..., None], row)
        )

    solved: Array = lax.fori_loop(0, n, eliminate, sums, unroll=n <= 5)
    return solved
