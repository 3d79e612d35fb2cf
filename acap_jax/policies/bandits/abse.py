"""Adaptively binned successive elimination (Perchet and Rigollet, 2013)."""

import bisect
import dataclasses
import itertools
import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core import tally
from acap_jax.core.arms import entry, one_hot
from acap_jax.core.protocol import Choice, Feedback, Observation, Problem, PyTree, Traffic
from acap_jax.policies.bandits.dyadic import NEVER, Dyadic


class State(NamedTuple):
    tallies: Array  # [M, C, K, 2]
    dropped: Array  # [M, C, K] once a cell has had a label, this includes what its parent dropped
    split: Array  # [M, C]


class Receipt(NamedTuple):
    cell: Array  # [M]
    level: Array  # [M]
    classifier: Array  # [M]
    inherited: Array  # [M, K] the classifiers that the cell's parent had dropped
    cost: Array  # [M, K]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ABSE(Dyadic):
    """A cell of side w plays its live classifiers in turn, and drops the clear losers.

    With U(s) = 2 scale sqrt(2 max(ln(T w^D / s), 1) / s), round s drops those more than 2 U(s)
    below the best mean, less costs. At the first s with U(s) <= 4 L D^(alpha/2) w^alpha the cell
    splits, if two are left and w > (K ln K / T)^(1 / (D + 2 alpha)). Its children get the live
    classifiers, and no statistics.
    """

    name: ClassVar[str] = "abse"

    def depth_needed(self, problem: Problem, traffic: Traffic) -> int:
        if problem.classifiers == 1:
            return 0
        items_for_each = self.horizon / (problem.classifiers * math.log(problem.classifiers))
        return max(0, math.ceil(math.log2(items_for_each) / (len(self.axes) + 2 * self.alpha)))

    def log_items(self, level: int) -> float:
        """ln(T w^D)"""
        return math.log(self.horizon) - level * len(self.axes) * math.log(2)

    def rounds(self, level: int) -> int:
        """The round after which a cell splits."""
        variation = 4 * self.L * (math.sqrt(len(self.axes)) / 2**level) ** self.alpha

        def is_due(s: int) -> bool:
            log = max(self.log_items(level) - math.log(s), 1)
            return bool(2 * self.scale * math.sqrt(2 * log / s) <= variation)

        return NEVER if level == self.depth else bisect.bisect(range(NEVER), False, 1, key=is_due)

    def params(self) -> PyTree:
        levels = range(self.depth + 1)
        return {
            "scale": np.float32(self.scale),
            "log_items": np.array([self.log_items(level) for level in levels], np.float32),
            "rounds": np.array([self.rounds(level) for level in levels], np.int32),
        }

    def init(self, params: PyTree, problem: Problem) -> State:
        shape = problem.learners, self.cells_above(self.depth + 1), problem.classifiers
        return State(tally.empty(*shape), jnp.zeros(shape, bool), jnp.zeros(shape[:2], bool))

    def select(
        self, params: PyTree, state: State, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        learner, path = np.arange(len(state.split)), self.path(observation.context)
        cell = parent = path[0]
        level = jnp.zeros_like(cell)
        for above, below in itertools.pairwise(path):
            descends = state.split[learner, above]
            parent, cell = jnp.where(descends, above, parent), jnp.where(descends, below, cell)
            level += descends.astype(np.int32)
        inherited = state.dropped[learner, parent]
        dropped = inherited | state.dropped[learner, cell]
        # The least sampled goes next, so a label that never comes does not spoil the round.
        turns = jnp.where(dropped, NEVER, tally.count(state.tallies[learner, cell]))
        classifier = jnp.argmin(turns, axis=1).astype(np.int32)
        return Choice(classifier), Receipt(cell, level, classifier, inherited, observation.cost)

    def update(self, params: PyTree, state: State, receipt: Any, feedback: Feedback) -> State:
        learner, cell = np.arange(len(state.split)), receipt.cell
        before, has_split = state.tallies[learner, cell], state.split[learner, cell]
        played = one_hot(receipt.classifier, before.shape[1]) & feedback.labelled[:, None]
        tallies = before + tally.sample(played, feedback.correct[:, None])
        dropped = receipt.inherited | state.dropped[learner, cell]
        previous, rounds = (
            jnp.where(dropped, NEVER, tally.count(own)).min(axis=1) for own in (before, tallies)
        )
        ends_round = (rounds > previous) & ~has_split

        s = jnp.maximum(rounds, 1).astype(np.float32)
        log = jnp.maximum(entry(params["log_items"], receipt.level) - jnp.log(s), 1)
        radius = 2 * params["scale"] * jnp.sqrt(2 * log / s)
        rewards = jnp.where(dropped, -np.inf, tally.mean(tallies) - receipt.cost)
        lags = rewards.max(axis=1, keepdims=True) - rewards > 2 * radius[:, None]
        dropped |= ends_round[:, None] & lags
        splits = ends_round & (rounds >= entry(params["rounds"], receipt.level))
        splits &= jnp.sum(~dropped, axis=1, dtype=np.int32) > 1
        return State(
            state.tallies.at[learner, cell].set(tallies),
            state.dropped.at[learner, cell].set(dropped),
            state.split.at[learner, cell].set(has_split | splits),
        )
