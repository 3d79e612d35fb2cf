"""What one slot adds to the totals. All are integers, so their sums are exact in any order."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.arms import best_of, entry, one_hot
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
    return entry(items.correct, choice.classifier)


def count(problem: Problem, items: Item, observation: Observation, choice: Choice) -> Counters:
    present = observation.present
    phase = (
        jnp.full(present.shape, Phase.EXPLOIT, np.int32) if choice.phase is None else choice.phase
    )
    in_phase = one_hot(phase, len(Phase)) & present[:, None]
    counters = {
        "items": present.astype(np.int32),
        "errors": (present & ~is_correct(items, choice)).astype(np.int32),
        "phases": _pooled(in_phase),
    }
    if choice.main_context is not None:
        is_main = one_hot(choice.main_context, problem.context_types)
        counters["main_contexts"] = _pooled(is_main & in_phase[:, Phase.EXPLOIT, None])
    if choice.calls is not None:
        counters["calls"] = _pooled(jnp.where(present, choice.calls, 0))
    if items.accuracy is None or items.predictions is not None:
        counters["classifier_errors"] = _pooled(present[:, None] & ~items.correct)
    if choice.classifier is None:
        return counters

    def in_steps(amount: Array) -> Array:
        rounded = jnp.round(amount * STEPS_IN_ONE).astype(np.int32)
        return jnp.where(present, rounded, 0)

    counters["cost"] = _pooled(in_steps(entry(observation.cost, choice.classifier)))
    counters["peer_calls"] = _pooled(present & ~entry(jnp.asarray(problem.owns), choice.classifier))
    if items.accuracy is not None and items.one_context_accuracy is not None:
        rewards = items.accuracy - observation.cost
        reward = entry(rewards, choice.classifier)
        is_benchmark = best_of(items.one_context_accuracy - observation.cost)
        benchmark = jnp.mean(rewards, axis=1, where=is_benchmark)
        counters["regret"] = regret = in_steps(benchmark - reward)
        counters["regret_full"] = _pooled(in_steps(rewards.max(axis=1) - reward))
        counters["phase_regrets"] = _pooled(jnp.where(in_phase, regret[:, None], 0))
    return counters


def _pooled(per_learner: Array) -> Array:
    return jnp.sum(per_learner, axis=0, dtype=np.int32)
