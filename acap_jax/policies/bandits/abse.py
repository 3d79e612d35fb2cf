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
from acap_jax.core.names import Phase
from acap_jax.core.protocol import Choice, Feedback, Observation, Problem, PyTree, Traffic
from acap_jax.policies.bandits.dyadic import NEVER, Dyadic


class State(NamedTuple):
    tallies: Array  # [C, K, 2]
    dropped: Array  # [C, K] once a cell has had a label, this includes what its parent dropped
    split: Array  # [C]


class Receipt(NamedTuple):
    cell: Array  # []
    level: Array  # []
    classifier: Array  # []
    inherited: Array  # [K] the classifiers that the cell's parent had dropped
    cost: Array  # [K]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ABSE(Dyadic):
    """Adaptively binned successive elimination, from a second-hand statement of it.

    The policy is Perchet and Rigollet's (2013). A cell of side w plays its live classifiers in
    turn, a round at a time. With U(s) = 2 scale sqrt(2 max(ln(T w^D / s), 1) / s), round s drops
    those whose mean less cost is more than 2 U(s) below the best. At the first s with U(s) <= 4 L
    D^(alpha/2) w^alpha the cell splits, if at least two classifiers are left and w > (K ln K /
    T)^(1 / (D + 2 alpha)). Its children get the live classifiers, and no samples.

    A slot counts as exploring while its cell has several live classifiers. Each learner runs its
    own copy over all the classifiers.

    Args:
        alpha: the policy assumes that accuracies differ by at most L w^alpha over a distance w. It
            is above 0.
        L: the constant in that assumption; above 0.
        scale: multiplies the confidence radius U; above 0. The published policy has 1.
        horizon: T, the number of items that the policy is tuned to. None means a learner's share of
            the run.
        types: the D context types to partition jointly, numbered from 1. None means all.
    """

    name: ClassVar[str] = "abse"

    def depth_needed(self, problem: Problem, traffic: Traffic) -> int:
        if problem.classifiers == 1:
            return 0
        items_for_each = self.horizon / (problem.classifiers * math.log(problem.classifiers))
        return max(0, math.ceil(math.log2(items_for_each) / (len(self.axes) + 2 * self.alpha)))

    def log_items(self, level: int) -> float:
        """ln(T w^D), the logarithm of the items that a cell of this level can expect."""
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

    def start(self, params: PyTree, problem: Problem) -> State:
        shape = self.cells_above(self.depth + 1), problem.classifiers
        return State(tally.empty(*shape), jnp.zeros(shape, bool), jnp.zeros(shape[0], bool))

    def choose(
        self, params: PyTree, state: State, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        path = self.path(observation.context)
        cell, parent, level = path[0], path[0], jnp.zeros((), np.int32)
        for above, below in itertools.pairwise(path):
            descends = state.split[above]
            parent, cell = jnp.where(descends, above, parent), jnp.where(descends, below, cell)
            level += descends.astype(np.int32)
        dropped = (inherited := state.dropped[parent]) | state.dropped[cell]
        # The least sampled goes next, so a label that never comes does not spoil the round.
        classifier = jnp.argmin(_turns(state.tallies[cell], dropped)).astype(np.int32)
        phase = jnp.where(_is_open(dropped), np.int32(Phase.EXPLORE_OWN), np.int32(Phase.EXPLOIT))
        receipt = Receipt(cell, level, classifier, inherited, observation.cost)
        return Choice(classifier, phase=phase), receipt

    def learn(self, params: PyTree, state: State, receipt: Any, feedback: Feedback) -> State:
        before, dropped, has_split = (table[receipt.cell] for table in state)
        played = one_hot(receipt.classifier, len(before)) & feedback.labelled
        tallies = before + tally.sample(played, feedback.correct)
        dropped |= receipt.inherited
        rounds = _turns(tallies, dropped).min()
        ends_round = (rounds > _turns(before, dropped).min()) & ~has_split

        s = jnp.maximum(rounds, 1).astype(np.float32)
        log = jnp.maximum(entry(params["log_items"], receipt.level) - jnp.log(s), 1)
        radius = 2 * params["scale"] * jnp.sqrt(2 * log / s)
        rewards = jnp.where(dropped, -np.inf, tally.mean(tallies) - receipt.cost)
        dropped |= ends_round & (rewards.max() - rewards > 2 * radius)
        splits = ends_round & (rounds >= entry(params["rounds"], receipt.level)) & _is_open(dropped)
        rows = tallies, dropped, has_split | splits
        return State(*(own.at[receipt.cell].set(row) for own, row in zip(state, rows, strict=True)))


def _turns(tallies: Array, dropped: Array) -> Array:
    return jnp.where(dropped, NEVER, tally.count(tallies))


def _is_open(dropped: Array) -> Array:
    return jnp.sum(~dropped, dtype=np.int32) > 1
