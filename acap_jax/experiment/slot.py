"""One time slot of one replica, as a pure function."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.arms import entry
from acap_jax.core.errors import InputError
from acap_jax.core.learners import each_learner
from acap_jax.core.precision import shapes_of
from acap_jax.core.protocol import (
    Choice,
    Environment,
    Feedback,
    Item,
    Observation,
    Policy,
    Problem,
    PyTree,
    Slot,
    defines,
    key_argument,
)
from acap_jax.core.randomness import DrawsFor, slot_key, with_keys, without_keys
from acap_jax.experiment.source import Source


class Params(NamedTuple):
    policy: PyTree
    env: PyTree
    cost: Any  # [M, K]
    missing: Any  # [] the chance that a label never comes


class Carried(NamedTuple):
    """What a replica takes from one slot to the next. Its keys are held as their words."""

    policy: PyTree
    env: PyTree
    queue: PyTree
    """The receipts, feedback and labels of the last `delay` + 1 slots, in a ring."""
    latest: Array | None
    """[M] The latest label to have come to each learner, if a context shows it."""


class Played(NamedTuple):
    """A slot up to the label, which is not yet learnt from. Arrays have a row for each learner."""

    items: Item
    observation: Observation
    choice: Choice
    receipt: Any
    feedback: Feedback
    measured: dict[str, Array]


class Structure(NamedTuple):
    """All that sets shapes or picks code. Points that agree on it are compiled once."""

    policy: Policy
    env: Environment
    problem: Problem
    loses_labels: bool

    @property
    def source(self) -> Source:
        return Source(self.env, self.problem.learners)

    def first_states(self, params: Params, seed: Array) -> Carried:
        """All but the ring."""
        key, shown = slot_key(seed, DrawsFor.POLICY, 0), self.env.label_context()
        policy = self.policy.init(
            params.policy, self.problem, **key_argument(self.policy.init, key)
        )
        latest = jnp.full(self.problem.learners, shown.first, np.int32) if shown else None
        return without_keys(Carried(policy, self.source.init(params.env, seed), None, latest))

    def init(self, params: Params, seed: Array) -> Carried:
        state = self.first_states(params, seed)
        if not self.env.delay:
            return state

        def news(state: Carried) -> PyTree:
            played = self.decide(params, seed, state, jnp.int32(1))
            return without_keys((played.receipt, played.feedback, state.latest))

        def ring(leaf: Any) -> Array:
            return jnp.zeros((self.env.delay + 1, *jnp.shape(leaf)), jnp.result_type(leaf))

        return state._replace(queue=jax.tree.map(ring, shapes_of(news, state)))

    def select(
        self, params: Params, seed: Array, state: Carried, t: Array
    ) -> tuple[Item, Observation, Any]:
        """The items, what the policy saw of them, and what it returned."""
        items = self.source.items(params.env, seed, with_keys(state.env), t)
        if state.latest is not None and (shown := self.env.label_context()):
            items = items._replace(context=shown.put(items.context, state.latest))
        needed = (
            getattr(items, f) if f in self.policy.needs else None
            for f in ("predictions", "features")
        )
        seen = Observation(t, self.source.present(t), items.context, params.cost, *needed)
        key = slot_key(seed, DrawsFor.POLICY, t)
        return items, seen, self.policy.select(params.policy, with_keys(state.policy), seen, key)

    def decide(self, params: Params, seed: Array, state: Carried, t: Array) -> Played:
        items, observation, (choice, receipt) = self.select(params, seed, state, t)
        present, sees_all = observation.present, "predictions" in self.policy.needs
        if choice.calls is None and (sees_all or choice.classifier is None):
            choice = choice._replace(
                calls=jnp.full(present.shape, self.problem.classifiers * sees_all, np.int32)
            )
        labelled = present
        if self.loses_labels:
            labelled &= self.source.label_luck(seed, t) >= params.missing
        outcome = each_learner(outcome_of, items, choice)
        correct, reward = (None, outcome) if items.correct is None else (outcome, None)
        label = items.label if "label" in self.policy.needs else None
        feedback = _only_where_labelled(Feedback(present, labelled, correct, label, reward))
        measured = self._measure(params, state, t, items, choice, outcome)
        return Played(items, observation, choice, receipt, feedback, measured)

    def _measure(self, params: Params, state: Carried, t: Array, *rows: Any) -> dict[str, Array]:
        if not (defines(self.policy, "measure") or defines(self.env, "measure")):
            return {}

        def measure(learner: Array, env_state: Any, item: Item, choice: Choice, paid: Array) -> Any:
            own = self.policy.state_of(with_keys(state.policy), learner)
            slot = Slot(t, learner, item, choice, paid.astype(np.float32), own, env_state)
            return _joined(
                (self.env, self.source.params_of(params.env, learner)),
                (self.policy, params.policy),
                slot=slot,
            )

        learners = jnp.arange(self.problem.learners, dtype=np.int32)
        env_states = with_keys(self.source.for_all(state.env))
        return dict(each_learner(measure, learners, env_states, *rows))

    def learn(self, params: Params, state: PyTree, receipt: Any, feedback: Feedback) -> PyTree:
        """The policy's next state."""
        state, receipt = with_keys((state, receipt))
        return without_keys(
            self.policy.update(params.policy, state, receipt, feedback.with_reward())
        )

    def play(self, params: Params, seed: Array, state: Carried, t: Array) -> tuple[Carried, Played]:
        """The whole slot: the next state, and what happened."""
        learnt, env_state, queue, latest = state
        played = self.decide(params, seed, state, t)
        items, _, choice, receipt, feedback, _ = played
        label = None if latest is None else items.label
        if self.env.delay:
            nobody = jnp.zeros_like(feedback.arrived)
            arrival = _only_where_labelled(feedback._replace(labelled=nobody))
            learnt = self.learn(params, learnt, receipt, arrival)
            # The ring is written before it is read, or XLA would copy it in every slot.
            newest, oldest = (lax.rem(slot, np.int32(self.env.delay + 1)) for slot in (t, t + 1))
            news = without_keys((receipt, feedback._replace(arrived=nobody), label))
            queue = jax.tree.map(lambda ring, new: ring.at[newest].set(new), queue, news)
            receipt, feedback, label = jax.tree.map(lambda ring: ring[oldest], queue)
        learnt = self.learn(params, learnt, receipt, feedback)
        if latest is not None and label is not None:
            latest = jnp.where(feedback.labelled, label, latest)
        env_state = self.source.update(params.env, seed, with_keys(env_state), t, items, choice)
        return Carried(learnt, without_keys(env_state), queue, latest), played


def _joined(*parts: tuple[Policy | Environment, PyTree], slot: Slot) -> dict[str, Array]:
    measured: dict[str, Array] = {}
    for part, params in parts:
        own = part.measure(params, slot) if defines(part, "measure") else {}
        if not isinstance(own, dict):
            raise InputError(f"{part.name}.measure must return a dict of names and numbers")
        for name, value in own.items():
            if not (isinstance(name, str) and name.isidentifier()) or name in measured:
                raise InputError(
                    f"{part.name}.measure has the key {name!r}: give it a name of its own, made of "
                    "letters, digits and _"
                )
            if value is None or jnp.shape(value):
                raise InputError(
                    f"{part.name}.measure must give one number for {name!r}: sum it, or give each "
                    "entry its own name"
                )
            measured[name] = jnp.asarray(value, np.float32)
    return measured


def outcome_of(item: Item, choice: Choice) -> Array:
    """For one learner: whether it was right, or its real-valued reward."""
    if choice.classifier is None:
        return jnp.equal(choice.label, item.label)  # type: ignore[arg-type]
    return entry(item.reward if item.correct is None else item.correct, choice.classifier)


def _only_where_labelled(feedback: Feedback) -> Feedback:
    """So that a policy that forgets the mask cannot learn from a label that has not come."""
    arrived, labelled, *news = feedback
    hidden = jax.tree.map(lambda x: jnp.where(labelled, x, jnp.zeros_like(x)), news)
    return Feedback(arrived, labelled, *hidden)
