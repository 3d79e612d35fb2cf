"""What a bandit has seen of its arms: integer tallies of right answers, or sums of real rewards."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core import tally
from acap_jax.core.protocol import Feedback, Problem


class Sums(NamedTuple):
    samples: Array
    total: Array
    lost: Array
    """What rounding took from the total. With it, a sum of 10^9 rewards does not drift."""


Samples = Array | Sums


def none(problem: Problem, *shape: int) -> Samples:
    if not problem.real_rewards:
        return tally.empty(*shape)
    return Sums(*(jnp.zeros(shape, kind) for kind in (np.int32, np.float32, np.float32)))


def outcome(feedback: Feedback) -> Any:
    return feedback.reward if feedback.correct is None else feedback.correct


def count_and_mean(seen: Samples) -> tuple[Array, Array]:
    if not isinstance(seen, Sums):
        return tally.count(seen), tally.mean(seen)
    return seen.samples, seen.total / jnp.maximum(seen.samples, 1).astype(np.float32)


def added(seen: Samples, counts: Array, outcome: Array, sign: int = 1) -> Samples:
    """With one more outcome where it `counts`, or with one fewer."""
    if not isinstance(seen, Sums):
        return seen + sign * tally.sample(counts, outcome)
    # Knuth's two-sum, which finds the rounding error of an addition exactly.
    reward = jnp.where(counts, sign * outcome, 0)
    rough = seen.total + reward
    part = rough - seen.total
    lost = seen.lost + ((seen.total - (rough - part)) + (reward - part))
    total = rough + lost
    return Sums(seen.samples + sign * counts.astype(np.int32), total, lost - (total - rough))


def added_at(seen: Samples, place: Any, counts: Array, outcome: Array) -> Samples:
    if not isinstance(seen, Sums):
        return seen.at[place].add(tally.sample(counts, outcome))
    new = added(Sums(*(table[place] for table in seen)), counts, outcome)
    return Sums(*(table.at[place].set(own) for table, own in zip(seen, new, strict=True)))
