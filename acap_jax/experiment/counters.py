"""What one slot adds to the totals. All are integers, so their sums are exact in any order."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.arms import best_of, entry, one_hot
from acap_jax.core.learners import each_learner, in_any_order
from acap_jax.core.protocol import Choice, Item, Observation, Phase, Problem

STEPS_IN_ONE = 2**20
"""Regrets and costs are counted in steps of 1 / STEPS_IN_ONE."""
IN_STEPS = ("cost", "regret", "regret_full", "phase_regrets")

Counters = dict[str, Array]


def longest_span(learners: int) -> int:
    """The most slots whose counters fit int32: an item's regret lies in [-2, 2]."""
    return (2**31 - 1) // (2 * STEPS_IN_ONE * learners)


def is_correct(items: Item, choice: Choice) -> Array:
    if choice.classifier is None:
        return jnp.equal(choice.label, items.label)  # type: ignore[arg-type]
    correct: Array = each_learner(entry, items.correct, choice.classifier)
    return correct


def count(problem: Problem, items: Item, observation: Observation, choice: Choice) -> Counters:
    rows = items, observation.present, observation.cost, choice, jnp.asarray(problem.owns)
    of_some = jax.vmap(functools.partial(_of_learner, problem))

    def add(totals: Counters, *rows: Any) -> tuple[Counters, Counters]:
        own, pooled = of_some(*rows)
        return {name: totals[name] + x.sum(0, np.int32) for name, x in pooled.items()}, own

    shapes = jax.eval_shape(of_some, *rows)[1]
    nothing = {name: jnp.zeros(x.shape[1:], np.int32) for name, x in shapes.items()}
    pooled, own = in_any_order(add, nothing, *rows)
    return own | pooled


def _of_learner(
    problem: Problem, item: Item, present: Array, cost: Array, choice: Choice, owns: Array
) -> tuple[Counters, Counters]:
    """Those that are kept for each learner, and those that are summed over them."""
    phase = jnp.int32(Phase.EXPLOIT) if choice.phase is None else choice.phase
    in_phase = one_hot(phase, len(Phase)) & present
    is_right = (
        choice.label == item.label
        if choice.classifier is None
        else entry(item.correct, choice.classifier)
    )
    own = {"items": present.astype(np.int32), "errors": (present & ~is_right).astype(np.int32)}
    pooled = {"phases": in_phase}
    if choice.main_context is not None:
        is_main = one_hot(choice.main_context, problem.context_types)
        pooled["main_contexts"] = is_main & in_phase[Phase.EXPLOIT]
    if choice.calls is not None:
        pooled["calls"] = jnp.where(present, choice.calls, 0)
    if item.accuracy is None or item.predictions is not None:
        pooled["classifier_errors"] = present & ~item.correct
    if choice.classifier is None:
        return own, pooled

    def in_steps(amount: Array) -> Array:
        return jnp.where(present, jnp.round(amount * STEPS_IN_ONE).astype(np.int32), 0)

    pooled["cost"] = in_steps(entry(cost, choice.classifier))
    pooled["peer_calls"] = present & ~entry(owns, choice.classifier)
    if item.accuracy is not None and item.one_context_accuracy is not None:
        rewards = item.accuracy - cost
        reward = entry(rewards, choice.classifier)
        benchmark = jnp.mean(rewards, where=best_of(item.one_context_accuracy - cost))
        own["regret"] = in_steps(benchmark - reward)
        pooled["regret_full"] = in_steps(rewards.max() - reward)
        pooled["phase_regrets"] = jnp.where(in_phase, own["regret"], 0)
    return own, pooled
