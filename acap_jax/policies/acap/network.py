"""Learners that each follow Fig. 3, on any partition. ACAP, DCZA and CLUP supply theirs.

All learners have arrays of one shape: F classifiers, then M peers. The places that a learner lacks,
such as itself among its peers, hold an arm that is fully explored and costs too much to exploit.
"""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core import tally
from acap_jax.core.arms import at_most, best_of, entry, pick
from acap_jax.core.errors import InputError
from acap_jax.core.learners import each_learner, in_any_order
from acap_jax.core.names import Phase
from acap_jax.core.protocol import Choice, Feedback, Observation, Policy, Problem, PyTree
from acap_jax.core.settings import (
    FLAG,
    INSIDE_ZERO_TO_ONE,
    NOT_NEGATIVE,
    derived,
    one_of,
    parameter,
    structural,
)
from acap_jax.policies.acap import phases, tables
from acap_jax.policies.acap.phases import Arms
from acap_jax.policies.acap.tables import Decision, State
from acap_jax.policies.cubes import Grid, Location, add

PLENTY = np.int32(2**31 - 1)
"""A count that is above every control function."""


class Receipt(NamedTuple):
    location: Location
    decision: Decision


@dataclasses.dataclass(frozen=True, kw_only=True)
class Network(Policy):
    """The base of ACAP, DCZA and CLUP, which differ in their cubes. `ACAP` lists the settings."""

    needs_unit_contexts: ClassVar[bool] = True

    z: float = parameter(0.125, INSIDE_ZERO_TO_ONE)
    scale: float = parameter(0.3, NOT_NEGATIVE)
    learn_from: str = structural("all", one_of("all", "explorations"))
    combine: str = structural("max", one_of("max", "mean"))
    audit: bool = structural(False, FLAG)
    space: Grid = derived(None)
    inherits: bool = derived(False)

    def control(
        self, params: PyTree, problem: Problem, t: Array, level: Array
    ) -> tuple[Array, Array, Array]:
        """Return the control functions, D1 = D3 = scale t^z ln t and D2 = F_max D1.

        They are the numbers of samples up to which a learner explores its own classifier, trains a
        peer, and explores a peer. JAX traces this method, so it reads settings from `params`.

        Args:
            params: the policy's parameters, under their names.
            problem: the sizes. F_max is `problem.shares.max()`.
            t: the clock, from 1, as a float.
            level: [D] the level of each active cube that holds the item.

        Returns:
            D1, D2 and D3. Each is a number, or an array with an entry for each of those cubes.
        """
        D1 = params["scale"] * jnp.exp(params["z"] * jnp.log(t)) * jnp.log(t)
        return D1, int(problem.shares.max()) * D1, D1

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
        problem = observation.problem
        location = self.space.locate(state.partition, observation.context)
        choice, decision = each_learner(
            functools.partial(self._act, params, state, problem, observation.t.astype(np.float32)),
            jnp.arange(problem.learners, dtype=np.int32),
            location,
            jnp.asarray(observation.cost),
            jax.random.uniform(key, (3, problem.learners), np.float32).T,
        )
        return choice, Receipt(location, decision)

    def _act(
        self,
        params: PyTree,
        state: State,
        problem: Problem,
        t: Array,
        learner: Array,
        location: Location,
        cost: Array,
        draws: Array,
    ) -> tuple[Choice, Decision]:
        """One learner's choice, and the answer of the learner that it calls."""
        cube, (arm_draw, main_draw, called_draw) = location.cube, draws
        D1, D2, D3 = self._checked_control(params, problem, t, self.space.level(location))
        places = np.arange(problem.shares.max(), dtype=np.int32)
        own_cost = cost.at[_first_classifier(problem, learner) + places].get(mode="clip")
        own = _classifiers(state, problem, cube, learner, own_cost)
        peers, N1 = _peers(state, problem, cube, learner, cost[problem.first_classifiers])

        def choose(own: Arms, peers: Arms, N1: Array, draw: Array) -> tuple[Array, Array]:
            return phases.choose(self._combined(own), self._combined(peers), N1, D1, D2, D3, draw)

        phase, arm = choose(own, peers, N1, arm_draw)
        owner, place, owners_phase = learner, arm, phase
        if problem.learners > 1:
            owner = jnp.where(is_own := arm < len(places), learner, arm - len(places))
            # A called learner never forwards, and ignores costs.
            free = _classifiers(state, problem, cube, owner, jnp.zeros(len(places), np.float32))
            answer = choose(free, *_no_peers(free), called_draw)
            owners_phase, place = (
                jnp.where(is_own, *pair) for pair in zip((phase, arm), answer, strict=True)
            )

        def of_arm(*tables: Array) -> Array:
            return entry(jnp.concatenate(tables, axis=1), arm)

        asked = jnp.where(
            phase == Phase.TRAIN,
            at_most(of_arm(own.N, N1), D2),
            at_most(of_arm(own.N, peers.N), jnp.where(owner == learner, D1, D3)),
        )
        main_context = None
        if self.space.groups == tuple((d,) for d in range(problem.context_types)):
            main_context = pick(best_of(of_arm(own.accuracy, peers.accuracy)), main_draw)
        classifier = _first_classifier(problem, owner) + place
        return (
            Choice(classifier, phase=phase, main_context=main_context),
            Decision(owner, place, phase, owners_phase == Phase.EXPLORE_OWN, asked),
        )

    def _checked_control(
        self, params: PyTree, problem: Problem, t: Array, level: Array
    ) -> list[Array]:
        limits: Any = self.control(params, problem, t, level)
        shapes = [np.shape(x) for x in limits] if isinstance(limits, tuple | list) else []
        if len(shapes) != 3 or set(shapes) - {(), (1,), level.shape}:
            raise InputError(
                f"{self.name}.control must return D1, D2 and D3, each a number or an array shaped "
                "like level"
            )
        return [jnp.asarray(limit, np.float32) for limit in limits]

    def _combined(self, arms: Arms) -> Arms:
        if self.combine == "max":
            return arms
        return arms._replace(accuracy=arms.accuracy.mean(axis=0, keepdims=True))

    def update(self, params: PyTree, state: Any, receipt: Any, feedback: Feedback) -> Any:
        location, decision = receipt
        learners = jnp.arange(len(decision.owner), dtype=np.int32)

        def learn(learnt: tables.Tables, *rows: Any) -> tuple[tables.Tables, None]:
            return tables.learn(learnt, self.space, self.learn_from, *rows), None

        learnt, _ = in_any_order(learn, state.learnt, learners, location, decision, feedback)
        partition, splits = self.space.arrive(state.partition, params, location, feedback.arrived)
        state = dataclasses.replace(state, partition=partition, learnt=learnt)
        if self.inherits:
            inherited = tables.inherit(state, self.space, location, splits, params["inherit"])
            state = dataclasses.replace(state, inherited=inherited)
        if self.audit:
            asked = (decision.asked & feedback.arrived[:, None]).astype(np.int32)
            state = dataclasses.replace(
                state, explorations=add(state.explorations, asked, location.cube, learners[:, None])
            )
        return state

    def summary(self, params: PyTree, state: Any) -> dict[str, Array]:
        audited = {"most_explorations": state.explorations.max()} if self.audit else {}
        return self.space.summary(state.partition) | audited


def _first_classifier(problem: Problem, learner: Array) -> Array:
    even, odd = divmod(problem.classifiers, problem.learners)
    return learner * even + jnp.minimum(learner, odd)


def _arms(tallies: Array, cost: Array, exists: Array | None) -> Arms:
    N, accuracy = tally.count(tallies), tally.mean(tallies)
    if exists is None:
        return Arms(N, accuracy, cost)
    return Arms(jnp.where(exists, N, PLENTY), accuracy, jnp.where(exists, cost, np.inf))


def _classifiers(state: State, problem: Problem, cube: Array, learner: Array, cost: Array) -> Arms:
    even, odd = divmod(problem.classifiers, problem.learners)
    share = jnp.where(learner < odd, even + 1, even)
    exists = jnp.arange(len(cost), dtype=np.int32) < share if odd else None
    return _arms(state.read("classifiers", cube, learner), cost, exists)


def _peers(
    state: State, problem: Problem, cube: Array, learner: Array, cost: Array
) -> tuple[Arms, Array]:
    """The learner's peers as arms, and N1 of Fig. 3: what each has seen beyond its samples."""
    if problem.learners == 1:
        return _no_peers(_arms(state.read("classifiers", cube, learner), cost, None))
    tallies = state.read("peers", cube, learner)
    exists = jnp.arange(problem.learners, dtype=np.int32) != learner
    N1 = state.read("seen", cube) - tally.count(tallies)
    return _arms(tallies, cost, exists), jnp.where(exists, N1, PLENTY)


def _no_peers(like: Arms) -> tuple[Arms, Array]:
    none = Arms(*(field[..., :0] for field in like))
    return none, none.N
