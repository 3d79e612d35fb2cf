"""One time slot of one replica, as a pure function."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.learners import each_learner
from acap_jax.core.protocol import (
    Choice,
    Environment,
    Feedback,
    Item,
    Observation,
    Policy,
    Problem,
    PyTree,
)
from acap_jax.core.randomness import DrawsFor, slot_key
from acap_jax.experiment.counters import is_correct


class Params(NamedTuple):
    policy: PyTree
    env: PyTree
    cost: Any  # [M, K]
    missing: Any  # [] the chance that a label never comes


class Waiting(NamedTuple):
    """The state where more than the policy's must be kept of the labels."""

    policy: PyTree
    queue: PyTree
    """The receipts, feedback and labels of the last `delay` + 1 slots, in a ring."""
    latest: Array | None
    """[M] The latest label to have come to each learner, if a context shows it."""


class Structure(NamedTuple):
    """All that sets shapes or picks code. Points that agree on it are compiled once."""

    policy: Policy
    env: Environment
    problem: Problem
    loses_labels: bool

    @property
    def _waits(self) -> bool:
        return bool(self.env.delay or self.env.label_context())

    def init(self, params: Params) -> PyTree:
        state = self.policy.init(params.policy, self.problem)
        if not self._waits:
            return state
        queue = latest = None
        if shown := self.env.label_context():
            latest = jnp.full(self.problem.learners, shown.first, np.int32)
        if self.env.delay:
            news = jax.eval_shape(self.decide, params, np.int32(0), state, np.int32(1))[-2:]
            queue = jax.tree.map(
                lambda x: jnp.zeros((self.env.delay + 1, *x.shape), x.dtype), (*news, latest)
            )
        return Waiting(state, queue, latest)

    def policy_state(self, state: PyTree) -> PyTree:
        return state.policy if self._waits else state

    def _for_each_learner(self, draw: Any, seed: Array, use: DrawsFor, t: Array) -> Any:
        learners = self.problem.learners
        sources = jnp.arange(learners if self.env.feed == "independent" else 1, dtype=np.int32)
        drawn = each_learner(lambda source: draw(slot_key(seed, use, t, source), source), sources)
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (learners, *x.shape[1:])), drawn)

    def items(self, params: Params, seed: Array, t: Array) -> tuple[Item, Array]:
        """An item for each learner, and who really has one."""

        def draw(key: Array, learner: Array) -> Item:
            own = self.env.params_for(params.env, learner, self.problem.learners)
            return self.env.draw(own, t, key)

        items = self._for_each_learner(draw, seed, DrawsFor.ENVIRONMENT, t)
        if items.one_context_accuracy is None:
            items = items._replace(one_context_accuracy=items.accuracy)
        learners = self.problem.learners
        if self.env.feed == "round_robin":
            return items, jnp.arange(learners, dtype=np.int32) == lax.rem(t - 1, np.int32(learners))
        return items, jnp.ones(learners, bool)

    def observe(self, params: Params, items: Item, present: Array, t: Array) -> Observation:
        shown = (
            getattr(items, f) if f in self.policy.needs else None
            for f in ("predictions", "features")
        )
        return Observation(t, present, items.context, params.cost, *shown)

    def decide(
        self, params: Params, seed: Array, state: PyTree, t: Array, latest: Array | None = None
    ) -> tuple[Item, Observation, Choice, Any, Feedback]:
        """The slot up to the label, which is not yet learnt from."""
        items, present = self.items(params, seed, t)
        if latest is not None and (shown := self.env.label_context()):
            items = items._replace(context=shown.put(items.context, latest))
        observation = self.observe(params, items, present, t)
        choice, receipt = self.policy.select(
            params.policy, state, observation, slot_key(seed, DrawsFor.POLICY, t)
        )
        sees_all = "predictions" in self.policy.needs
        if choice.calls is None and (sees_all or choice.classifier is None):
            choice = choice._replace(
                calls=jnp.full(present.shape, self.problem.classifiers * sees_all, np.int32)
            )
        labelled = present
        if self.loses_labels:
            labelled &= (
                self._for_each_learner(lambda k, _: jax.random.uniform(k), seed, DrawsFor.LABELS, t)
                >= params.missing
            )
        feedback = Feedback(
            present,
            labelled,
            is_correct(items, choice),
            items.label if "label" in self.policy.needs else None,
        )
        return items, observation, choice, receipt, _only_where_labelled(feedback)

    def play(
        self, params: Params, seed: Array, state: PyTree, t: Array
    ) -> tuple[PyTree, Item, Observation, Choice]:
        """The whole slot: the next state, and what happened."""
        learnt, queue, latest = state if self._waits else (state, None, None)
        items, observation, choice, receipt, feedback = self.decide(params, seed, learnt, t, latest)
        label = None if latest is None else items.label
        if self.env.delay:
            nobody = jnp.zeros_like(feedback.arrived)
            arrival = _only_where_labelled(feedback._replace(labelled=nobody))
            learnt = self.policy.update(params.policy, learnt, receipt, arrival)
            # The ring is written before it is read, or XLA would copy it in every slot.
            newest, oldest = (lax.rem(slot, np.int32(self.env.delay + 1)) for slot in (t, t + 1))
            news = receipt, feedback._replace(arrived=nobody), label
            queue = jax.tree.map(lambda ring, new: ring.at[newest].set(new), queue, news)
            receipt, feedback, label = jax.tree.map(lambda ring: ring[oldest], queue)
        learnt = self.policy.update(params.policy, learnt, receipt, feedback)
        if latest is not None and label is not None:
            latest = jnp.where(feedback.labelled, label, latest)
        state = Waiting(learnt, queue, latest) if self._waits else learnt
        return state, items, observation, choice


def _only_where_labelled(feedback: Feedback) -> Feedback:
    """So that a policy that forgets the mask cannot learn from a label that has not come."""
    label = None if feedback.label is None else jnp.where(feedback.labelled, feedback.label, 0)
    return feedback._replace(correct=feedback.correct & feedback.labelled, label=label)
