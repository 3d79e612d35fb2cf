"""Cubes of the context space, and tables indexed by them: what every binned policy shares."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Policy, Problem
from acap_jax.core.settings import one_or_many, whole

DEEPEST = 24
"""Contexts are float32, which tells no finer cubes apart."""
TYPES = one_or_many(whole(1, 1024))


def chosen_types(types: int | Sequence[int] | None, problem: Problem) -> tuple[int, ...]:
    if types is None:
        return tuple(range(problem.context_types))
    if np.max(types) > problem.context_types:
        raise InputError(
            f"policy.types must lie between 1 and the {problem.context_types} context types, not "
            f"{types}"
        )
    return tuple((np.unique(types) - 1).tolist())


class Location(NamedTuple):
    """Where each learner's item lies. A cube's height is the shift that gives it from the leaf."""

    leaf: Array  # [M, D]
    height: Array  # [M, D] of the learner's own active cube
    finest: Array  # [M, D] the least height of any learner's active cube
    coarsest: Array  # [M, D] and the greatest

    @property
    def cube(self) -> Array:
        return self.leaf >> self.height


def slice_of(context: Array, slices: int) -> Array:
    """The slice of [0, 1] that holds a context. Slices are closed on the right; the first has 0."""
    return jnp.clip(jnp.ceil(context * slices).astype(np.int32) - 1, 0, slices - 1)


@dataclasses.dataclass(frozen=True)
class Grid:
    """Fixed cubes, the same for all learners."""

    groups: tuple[tuple[int, ...], ...]
    slices: int

    @property
    def width(self) -> int:
        return len(self.groups[0])

    @property
    def cubes(self) -> int:
        return int(self.slices**self.width)

    def within_limit(self, policy: Policy) -> Self:
        if self.cubes > 2**DEEPEST:
            raise InputError(
                f"{policy.name} needs {self.slices}^{self.width} cubes, and the limit is "
                f"2^{DEEPEST}: {policy.how_to_shrink}"
            )
        return self

    def _cells(self, context: Array) -> Array:
        """[..., D, width] For each group of types, the item's slice on each of the group's axes."""
        cells, types = slice_of(context, self.slices), np.array(self.groups, np.int32)
        in_order = types.ravel().tolist() == list(range(context.shape[-1]))
        return cells.reshape(*context.shape[:-1], *types.shape) if in_order else cells[..., types]

    def empty(self, learners: int) -> Any:
        return None

    def locate(self, partition: Any, context: Array) -> Location:
        place_values = self.slices ** np.arange(self.width, dtype=np.int32)
        cube = jnp.sum(self._cells(context) * place_values, axis=-1, dtype=np.int32)
        return Location(cube, *[jnp.zeros_like(cube)] * 3)

    def level(self, location: Location) -> Array:
        """The level of each active cube. It is 0 here, since fixed cubes never split."""
        return jnp.zeros_like(location.height)

    def arrive(
        self, partition: Any, params: Any, location: Location, arrived: Array
    ) -> tuple[Any, Array]:
        """Return the next partition, and [M, D] whether each learner's cube has just split."""
        return None, jnp.zeros(location.leaf.shape, bool)

    def summary(self, partition: Any) -> dict[str, Array]:
        return {}


def at(table: Array, cube: Array, *within: Array) -> Any:
    """A table [D, C, ...] at the cubes [..., D], one for each type."""
    return table.at[jnp.arange(len(table), dtype=np.int32), cube, *within]


IN_RANGE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def rows(table: Array, cube: Array, *within: Array) -> Array:
    if cube.ndim == 1:  # shaped as a write's, so that XLA works out the indices once for both
        return rows(table, cube[None], *within)[0]
    return at(table, cube, *within).get(**IN_RANGE)


def add(table: Array, amount: Array, cube: Array, *within: Array) -> Array:
    """Add to a table at the cubes. If several learners add to one row, all their amounts count."""
    return at(table, cube, *within).add(amount, **IN_RANGE)
