"""How deep a partition grows, worked out on the host before a run."""

import functools
import math
from collections.abc import Callable

import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Traffic
from acap_jax.policies.cubes import DEEPEST

INT32_MAX = 2**31 - 1

Groups = tuple[tuple[int, ...], ...]
Lifetimes = tuple[int, ...]
"""For each level from the root, the arrivals at which its cubes split."""


def reachable(lifetime: Callable[[int], int], arrivals: int, max_depth: int | None) -> Lifetimes:
    """The lifetimes of the levels that would split if all the arrivals were at one point."""
    lifetimes: Lifetimes = ()
    for level in range(DEEPEST + 1 if max_depth is None else max_depth):
        if (arrivals := arrivals - (own := lifetime(level))) < 0:
            break
        lifetimes += (own,)
    return lifetimes


@functools.lru_cache(maxsize=1024)
def depth_needed(
    lifetimes: Lifetimes, groups: Groups, traffic: Traffic, life: int, step: int
) -> int:
    """The deepest level of partitions that live for `life` slots and start every `step`."""
    if traffic.recorded is None:
        arrivals = -(-min(life, traffic.horizon) // traffic.stride)
        return _likely_depth(lifetimes, arrivals, traffic.peak_density, len(groups[0]))
    return max(
        _recorded_depth(
            lifetimes, traffic.recorded[start : start + life][learner :: traffic.stride, group]
        )
        for start in range(0, max(1, traffic.horizon - life + step), step)
        for learner in range(traffic.stride)
        for group in groups
    )


def _likely_depth(lifetimes: Lifetimes, arrivals: int, density: float, width: int) -> int:
    """The first level at which no cube will split, short of a five-sigma event."""
    mean = variance = 0.0
    for level, lifetime in enumerate(lifetimes):
        # The wait for a cube to fill is negative binomial.
        chance = min(1.0, (density / 2**level) ** width)
        mean += lifetime / chance
        variance += lifetime * (1 - chance) / chance**2
        # The cube root makes a gamma variable nearly normal (Wilson and Hilferty).
        spread = math.sqrt(variance) / (3 * mean)
        if level * width > DEEPEST or mean * (1 - spread**2 - 5 * spread) ** 3 > arrivals:
            return level
    return len(lifetimes)


def _recorded_depth(lifetimes: Lifetimes, contexts: np.ndarray) -> int:
    for level, lifetime in enumerate(lifetimes):
        if level * contexts.shape[1] > DEEPEST:
            return level
        cells = np.maximum(np.ceil(contexts * 2.0**level), 1).astype(np.int64) - 1
        cube = (cells << level * np.arange(contexts.shape[1])).sum(axis=1)
        order = np.argsort(cube, kind="stable")
        rank = np.arange(len(order)) - np.searchsorted(cube[order], cube[order])
        if not np.any(rank + 1 >= lifetime):
            return level
        contexts = contexts[np.sort(order[rank >= lifetime])]
    return len(lifetimes)


def busiest_cube(lifetimes: Lifetimes, traffic: Traffic, life: int) -> float:
    """About the most arrivals that one learner brings to any one cube. Leaves never split."""
    arrivals = min(life, traffic.horizon) / traffic.stride
    density = math.inf if traffic.recorded is not None else 1.01 * traffic.peak_density
    return max(
        min(lifetime, arrivals * min(1, density / 2**level))
        for level, lifetime in enumerate([*lifetimes, math.inf])
    )


def check_counts_fit(learners: int, arrivals: float, keys: str) -> None:
    if learners * arrivals > INT32_MAX:
        raise InputError(
            f"{learners} learners could count {learners * arrivals:.2g} items in one cube, past "
            f"the limit of {INT32_MAX:.2g}: lower {keys}"
        )
