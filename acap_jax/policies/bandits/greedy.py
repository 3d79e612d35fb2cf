"""Epsilon-greedy with a constant epsilon, whose regret is linear by construction."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core import tally
from acap_jax.core.arms import best_of, pick
from acap_jax.core.names import Phase
from acap_jax.core.protocol import Choice, Feedback, Observation, Policy, Problem, PyTree, Traffic
from acap_jax.core.settings import ZERO_TO_ONE, derived, parameter, structural, whole
from acap_jax.policies.cubes import TYPES, Grid, chosen_types
from acap_jax.policies.learner import Learner


@dataclasses.dataclass(frozen=True, kw_only=True)
class EpsilonGreedy(Learner):
    """Epsilon-greedy in each cell of a fixed grid. Its regret is linear, so it serves as a control.

    It explores with a constant chance, and otherwise plays the classifier with the best mean less
    cost in the item's cell. A classifier without samples counts as the best. Each learner runs its
    own copy over all the classifiers.

    Args:
        epsilon: the chance of drawing a classifier uniformly, in [0, 1].
        bins: the number of equal slices on each axis of the grid.
        types: the context types that are the grid's axes, numbered from 1. None means all.
    """

    name: ClassVar[str] = "epsilon_greedy"
    needs_unit_contexts: ClassVar[bool] = True
    how_to_shrink: ClassVar[str] = "lower policy.bins, or choose fewer policy.types"

    epsilon: float = parameter(0.05, ZERO_TO_ONE)
    bins: int = structural(4, whole(1, 2**20))
    types: int | Sequence[int] | None = structural(None, TYPES)
    grid: Grid = derived(None)

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        grid = Grid((chosen_types(self.types, problem),), self.bins)
        return dataclasses.replace(self, grid=grid.within_limit(self))

    def start(self, params: PyTree, problem: Problem) -> Array:
        return tally.empty(self.grid.cubes, problem.classifiers)

    def choose(
        self, params: PyTree, state: Array, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        cell = self.grid.locate(None, observation.context[None]).leaf[0, 0]
        tallies = state[cell]
        rewards = jnp.where(tally.count(tallies) == 0, 2.0, tally.mean(tallies) - observation.cost)
        coin, draw = jax.random.uniform(key, (2,), np.float32)
        explores = coin < params["epsilon"]
        classifier = pick(best_of(rewards) | explores, draw)
        phase = jnp.where(explores, np.int32(Phase.EXPLORE_OWN), np.int32(Phase.EXPLOIT))
        return Choice(classifier, phase=phase), (cell, classifier)

    def learn(self, params: PyTree, state: Array, receipt: Any, feedback: Feedback) -> Array:
        return state.at[receipt].add(tally.sample(feedback.labelled, feedback.correct))
