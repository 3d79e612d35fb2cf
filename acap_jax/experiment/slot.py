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
    """The state where labels are late."""

    policy: PyTree
    queue: PyTree
    """The receipts and feedback of the last `delay` + 1 slots, in a ring."""


class Structure(NamedTuple):
    """All that sets shapes or picks code. Points that agree on it are compiled once."""

    policy: Policy
    env: Environment
    problem: Problem
    loses_labels: bool

    def init(self, params: Params) -> PyTree:
        state = self.policy.init(params.policy, self.problem)
        if not self.env.delay:
            return state
        news = jax.eval_shape(self.decide, params, np.int32(0), state, np.int32(1))[-2:]
        return Waiting(
            state, jax.tree.map(lambda x: jnp.zeros((self.env.delay + 1, *x.shape), x.dtype), news)
        )

    def policy_state(self, state: PyTree) -> PyTree:
        return state.policy if self.env.delay else state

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
        self, params: Params, seed: Array, state: PyTree, t: Array
    ) -> tuple[Item, Observation, Choice, Any, Feedback]:
        """The slot up to the label, which is not yet learnt from."""
        items, present = self.items(params, seed, t)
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
        learnt = self.policy_state(state)
        items, observation, choice, receipt, feedback = self.decide(params, seed, learnt, t)
        if not self.env.delay:
            learnt = self.policy.update(params.policy, learnt, receipt, feedback)
            return learnt, items, observation, choice

        nobody = jnp.zeros_like(feedback.arrived)
        arrival = _only_where_labelled(feedback._replace(labelled=nobody))
        learnt = self.policy.update(params.policy, learnt, receipt, arrival)
        # The ring is written before it is read, or XLA would copy it in every slot.
        newest, oldest = (lax.rem(slot, np.int32(self.env.delay + 1)) for slot in (t, t + 1))
        news = receipt, feedback._replace(arrived=nobody)
        queue = jax.tree.map(lambda ring, new: ring.at[newest].set(new), state.queue, news)
        due = jax.tree.map(lambda ring: ring[oldest], queue)
        learnt = self.policy.update(params.policy, learnt, *due)
        return Waiting(learnt, queue), items, observation, choice


def _only_where_labelled(feedback: Feedback) -> Feedback:
    """So that a policy that forgets the mask cannot learn from a label that has not come."""
    label = None if feedback.label is None else jnp.where(feedback.labelled, feedback.label, 0)
    return feedback._replace(correct=feedback.correct & feedback.labelled, label=label)
