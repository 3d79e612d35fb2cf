"""The three phases of the paper's Fig. 3, on any partition. ACAP, DCZA and CLUP supply theirs.

A learner's arms are its own classifiers, padded to F, and then the M learners.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core import tally
from acap_jax.core.arms import best_of, entry, pick
from acap_jax.core.protocol import Choice, Feedback, Observation, Phase, Policy, Problem, PyTree
from acap_jax.core.settings import (
    FLAG,
    INSIDE_ZERO_TO_ONE,
    NOT_NEGATIVE,
    derived,
    one_of,
    parameter,
    structural,
)
from acap_jax.policies.acap import tables
from acap_jax.policies.acap.tables import Decision, State
from acap_jax.policies.cubes import Grid, Location, add


class Receipt(NamedTuple):
    location: Location
    decision: Decision


@dataclasses.dataclass(frozen=True, kw_only=True)
class Phased(Policy):
    """An arm is explored while its count is at most scale t^z ln t in any of the item's cubes."""

    z: float = parameter(0.125, INSIDE_ZERO_TO_ONE)
    scale: float = parameter(0.3, NOT_NEGATIVE)
    learn_from: str = structural("all", one_of("all", "explorations"))
    combine: str = structural("max", one_of("max", "mean"))
    audit: bool = structural(False, FLAG)
    space: Grid = derived(None)
    inherits: bool = derived(False)

    def init(self, params: PyTree, problem: Problem) -> Any:
        learnt = tables.empty(self.space, problem)
        return State(
            partition=self.space.empty(problem.learners),
            learnt=learnt,
            inherited=tables.empty(self.space, problem, np.float32) if self.inherits else None,
            explorations=jnp.zeros(learnt.classifiers.shape[:3], np.int32) if self.audit else None,
        )

    def select(
        self, params: PyTree, state: Any, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        network = observation.problem
        learner, places = jnp.arange(network.learners, dtype=np.int32), int(network.shares.max())
        arm_draw, main_draw, called_draw = jax.random.uniform(key, (3, len(learner)), np.float32)
        location = self.space.locate(state.partition, observation.context)
        t = observation.t.astype(np.float32)
        control = params["scale"] * jnp.exp(params["z"] * jnp.log(t)) * jnp.log(t)

        is_own, is_peer, cost = _arms(network, observation.cost)
        arms = state.read("classifiers", location.cube, learner[:, None])  # [M, D, arm, 2]
        trained = tally.count(arms)
        if network.learners > 1:
            peers = state.read("peers", location.cube, learner[:, None])
            arms = jnp.concatenate([arms, peers], axis=2)
            trained = jnp.concatenate(
                [trained, state.read("seen", location.cube) - tally.count(peers)], axis=2
            )
        unexplored = _at_most(tally.count(arms).min(axis=1), control)
        means = tally.mean(arms)

        candidates = best_of(jnp.where(is_own | is_peer, self._over_types(means) - cost, -np.inf))
        phase = jnp.full_like(learner, Phase.EXPLOIT)
        for earlier_phase, due in (  # in reverse, so that the first phase that is due wins
            (Phase.EXPLORE_PEER, is_peer & unexplored),
            (Phase.TRAIN, is_peer & _at_most(trained.min(axis=1), places * control)),
            (Phase.EXPLORE_OWN, is_own & unexplored),
        ):
            candidates = jnp.where(due.any(axis=1, keepdims=True), due, candidates)
            phase = jnp.where(due.any(axis=1), np.int32(earlier_phase), phase)
        arm = pick(candidates, arm_draw)

        owner, place, explores = learner, arm, phase == Phase.EXPLORE_OWN
        if network.learners > 1:
            owner = jnp.where(arm < places, learner, arm - places)
            answer, unsure = self._answer_call(
                network, state, location, owner, control, called_draw
            )
            place, explores = (
                jnp.where(arm < places, arm, answer),
                jnp.where(arm < places, explores, unsure),
            )
        asked = jnp.where(
            phase[:, None] == Phase.TRAIN,
            _at_most(entry(trained, arm[:, None]), places * control),
            _at_most(entry(tally.count(arms), arm[:, None]), control),
        )
        by_single_types = self.space.groups == tuple((d,) for d in range(network.context_types))
        main_context = (
            pick(best_of(entry(means, arm[:, None])), main_draw) if by_single_types else None
        )
        first = jnp.asarray(network.first_classifiers)
        choice = Choice(entry(first, owner) + place, phase=phase, main_context=main_context)
        return choice, Receipt(location, Decision(owner, place, phase, explores, asked))

    def _over_types(self, means: Array) -> Array:
        return means.max(axis=1) if self.combine == "max" else means.mean(axis=1)

    def _answer_call(
        self,
        network: Problem,
        state: State,
        location: Location,
        called: Array,
        control: Array,
        draw: Array,
    ) -> tuple[Array, Array]:
        """The classifier that a called learner picks on the caller's cubes, and if it explores."""
        tallies = state.read("classifiers", location.cube, called[:, None])
        share = entry(jnp.asarray(network.shares), called)
        exists = jnp.arange(tallies.shape[2], dtype=np.int32) < share[:, None]
        unexplored = exists & _at_most(tally.count(tallies).min(axis=1), control)
        best = best_of(jnp.where(exists, self._over_types(tally.mean(tallies)), -np.inf))
        explores = unexplored.any(axis=1)
        return pick(jnp.where(explores[:, None], unexplored, best), draw), explores

    def update(self, params: PyTree, state: Any, receipt: Any, feedback: Feedback) -> Any:
        location, decision = receipt
        explorations_only = self.learn_from == "explorations"
        learnt = tables.learn(
            state.learnt, self.space, location, decision, feedback, explorations_only
        )
        partition, splits = self.space.arrive(state.partition, params, location, feedback.arrived)
        state = dataclasses.replace(state, partition=partition, learnt=learnt)
        if self.inherits:
            inherited = tables.inherit(state, self.space, location, splits, params["inherit"])
            state = dataclasses.replace(state, inherited=inherited)
        if self.audit:
            learner = jnp.arange(len(splits), dtype=np.int32)[:, None]
            asked = (decision.asked & feedback.arrived[:, None]).astype(np.int32)
            state = dataclasses.replace(
                state, explorations=add(state.explorations, asked, location.cube, learner)
            )
        return state

    def summary(self, params: PyTree, state: Any) -> dict[str, Array]:
        audited = {"most_explorations": state.explorations.max()} if self.audit else {}
        return self.space.summary(state.partition, params) | audited


def _at_most(counts: Array, control: Array) -> Array:
    """Whole counts are compared as integers, which stay exact past 2^24."""
    return counts <= jnp.minimum(control, 2.0**31 - 128).astype(counts.dtype)


def _arms(network: Problem, cost: Array) -> tuple[np.ndarray, np.ndarray, Array]:
    """For each learner and arm: whether it is its own classifier, or a peer, and its cost."""
    learners, shares = network.learners, network.shares
    first, place = network.first_classifiers, np.arange(shares.max())
    is_own = place < shares[:, None]
    classifier = np.where(is_own, first[:, None] + place, 0)
    is_peer = np.zeros_like(is_own)
    if learners > 1:
        is_own = np.pad(is_own, ((0, 0), (0, learners)))
        is_peer = np.hstack([is_peer, ~np.eye(learners, dtype=bool)])
        classifier = np.hstack([classifier, np.tile(first, (learners, 1))])
    return is_own, is_peer, jnp.take_along_axis(cost, classifier.astype(np.int32), axis=1)
