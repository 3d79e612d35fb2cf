"""A final partition as a table, for plots. This runs on the host."""

from typing import Any

import numpy as np

from acap_jax.policies.acap.partition import WORD, Tree
from acap_jax.policies.acap.tables import State


def active_cubes(
    tree: Tree, state: State, cost: np.ndarray, first_classifiers: np.ndarray
) -> np.ndarray:
    """The first learner's, with the columns of `protocol.CUBE_FIELDS`."""
    words = state.partition.split[:, :, 0]
    has_split = ((words[..., None] >> np.arange(WORD)) & 1).reshape(len(words), -1).astype(bool)
    has_split = np.pad(has_split, ((0, 0), (0, tree.cubes)))[:, : tree.cubes]
    exists = has_split[:, np.arange(tree.cubes) >> 1]
    exists[:, 1] = True
    kind, cube = np.nonzero(exists & ~has_split)

    def rows(table: str) -> Any:
        return sum(
            getattr(tables, table)[kind, cube, 0]
            for tables in (state.learnt, state.inherited)
            if tables
        )

    owned = state.learnt.classifiers.shape[3]
    arms = np.concatenate(
        [rows("classifiers"), *([rows("peers")] if len(first_classifiers) > 1 else [])], axis=1
    )
    prices = np.append(cost[:owned], cost[first_classifiers])[: arms.shape[1]]
    rewards = np.where(
        arms[..., 0] > 0, arms[..., 1] / np.maximum(arms[..., 0], 1e-30) - prices, -np.inf
    )
    best, reward, cubes_of_level = (
        rewards.argmax(axis=1),
        rewards.max(axis=1),
        2.0 ** np.floor(np.log2(cube)),
    )
    is_known = np.isfinite(reward)
    columns = [
        np.array(tree.groups)[kind, 0] + 1,
        cube / cubes_of_level - 1,
        (cube + 1) / cubes_of_level - 1,
        np.where(is_known & (best < owned), best + 1, np.nan),
        np.where(is_known & (best >= owned), best - owned + 1, np.nan),
        np.where(is_known, reward, np.nan),
    ]
    return np.column_stack(columns)
