"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002), on all items, on fixed bins and on a window.

Each learner runs its own copy over all the classifiers.
"""

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.arms import first_best, one_hot
from acap_jax.core.protocol import Choice, Feedback, Observation, Policy, Problem, PyTree, Traffic
from acap_jax.core.settings import NOT_NEGATIVE, derived, parameter, structural, whole
from acap_jax.policies.bandits import samples
from acap_jax.policies.bandits.samples import Samples, Sums
from acap_jax.policies.cubes import TYPES, Grid, chosen_types


def most_promising(seen: Samples, cost: Array, bonus: Array) -> Array:
    """Each classifier once, then the first highest mean - cost + bonus sqrt(2 ln t / n)."""
    count, mean = samples.count_and_mean(seen)
    plays = count.sum(axis=1, keepdims=True, dtype=np.int32).astype(np.float32)
    # Under the root, where XLA cannot merge the product into the sum, so both engines round alike.
    width = jnp.sqrt(2 * bonus**2 * jnp.log(jnp.maximum(plays, 1)) / count.astype(np.float32))
    return first_best(jnp.where(count == 0, np.inf, mean - cost + width), isinstance(seen, Sums))


def _played(classifier: Array, feedback: Feedback, seen: Samples) -> Array:
    """[M, K] Which classifier each label is for."""
    return one_hot(classifier, jax.tree.leaves(seen)[0].shape[1]) & feedback.labelled[:, None]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Contextless(Policy):
    """Each learner tallies every classifier over all items. A receipt is the classifier chosen."""

    def init(self, params: PyTree, problem: Problem) -> Samples:
        return samples.none(problem, problem.learners, problem.classifiers)

    def update(self, params: PyTree, state: Samples, receipt: Array, feedback: Feedback) -> Samples:
        played = _played(receipt, feedback, state)
        return samples.added(state, played, samples.outcome(feedback)[:, None])


@dataclasses.dataclass(frozen=True, kw_only=True)
class UCB1(Contextless):
    """The arm with the highest mean - cost + bonus sqrt(2 ln t / n). It ignores contexts.

    t counts the learner's labels so far, and n those of the arm.

    Args:
        bonus: the exploration constant. The textbook's 1 is for rewards in [0, 1], and corresponds
            to twice the noise's standard deviation for other rewards.
    """

    name: ClassVar[str] = "ucb1"

    bonus: float = parameter(1.0, NOT_NEGATIVE)

    def select(
        self, params: PyTree, state: Samples, observation: Observation, key: Array
    ) -> tuple[Choice, Array]:
        classifier = most_promising(state, observation.cost, params["bonus"])
        return Choice(classifier), classifier


@dataclasses.dataclass(frozen=True, kw_only=True)
class BinnedUCB(Policy):
    """A `UCB1` in each cell of a fixed grid of contexts.

    Args:
        bins: the number of equal bins along each chosen type.
        types: the context types that the grid spans, counted from 1. By default it spans all.
        bonus: the exploration constant, as in `UCB1`.
    """

    name: ClassVar[str] = "binned_ucb"
    needs_unit_contexts: ClassVar[bool] = True
    how_to_shrink: ClassVar[str] = "lower policy.bins, or choose fewer policy.types"

    bins: int = structural(4, whole(1, 2**20))
    types: int | Sequence[int] | None = structural(None, TYPES)
    bonus: float = parameter(1.0, NOT_NEGATIVE)
    grid: Grid = derived(None)

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        grid = Grid((chosen_types(self.types, problem),), self.bins)
        return dataclasses.replace(self, grid=grid.within_limit(self))

    def init(self, params: PyTree, problem: Problem) -> Samples:
        return samples.none(problem, problem.learners, self.grid.cubes, problem.classifiers)

    def select(
        self, params: PyTree, state: Samples, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        cell = self.grid.locate(None, observation.context).leaf[:, 0]
        own = jax.tree.map(operator.itemgetter((np.arange(len(cell)), cell)), state)
        classifier = most_promising(own, observation.cost, params["bonus"])
        return Choice(classifier), (cell, classifier)

    def update(self, params: PyTree, state: Samples, receipt: Any, feedback: Feedback) -> Samples:
        place = np.arange(len(feedback.labelled)), *receipt
        return samples.added_at(state, place, feedback.labelled, samples.outcome(feedback))


class Window(NamedTuple):
    seen: Samples  # [M, K] the labels in the window
    ring: Array  # [M, window + 1] twice the classifier, plus 1 if right; -1 until it is full
    free: Array  # [M] where the next label goes
    rewards: Array | None  # [M, window + 1] if they are real-valued


@dataclasses.dataclass(frozen=True, kw_only=True)
class SlidingUCB(Policy):
    """`UCB1` on the learner's latest labels (Garivier and Moulines, 2011).

    Args:
        window: how many labels it remembers.
        bonus: the exploration constant, as in `UCB1`.
    """

    name: ClassVar[str] = "sliding_ucb"
    how_to_shrink: ClassVar[str] = "lower policy.window"

    window: int = structural(2000, whole(1, 10_000_000))
    bonus: float = parameter(1.0, NOT_NEGATIVE)

    def init(self, params: PyTree, problem: Problem) -> Window:
        shape = problem.learners, self.window + 1
        return Window(
            samples.none(problem, problem.learners, problem.classifiers),
            jnp.full(shape, -1, np.int32),
            jnp.zeros(problem.learners, np.int32),
            jnp.zeros(shape, np.float32) if problem.real_rewards else None,
        )

    def select(
        self, params: PyTree, state: Window, observation: Observation, key: Array
    ) -> tuple[Choice, Array]:
        classifier = most_promising(state.seen, observation.cost, params["bonus"])
        return Choice(classifier), classifier

    def update(self, params: PyTree, state: Window, receipt: Array, feedback: Feedback) -> Window:
        (seen, ring, free, rewards), learner = state, np.arange(len(receipt))
        # The ring is written before it is read, or XLA would copy it in every slot.
        place = learner, jnp.where(feedback.labelled, free, self.window + 1)  # dropped past the end
        oldest, new = jnp.where(free == self.window, 0, free + 1), samples.outcome(feedback)
        ring = ring.at[place].set(2 * receipt + (new.astype(np.int32) if rewards is None else 0))
        rewards = None if rewards is None else rewards.at[place].set(new)
        entry = ring[learner, oldest]
        old = (entry & 1) == 1 if rewards is None else rewards[learner, oldest]
        seen = samples.added(seen, _played(receipt, feedback, seen), new[:, None])
        seen = samples.added(seen, _played(entry >> 1, feedback, seen), old[:, None], sign=-1)
        return Window(seen, ring, jnp.where(feedback.labelled, oldest, free), rewards)
