"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002), on all items, on fixed bins and on a window.

Each learner runs its own copy over all the classifiers. `bonus` is the exploration constant, by
which the textbook's width is multiplied.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core import tally
from acap_jax.core.arms import best_of, one_hot
from acap_jax.core.protocol import Choice, Feedback, Observation, Policy, Problem, PyTree, Traffic
from acap_jax.core.settings import NOT_NEGATIVE, derived, parameter, structural, whole
from acap_jax.policies.cubes import TYPES, Grid, chosen_types


def most_promising(tallies: Array, cost: Array, bonus: Array) -> Array:
    """Each classifier once, then the first highest mean - cost + bonus sqrt(2 ln t / n)."""
    count = tally.count(tallies)
    plays = count.sum(axis=1, keepdims=True, dtype=np.int32).astype(np.float32)
    # Under the root, where XLA cannot merge the product into the sum, so both engines round alike.
    width = jnp.sqrt(2 * bonus**2 * jnp.log(jnp.maximum(plays, 1)) / count.astype(np.float32))
    index = jnp.where(count == 0, np.inf, tally.mean(tallies) - cost + width)
    return jnp.argmax(best_of(index), axis=1).astype(np.int32)


def outcome(classifier: Array, feedback: Feedback, classifiers: int) -> Array:
    """[M, K, 2] What the labels add to the tallies."""
    played = one_hot(classifier, classifiers) & feedback.labelled[:, None]
    return tally.sample(played, feedback.correct[:, None])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Contextless(Policy):
    """Each learner tallies every classifier over all items. A receipt is the classifier chosen."""

    def init(self, params: PyTree, problem: Problem) -> Array:
        return tally.empty(problem.learners, problem.classifiers)

    def update(self, params: PyTree, state: Array, receipt: Array, feedback: Feedback) -> Array:
        return state + outcome(receipt, feedback, state.shape[1])


@dataclasses.dataclass(frozen=True, kw_only=True)
class UCB1(Contextless):
    """It ignores contexts. t counts the learner's labels so far."""

    name: ClassVar[str] = "ucb1"

    bonus: float = parameter(1.0, NOT_NEGATIVE)

    def select(
        self, params: PyTree, state: Array, observation: Observation, key: Array
    ) -> tuple[Choice, Array]:
        classifier = most_promising(state, observation.cost, params["bonus"])
        return Choice(classifier), classifier


@dataclasses.dataclass(frozen=True, kw_only=True)
class BinnedUCB(Policy):
    """A UCB1 in each cell of a grid with `bins` on each of the chosen `types`; by default, all."""

    name: ClassVar[str] = "binned_ucb"
    how_to_shrink: ClassVar[str] = "lower policy.bins, or choose fewer policy.types"

    bins: int = structural(4, whole(1, 2**20))
    types: int | Sequence[int] | None = structural(None, TYPES)
    bonus: float = parameter(1.0, NOT_NEGATIVE)
    grid: Grid = derived(None)

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        grid = Grid((chosen_types(self.types, problem),), self.bins)
        return dataclasses.replace(self, grid=grid.within_limit(self))

    def init(self, params: PyTree, problem: Problem) -> Array:
        return tally.empty(problem.learners, self.grid.cubes, problem.classifiers)

    def select(
        self, params: PyTree, state: Array, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        cell = self.grid.locate(None, observation.context).leaf[:, 0]
        classifier = most_promising(
            state[np.arange(len(cell)), cell], observation.cost, params["bonus"]
        )
        return Choice(classifier), (cell, classifier)

    def update(self, params: PyTree, state: Array, receipt: Any, feedback: Feedback) -> Array:
        sample = tally.sample(feedback.labelled, feedback.correct)
        return state.at[np.arange(len(state)), *receipt].add(sample)


class Window(NamedTuple):
    tallies: Array  # [M, K, 2] of the labels in the window
    ring: Array  # [M, window + 1] twice the classifier, plus 1 if right; -1 until it is full
    free: Array  # [M] where the next label goes


@dataclasses.dataclass(frozen=True, kw_only=True)
class SlidingUCB(Policy):
    """UCB1 on the learner's last `window` labels (Garivier and Moulines, 2011)."""

    name: ClassVar[str] = "sliding_ucb"
    how_to_shrink: ClassVar[str] = "lower policy.window"

    window: int = structural(2000, whole(1, 10_000_000))
    bonus: float = parameter(1.0, NOT_NEGATIVE)

    def init(self, params: PyTree, problem: Problem) -> Window:
        ring = jnp.full((problem.learners, self.window + 1), -1, np.int32)
        return Window(
            tally.empty(problem.learners, problem.classifiers),
            ring,
            jnp.zeros(problem.learners, np.int32),
        )

    def select(
        self, params: PyTree, state: Window, observation: Observation, key: Array
    ) -> tuple[Choice, Array]:
        classifier = most_promising(state.tallies, observation.cost, params["bonus"])
        return Choice(classifier), classifier

    def update(self, params: PyTree, state: Window, receipt: Array, feedback: Feedback) -> Window:
        learner, classifiers = np.arange(len(receipt)), state.tallies.shape[1]
        # The ring is written before it is read, or XLA would copy it in every slot.
        place = jnp.where(feedback.labelled, state.free, self.window + 1)  # past the end is dropped
        ring = state.ring.at[learner, place].set(2 * receipt + feedback.correct.astype(np.int32))
        oldest = jnp.where(state.free == self.window, 0, state.free + 1)
        old = ring[learner, oldest]
        forgotten = outcome(old >> 1, feedback._replace(correct=(old & 1) == 1), classifiers)
        tallies = state.tallies + outcome(receipt, feedback, classifiers) - forgotten
        return Window(tallies, ring, jnp.where(feedback.labelled, oldest, state.free))
