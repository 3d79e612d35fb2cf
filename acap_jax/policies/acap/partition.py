"""Partitions of the context space, one for each learner and group of context types.

A group is one type for ACAP and all of them for DCZA, and its axis is D here. A tree's cubes are
numbered as in a heap: the root is 1, and the halves of cube c are 2c and 2c + 1. Splitting n types
jointly takes n such steps. So a context's cube is a right shift of its leaf, and a split is a bit.
"""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.policies.cubes import Grid, Location, add, rows

WORD = 32


class Partition(NamedTuple):
    arrivals: Array  # [D, C, M] a learner's own arrivals while the cube was active for it
    split: Array  # [D, C / 32, M] a bit for each cube that has split


@dataclasses.dataclass(frozen=True)
class Tree(Grid):
    """Cubes that split, down to the grid of the leaves. `params["lifetimes"]` says when."""

    @property
    def depth(self) -> int:
        return self.slices.bit_length() - 1

    @property
    def cubes(self) -> int:
        return 2 << (self.width * self.depth)

    def empty(self, learners: int) -> Partition:
        types, words = len(self.groups), max(1, (self.cubes >> self.width) // WORD)
        return Partition(
            arrivals=jnp.zeros((types, self.cubes, learners), np.int32),
            split=jnp.zeros((types, words, learners), np.int32),
        )

    def leaf(self, context: Array) -> Array:
        cells = self._cells(context)
        if self.width > 1:  # interleave their bits
            place = np.arange(self.width, dtype=np.int32)
            bits = (((cells >> n) & 1) << (n * self.width + place) for n in range(self.depth))
            cells = sum(bits, jnp.zeros_like(cells))
        return self.cubes // 2 + jnp.sum(cells, axis=-1, dtype=np.int32)

    def locate(self, partition: Partition, context: Array) -> Location:
        leaf, root = self.leaf(context), self.width * self.depth
        is_own = np.eye(len(leaf), dtype=bool)[:, None]
        own = finest = coarsest = jnp.full_like(leaf, root)
        for height in range(root, 0, -self.width):
            cube = leaf >> height
            in_first_word = self.cubes >> height <= WORD
            words = (
                partition.split[None, :, 0] if in_first_word else rows(partition.split, cube >> 5)
            )
            descent = self.width * ((words >> (cube & (WORD - 1))[..., None]) & 1)  # [M, D, M]
            own -= jnp.where(is_own, descent, 0).max(axis=-1)
            finest -= descent.max(axis=-1)
            coarsest -= descent.min(axis=-1)
        return Location(leaf, own, finest, coarsest)

    def arrive(
        self, partition: Partition, params: Any, location: Location, arrived: Array
    ) -> tuple[Partition, Array]:
        cube, height, lifetimes = location.cube, location.height, params["lifetimes"]
        learner = jnp.arange(len(cube), dtype=np.int32)[:, None]
        lifetime = lifetimes[-1]
        for level in range(self.depth):
            is_level = height == self.width * (self.depth - level)
            lifetime = jnp.where(is_level, lifetimes[level], lifetime)
        arrivals = add(partition.arrivals, arrived[:, None].astype(np.int32), cube, learner)
        splits = arrived[:, None] & (height > 0) & (rows(arrivals, cube, learner) == lifetime)
        bit = splits.astype(np.int32) << (cube & (WORD - 1))
        if partition.split.shape[1] == 1:
            return Partition(arrivals, partition.split | bit.T[:, None]), splits
        word = jnp.where(splits, cube >> 5, 0)
        return Partition(arrivals, add(partition.split, bit, word, learner)), splits

    def summary(self, partition: Partition, params: Any) -> dict[str, Array]:
        """Each is the most over learners and types."""
        split, leaves = partition.split, partition.arrivals[:, self.cubes // 2 :]
        first_bit = WORD * jnp.arange(split.shape[1], dtype=np.int32)[:, None]
        last_split = jnp.where(split != 0, first_bit + WORD - 1 - lax.clz(split), 0).max()
        splits = lax.population_count(split).sum(axis=1, dtype=np.int32).max()
        return {
            "outgrown": jnp.any(leaves >= params["lifetimes"][-1]),
            "deepest_level": (WORD - 1 - lax.clz(last_split) + self.width) // self.width,
            "cubes": 1 + (splits << self.width),
        }
