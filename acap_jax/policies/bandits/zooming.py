"""Contextual zooming for unrelated arms: our reading of Slivkins (2011)."""

import dataclasses
import math
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core import tally
from acap_jax.core.arms import best_of, entry
from acap_jax.core.protocol import (
    Choice,
    Feedback,
    Observation,
    Policy,
    Problem,
    PyTree,
    Traffic,
)
from acap_jax.policies.bandits.dyadic import NEVER, Dyadic
from acap_jax.policies.cubes import DEEPEST


@dataclasses.dataclass(frozen=True, kw_only=True)
class Zooming(Dyadic):
    """Contextual zooming for unrelated arms: our unchecked reading of Slivkins (2011).

    Each classifier has a partition of its own. In a cell of side w with n samples, its index is
    mean - cost + 2 L w^alpha + c, where c = scale sqrt(ln T / (1 + n)), and the mean is 1 without
    samples. The classifier with the highest index is played, and the first of them wins a tie. The
    played cell splits once c <= L w^alpha, and its children start empty. Each learner runs its own
    copy over all the classifiers.

    Args:
        alpha: the policy assumes that accuracies differ by at most L w^alpha over a distance w. It
            is above 0.
        L: the constant in that assumption; above 0.
        scale: multiplies the confidence radius c; above 0.
        horizon: T, the number of items that the policy is tuned to. None means a learner's share of
            the run.
        types: the context types to partition jointly, numbered from 1. None means all.
    """

    name: ClassVar[str] = "zooming"
    how_to_shrink: ClassVar[str] = "choose fewer policy.types, or raise policy.scale"

    @property
    def first_radius(self) -> float:
        return self.scale * math.sqrt(math.log(self.horizon))

    def variation(self, level: int) -> float:
        return float(self.L * 2 ** (-level * self.alpha))

    def lifetime(self, level: int) -> int:
        """The samples at which a cell splits."""
        ratio = min(self.first_radius / max(self.variation(level), 1e-300), NEVER)
        return min(NEVER, max(1, math.ceil(ratio**2 - 1)))

    def depth_needed(self, problem: Problem, traffic: Traffic) -> int:
        """A depth that should do even if one classifier gets every item.

        A run that outgrows it is repeated deeper.
        """
        arrivals = traffic.horizon / traffic.stride
        for level in range(DEEPEST):
            share = min(1, traffic.peak_density / 2**level) ** len(self.axes)
            if arrivals * share + 5 * math.sqrt(arrivals * share) < self.lifetime(level):
                return level
        return DEEPEST

    @property
    def can_grow(self) -> bool:
        return True

    def enlarged(self) -> Policy:
        return self.with_depth(self.depth + 1)

    def params(self) -> PyTree:
        levels = range(self.depth + 1)
        return {
            "first_radius": np.float32(self.first_radius),
            "variations": np.array([self.variation(level) for level in levels], np.float32),
            "lifetimes": np.array([self.lifetime(level) for level in levels], np.int32),
        }

    def start(self, params: PyTree, problem: Problem) -> Array:
        return tally.empty(self.cells_above(self.depth + 1), problem.classifiers)

    def choose(
        self, params: PyTree, state: Array, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        # A classifier's active cell is the coarsest that has not had its samples.
        path = self.path(observation.context)
        tallies, variation = state[path[-1]], params["variations"][-1]
        cell = jnp.full(len(tallies), path[-1])
        for level in reversed(range(self.depth)):
            own = state[path[level]]
            is_whole = tally.count(own) < params["lifetimes"][level]
            tallies = jnp.where(is_whole[:, None], own, tallies)
            cell = jnp.where(is_whole, path[level], cell)
            variation = jnp.where(is_whole, params["variations"][level], variation)
        count = tally.count(tallies)
        radius = params["first_radius"] / jnp.sqrt((1 + count).astype(np.float32))
        mean = jnp.where(count == 0, 1, tally.mean(tallies))
        index = mean - observation.cost + 2 * variation + radius
        classifier = jnp.argmax(best_of(index)).astype(np.int32)
        return Choice(classifier), (entry(cell, classifier), classifier)

    def learn(self, params: PyTree, state: Array, receipt: Any, feedback: Feedback) -> Array:
        return state.at[receipt].add(tally.sample(feedback.labelled, feedback.correct))

    def is_outgrown(self, params: PyTree, state: Array) -> Array:
        leaves = tally.count(state[:, self.cells_above(self.depth) :])
        return jnp.any(leaves >= params["lifetimes"][-1])
