"""How deep a partition grows, worked out on the host before a run."""

import functools
import math

import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Traffic
from acap_jax.policies.cubes import DEEPEST

INT32_MAX = 2**31 - 1

Groups = tuple[tuple[int, ...], ...]


def lifetime(A: float, p: float, level: int) -> int:
    """The arrivals at which a cube splits: ceil(A 2^(p level))."""
    if math.log2(A) + p * level >= 31:
        return INT32_MAX
    # 2^(1.1 x 10) comes out a hair above 2,048, and must not round up to 2,049.
    return min(INT32_MAX, math.ceil(A * 2 ** (p * level) * (1 - 1e-13)))


@functools.lru_cache(maxsize=1024)
def depth_needed(A: float, p: float, groups: Groups, traffic: Traffic, life: int, step: int) -> int:
    """The deepest level of partitions that live for `life` slots and start every `step`."""
    if traffic.recorded is None:
        return _likely_depth(
            A,
            p,
            -(-min(life, traffic.horizon) // traffic.stride),
            traffic.peak_density,
            len(groups[0]),
        )
    return max(
        _recorded_depth(
            A, p, traffic.recorded[start : start + life][learner :: traffic.stride, group]
        )
        for start in range(0, max(1, traffic.horizon - life + step), step)
        for learner in range(traffic.stride)
        for group in groups
    )


def _likely_depth(A: float, p: float, arrivals: int, density: float, width: int) -> int:
    """The first level at which no cube will split, short of a five-sigma event."""
    mean = variance = 0.0
    for level in range(DEEPEST // width + 1):
        # The wait for a cube to fill is negative binomial.
        chance = min(1.0, (density / 2**level) ** width)
        mean += lifetime(A, p, level) / chance
        variance += lifetime(A, p, level) * (1 - chance) / chance**2
        # The cube root makes a gamma variable nearly normal (Wilson and Hilferty).
        spread = math.sqrt(variance) / (3 * mean)
        if mean * (1 - spread**2 - 5 * spread) ** 3 > arrivals:
            return level
    return DEEPEST // width + 1


def _recorded_depth(A: float, p: float, contexts: np.ndarray) -> int:
    for level in range(DEEPEST + 1):
        if level * contexts.shape[1] > DEEPEST:
            return level
        cells = np.maximum(np.ceil(contexts * 2.0**level), 1).astype(np.int64) - 1
        cube = (cells << level * np.arange(contexts.shape[1])).sum(axis=1)
        order = np.argsort(cube, kind="stable")
        rank = np.arange(len(order)) - np.searchsorted(cube[order], cube[order])
        if not np.any(rank + 1 >= lifetime(A, p, level)):
            return level
        contexts = contexts[np.sort(order[rank >= lifetime(A, p, level)])]
    return DEEPEST + 1


def busiest_cube(A: float, p: float, depth: int, traffic: Traffic, life: int) -> float:
    """About the most arrivals that one learner brings to any one cube."""
    arrivals = min(life, traffic.horizon) / traffic.stride
    density = math.inf if traffic.recorded is not None else 1.01 * traffic.peak_density
    return max(
        min(
            lifetime(A, p, level) if level < depth else math.inf,
            arrivals * min(1, density / 2**level),
        )
        for level in range(depth + 1)
    )


def check_counts_fit(learners: int, arrivals: float, keys: str) -> None:
    if learners * arrivals > INT32_MAX:
        raise InputError(
            f"{learners} learners could count {learners * arrivals:.2g} items in one cube, past "
            f"the limit of {INT32_MAX:.2g}: lower {keys}"
        )
