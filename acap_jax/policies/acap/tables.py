"""What the learners know of each cube, and how a label adds to it."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core import tally
from acap_jax.core.loops import repeat_at_least, when
from acap_jax.core.names import Phase
from acap_jax.core.protocol import Feedback, Problem
from acap_jax.policies.cubes import IN_RANGE, Grid, Location, add, at, rows


class Tables(NamedTuple):
    """Counts by type and cube. With one learner, only `classifiers` is kept."""

    classifiers: Array  # [D, C, M, F, 2] each learner's tallies of its own classifiers
    peers: Any = None  # [D, C, M, M, 2] a caller's tallies of the learners it called
    seen: Any = None  # [D, C, M] a learner's own arrivals, and the calls to it


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    partition: Any
    learnt: Tables
    inherited: Tables | None
    """Fractional samples from a cube's parent. They are kept apart, so `learnt` stays integer."""
    explorations: Any
    """[D, C, M] The slots of exploration and training that each cube asked for, if audited."""

    def read(self, table: str, cube: Array, *within: Array) -> Array:
        learnt = rows(getattr(self.learnt, table), cube, *within)
        if self.inherited is None:
            return learnt
        return learnt.astype(np.float32) + rows(getattr(self.inherited, table), cube, *within)

    @property
    def tallies(self) -> Array:
        learnt = self.learnt.classifiers
        return learnt if self.inherited is None else learnt + self.inherited.classifiers

    @property
    def count(self) -> Array:
        """[D, C, M, F] The samples that each learner has of each of its classifiers, by cube."""
        return tally.count(self.tallies)

    @property
    def mean(self) -> Array:
        """[D, C, M, F] The share of those samples on which the classifier was right."""
        return tally.mean(self.tallies)


class Decision(NamedTuple):
    owner: Array  # [M] who classifies the item
    place: Array  # [M] with which of its classifiers
    phase: Array  # [M]
    owner_explores: Array  # [M] whether the owner picked an under-explored classifier
    asked: Array  # [M, D] the cubes that had too few samples of the arm


def empty(space: Grid, problem: Problem, dtype: Any = np.int32) -> Tables:
    learners = problem.learners
    shape = len(space.groups), space.cubes, learners
    classifiers = jnp.zeros((*shape, problem.shares.max(), 2), dtype)
    if learners == 1:
        return Tables(classifiers)
    return Tables(classifiers, jnp.zeros((*shape, learners, 2), dtype), jnp.zeros(shape, dtype))


def learn(
    tables: Tables,
    space: Grid,
    learn_from: str,
    learners: Array,
    location: Location,
    decision: Decision,
    feedback: Feedback,
) -> Tables:
    """Fig. 5, for some learners' items: the classifier's owner learns, and so does its caller."""
    learner, owner, place, phase, explores = (x[:, None] for x in (learners, *decision[:4]))
    labelled, correct = feedback.labelled[:, None], feedback.correct[:, None]
    explorations_only = learn_from == "explorations"
    owner_learns = labelled & explores if explorations_only else labelled
    if tables.peers is None:
        sample = tally.sample(owner_learns, correct)
        return Tables(add(tables.classifiers, sample, location.cube, owner, place))

    called = labelled & (owner != learner)
    caller_learns = phase == Phase.EXPLORE_PEER if explorations_only else phase != Phase.TRAIN
    sample = tally.sample(called & caller_learns, correct)
    peers = add(tables.peers, sample, location.cube, learner, owner)

    def learn_in_kept_cube(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (classifiers, seen), height = carry, location.finest + step * space.width
        kept = height <= location.coarsest
        cube = location.leaf >> jnp.minimum(height, location.coarsest)
        sample = tally.sample(kept & owner_learns, correct)
        classifiers = add(classifiers, sample, cube, owner, place)
        seen = add(seen, (kept & labelled).astype(np.int32), cube, learner)
        return classifiers, add(seen, (kept & called).astype(np.int32), cube, owner)

    # Cubes coarser than every learner's active one are kept too, but never read again.
    levels = lax.div(jnp.max(location.coarsest - location.finest), np.int32(space.width)) + 1
    classifiers, seen = repeat_at_least(
        levels, learn_in_kept_cube, (tables.classifiers, tables.seen)
    )
    return Tables(classifiers, peers, seen)


def inherit(
    state: State, space: Grid, location: Location, splits: Array, most: Array
) -> Tables | None:
    """Start new cubes at their parent's mean, with their share of its samples, up to `most`."""
    parent, learner = location.cube, jnp.arange(len(splits), dtype=np.int32)[:, None]
    children = 1 << space.width
    child = (parent << space.width) + jnp.arange(children, dtype=np.int32)[:, None, None]
    child = jnp.where(splits, child, 0)
    is_created = splits & (location.height == location.finest)

    def passed_on(tallies: Array) -> Array:
        samples = jnp.minimum(tally.count(tallies) / children, most)
        return jnp.stack([samples, samples * tally.mean(tallies)], axis=-1)

    def give(table: Array, amount: Array, due: Array, *within: Array) -> Array:
        due = due.reshape(due.shape + (1,) * (amount.ndim - 2))
        # `max`, since two learners may create one cube in the same slot.
        return at(table, child, *within).max(jnp.where(due, amount, 0), **IN_RANGE)

    def hand_down(inherited: Any) -> Tables:
        read = dataclasses.replace(state, inherited=inherited).read
        classifiers = give(
            inherited.classifiers, passed_on(read("classifiers", parent)), is_created
        )
        if inherited.peers is None:
            return Tables(classifiers)
        peers = give(inherited.peers, passed_on(read("peers", parent, learner)), splits, learner)
        return Tables(
            classifiers, peers, give(inherited.seen, read("seen", parent) / children, is_created)
        )

    return when(splits.any(), hand_down, state.inherited)
