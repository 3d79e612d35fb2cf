"""What zooming and ABSE share: cells of side 2^-l on all the chosen types, level after level."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Policy, Problem, Traffic
from acap_jax.core.settings import POSITIVE, SLOTS, derived, parameter, structural
from acap_jax.policies.cubes import DEEPEST, TYPES, chosen_types, slice_of
from acap_jax.policies.learner import Learner

NEVER = 2**31 - 1
"""More samples than any cell gets."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dyadic(Learner):
    """The base of `Zooming` and `ABSE`, which list the settings."""

    needs_unit_contexts: ClassVar[bool] = True
    how_to_shrink: ClassVar[str] = "choose fewer policy.types, or lower the horizon"

    alpha: float = parameter(1.0, POSITIVE)
    L: float = parameter(1.0, POSITIVE)
    scale: float = parameter(1.0, POSITIVE)
    horizon: int = parameter(None, SLOTS)
    types: int | Sequence[int] | None = structural(None, TYPES)
    axes: tuple[int, ...] = derived(())
    depth: int = derived(0)

    def depth_needed(self, problem: Problem, traffic: Traffic) -> int:
        raise NotImplementedError

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        horizon = self.horizon or -(-traffic.horizon // traffic.stride)
        own = dataclasses.replace(self, horizon=horizon, axes=chosen_types(self.types, problem))
        return own.with_depth(own.depth_needed(problem, traffic))

    def with_depth(self, depth: int) -> Self:
        if (bits := depth * len(self.axes)) > DEEPEST:
            raise InputError(
                f"{self.name} needs 2^{bits} cells, and the limit is 2^{DEEPEST}: "
                f"{self.how_to_shrink}"
            )
        return dataclasses.replace(self, depth=depth)

    def cells_above(self, level: int) -> int:
        """How many cells the coarser levels have, and so the index of this level's first."""
        return sum(1 << (len(self.axes) * above) for above in range(level))

    def path(self, context: Array) -> list[Array]:
        """For each level from the root down, the cell that holds the context."""
        leaves = slice_of(context[np.array(self.axes)], 1 << self.depth)
        places = np.arange(len(self.axes), dtype=np.int32)
        return [
            self.cells_above(level)
            + jnp.sum((leaves >> (self.depth - level)) << (level * places), dtype=np.int32)
            for level in range(self.depth + 1)
        ]
