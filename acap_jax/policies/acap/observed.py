"""ACAP with its estimates on show, for the study of their bias."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from acap_jax.core.protocol import PyTree
from acap_jax.policies.acap.presets import ACAPTheorem1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Observed(ACAPTheorem1):
    """ACAP that also stores the first learner's mean of each of its classifiers in the last type.

    The type's cubes are weighted by their samples, of which the active ones soon have nearly all.
    """

    name: ClassVar[str] = "acap_theorem1_observed"

    def summary(self, params: PyTree, state: Any) -> dict[str, Array]:
        count, mean = state.count[-1, :, 0].astype(jnp.float32), state.mean[-1, :, 0]
        means = (count * mean).sum(axis=0) / jnp.maximum(count.sum(axis=0), 1)
        return super().summary(params, state) | {"last_type_means": means}
