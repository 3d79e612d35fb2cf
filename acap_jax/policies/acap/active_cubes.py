"""A final partition as a table, for plots. This runs on the host."""

from typing import Any

import numpy as np

from acap_jax.policies.acap.partition import WORD, Tree
from acap_jax.policies.acap.tables import State


def active_cubes(
    tree: Tree, state: State, cost: np.ndarray, first_classifiers: np.ndarray
) -> np.ndarray:
    """The first learner's active cubes, a row each, with the columns of `protocol.CUBE_FIELDS`."""
    words, cubes = state.partition.split[:, :, 0], np.arange(tree.cubes)

    def has_split(cubes: np.ndarray) -> Any:
        return (words[:, cubes // WORD] >> cubes % WORD) & 1 == 1

    is_active = has_split(cubes >> 1) | (cubes == 1)
    is_active[:, : tree.cubes // 2] &= ~has_split(cubes[: tree.cubes // 2])
    kind, cube = np.nonzero(is_active)

    def rows(table: str) -> Any:
        parts = filter(None, (state.learnt, state.inherited))
        return sum(getattr(tables, table)[kind, cube, 0] for tables in parts)

    arms, owned = rows("classifiers"), state.learnt.classifiers.shape[3]
    prices = cost[:owned]
    if len(first_classifiers) > 1:
        arms, prices = np.hstack([arms, rows("peers")]), np.append(prices, cost[first_classifiers])
    count, right = arms[..., 0], arms[..., 1]
    rewards = np.where(count > 0, right / np.maximum(count, 1e-30) - prices, -np.inf)
    best, reward = rewards.argmax(axis=1), rewards.max(axis=1)
    width, is_known = 0.5 ** np.floor(np.log2(cube)), reward > -np.inf
    columns = [
        np.array(tree.groups)[kind, 0] + 1,
        cube * width - 1,
        (cube + 1) * width - 1,
        np.where(is_known & (best < owned), best + 1, np.nan),
        np.where(is_known & (best >= owned), best - owned + 1, np.nan),
        np.where(is_known, reward, np.nan),
    ]
    return np.array(columns).T
