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

from acap_jax.core.learners import each_learner, in_any_order
from acap_jax.policies.cubes import Grid, Location, add, rows

WORD = 32


class Partition(NamedTuple):
    arrivals: Array  # [D, C, M] a learner's own arrivals while the cube was active for it
    split: Array  # [D, C / 32, M] a bit for each cube that has split


@dataclasses.dataclass(frozen=True)
class Tree(Grid):
    """Cubes that split, down to a finest grid of leaves.

    `params["lifetimes"]` has, for each level, the arrivals at which a cube splits.
    """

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
        above = self.width * np.arange(self.depth, 0, -1, dtype=np.int32)  # the heights over a leaf
        near = int(np.sum(self.cubes >> above <= WORD))
        first_words = partition.split[:, 0]  # they hold the near levels, for every item
        by_any, by_all = _by_any_and_all(first_words)

        def of_learner(learner: Array, context: Array, own_first_words: Array) -> Location:
            leaf = self.leaf(context)
            cubes, words = leaf >> above[:, None], (own_first_words, by_any, by_all)
            levels = [_splits(word, cubes[:near]) for word in words]
            if len(deep := cubes[near:]):
                everyones = rows(partition.split, deep >> 5)
                words = rows(partition.split, deep >> 5, learner), *_by_any_and_all(everyones)
                levels = [n + _splits(word, deep) for n, word in zip(levels, words, strict=True)]
            return Location(leaf, *(self.width * (self.depth - level) for level in levels))

        learners = jnp.arange(len(context), dtype=np.int32)
        location: Location = each_learner(of_learner, learners, context, first_words.T)
        return location

    def level(self, location: Location) -> Array:
        return self.depth - lax.div(location.height, np.int32(self.width))

    def arrive(
        self, partition: Partition, params: Any, location: Location, arrived: Array
    ) -> tuple[Partition, Array]:
        """Count the arrivals, and split the cubes that are full: Fig. 3, lines 24 to 31."""
        lifetimes, is_one_word = params["lifetimes"], partition.split.shape[1] == 1

        def count(
            partition: Partition, learner: Array, location: Location, arrived: Array
        ) -> tuple[Partition, tuple[Array, Array]]:
            cube, height, lifetime = location.cube, location.height, lifetimes[-1]
            for level in range(self.depth):
                is_level = height == self.width * (self.depth - level)
                lifetime = jnp.where(is_level, lifetimes[level], lifetime)
            arrivals = add(partition.arrivals, arrived.astype(np.int32), cube, learner)
            splits = arrived & (height > 0) & (rows(arrivals, cube, learner) == lifetime)
            bit, split = splits.astype(np.int32) << (cube & (WORD - 1)), partition.split
            if not is_one_word:
                split = add(split, bit, jnp.where(splits, cube >> 5, 0), learner)
            return Partition(arrivals, split), (splits, bit)

        learners = jnp.arange(len(arrived), dtype=np.int32)[:, None]
        (arrivals, split), (splits, bit) = in_any_order(
            count, partition, learners, location, arrived[:, None]
        )
        return Partition(arrivals, split | bit.T[:, None] if is_one_word else split), splits

    def is_outgrown(self, partition: Partition, params: Any) -> Array:
        """Whether a cube of the deepest level would have split, had the arrays been deeper."""
        return jnp.any(partition.arrivals[:, self.cubes // 2 :] >= params["lifetimes"][-1])

    def summary(self, partition: Partition) -> dict[str, Array]:
        """The deepest level and the number of cubes, each as the most over learners and types."""
        split = partition.split
        words = lax.reduce_or(split, (0, 2))
        first_bit = WORD * jnp.arange(len(words), dtype=np.int32)
        last_split = jnp.where(words != 0, first_bit + WORD - 1 - lax.clz(words), 0).max()
        splits = lax.population_count(split).sum(axis=1, dtype=np.int32).max()
        return {
            "deepest_level": (WORD - 1 - lax.clz(last_split) + self.width) // self.width,
            "cubes": 1 + (splits << self.width),
        }


def _by_any_and_all(words: Array) -> tuple[Array, Array]:
    """Given words of bits [..., M], the bits that some learner has set, and those that all have."""
    last = (words.ndim - 1,)
    return lax.reduce_or(words, last), lax.reduce_and(words, last)


def _splits(words: Array, cubes: Array) -> Array:
    """[D] How many of the cubes [level, D] have their bit set in the word that holds it."""
    return jnp.sum((words >> (cubes & (WORD - 1))) & 1, axis=0, dtype=np.int32)
