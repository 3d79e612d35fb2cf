"""What one slot adds to the totals. All are integers, so their sums are exact in any order."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.arms import best_of, entry, one_hot
from acap_jax.core.learners import in_any_order
from acap_jax.core.names import Phase
from acap_jax.core.protocol import Choice, Item, Problem
from acap_jax.experiment.amounts import STEPS_IN_ONE, in_digits, in_steps
from acap_jax.experiment.slot import Played, outcome_of

OWN = "own "
"""Before the name of a counter that a user's `measure` gave."""

Counters = dict[str, Array]


def longest_span(learners: int) -> int:
    """The most slots whose counters fit int32: an item's regret lies in [-2, 2]."""
    return (2**31 - 1) // (2 * STEPS_IN_ONE * learners)


def rows_of(problem: Problem, played: Played) -> tuple[Any, ...]:
    """The arguments of `of_learner`, for all learners."""
    seen, owns = played.observation, jnp.asarray(problem.owns)
    return played.items, seen.present, seen.cost, played.choice, played.measured, owns


def count(problem: Problem, played: Played) -> Counters:
    rows = rows_of(problem, played)
    of_some = jax.vmap(functools.partial(of_learner, problem))

    def add(totals: Counters, *rows: Any) -> tuple[Counters, Counters]:
        own, pooled = of_some(*rows)
        return {name: totals[name] + x.sum(0, np.int32) for name, x in pooled.items()}, own

    shapes = jax.eval_shape(of_some, *rows)[1]
    nothing = {name: jnp.zeros(x.shape[1:], np.int32) for name, x in shapes.items()}
    pooled, own = in_any_order(add, nothing, *rows)
    return own | pooled


def regrets(item: Item, cost: Array, classifier: Array) -> tuple[Array, Array] | None:
    """One item's `regret` and `regret_full`, or None if its means are not known."""
    if (means := item.accuracy if item.reward is None else item.mean_reward) is None:
        return None
    rewards = means - cost
    reward, by_type = entry(rewards, classifier), item.one_context_accuracy
    benchmark = rewards.max() if by_type is None else rewards.mean(where=best_of(by_type - cost))
    return benchmark - reward, rewards.max() - reward


def of_learner(
    problem: Problem,
    item: Item,
    present: Array,
    cost: Array,
    choice: Choice,
    measured: dict[str, Array],
    owns: Array,
) -> tuple[Counters, Counters]:
    """Those that are kept for each learner, and those that are summed over them."""
    phase = jnp.int32(Phase.EXPLOIT) if choice.phase is None else choice.phase
    in_phase, outcome = one_hot(phase, len(Phase)) & present, outcome_of(item, choice)
    own, pooled = {"items": present.astype(np.int32)}, {"phases": in_phase}
    if item.correct is None:
        pooled |= in_digits("rewards", outcome, present)
    else:
        own["errors"] = (present & ~outcome).astype(np.int32)
        if item.accuracy is None or item.predictions is not None:
            pooled["classifier_errors"] = present & ~item.correct
    if choice.main_context is not None:
        is_main = one_hot(choice.main_context, problem.context_types)
        pooled["main_contexts"] = is_main & in_phase[Phase.EXPLOIT]
    if choice.calls is not None:
        pooled["calls"] = jnp.where(present, choice.calls, 0)
    for name, value in measured.items():
        pooled |= in_digits(OWN + name, value, present)
    if choice.classifier is None:
        return own, pooled
    pooled |= in_steps("cost", entry(cost, choice.classifier), present)
    pooled["peer_calls"] = present & ~entry(owns, choice.classifier)
    if both := regrets(item, cost, choice.classifier):
        counted = in_digits if item.correct is None else in_steps
        own |= counted("regret", both[0], present)
        pooled |= counted("regret_full", both[1], present)
        pooled |= counted("phase_regrets", both[0], in_phase)
    return own, pooled
