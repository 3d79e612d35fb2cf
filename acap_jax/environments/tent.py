"""The tent problem: each classifier is best around its own point of the first context."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.protocol import Environment, Item, Problem
from acap_jax.core.settings import AT_LEAST_ONE, derived, number, parameter, structural, whole

PEAK, DROP = 0.9, 0.4


class Params(NamedTuple):
    alpha: Any  # []
    mean_accuracy: Any  # [K] over the first context, without drift
    drift_step: Any  # [2] 1 / (2 tau) as a binary fraction: the high word, then the low


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tent(Environment):
    """Contexts are uniform, and classifier k is right with chance 0.9 - 0.4 |v - k/(K-1)|^alpha.

    v is the first context; with `tau` it is 1 - |1 - ((x1 + t/tau) mod 2)|.
    """

    name: ClassVar[str] = "tent"
    offers: ClassVar[frozenset[str]] = frozenset({"accuracy", "one_context_accuracy"})

    context_types: int = structural(3, whole(1, 1024))
    classifiers: int = structural(8, whole(2, 1024))
    alpha: float = parameter(1.0, number("above 0 and at most 100", lambda a: 0 < a <= 100))
    tau: float | None = parameter(None, AT_LEAST_ONE)
    drifts: bool = derived(False)

    def fitted(self, horizon: int | None) -> Self:
        return dataclasses.replace(self, drifts=self.tau is not None)

    def problem(self, learners: int) -> Problem:
        return Problem(learners, self.classifiers, self.context_types)

    @property
    def centres(self) -> np.ndarray:
        return np.linspace(0, 1, self.classifiers, dtype=np.float32)

    def params(self) -> Params:
        centres, power = self.centres.astype(float), self.alpha + 1
        mean_gap = (centres**power + (1 - centres) ** power) / power
        step = round(2**63 / self.tau) if self.tau else 0
        return Params(
            alpha=np.float32(self.alpha),
            mean_accuracy=(PEAK - DROP * mean_gap).astype(np.float32),
            drift_step=np.array(divmod(step, 2**32), np.uint32),
        )

    def draw(self, params: Params, t: Array, key: Array) -> Item:
        draws = jax.random.uniform(key, (1 + self.context_types,), np.float32)
        luck, context = draws[0], draws[1:]
        position, mean_accuracy = context[0], params.mean_accuracy
        if self.drifts:
            shift = _shift(params.drift_step, t)
            position = 1 - jnp.abs(1 - jnp.abs(position + shift - 2))
            mean_accuracy = self._drifted_mean_accuracy(params.alpha, shift)
        accuracy = PEAK - DROP * _power(jnp.abs(position - self.centres), params.alpha)
        # An irrelevant type says nothing of the first, so its accuracy is the mean over it.
        by_type = jnp.maximum(accuracy, mean_accuracy) if self.context_types > 1 else accuracy
        return Item(context, luck < accuracy, accuracy, by_type)

    def _drifted_mean_accuracy(self, alpha: Array, shift: Array) -> Array:
        def integral(v: Array | float) -> Array:
            gap = v - self.centres
            return gap * _power(jnp.abs(gap), alpha) / (alpha + 1)

        # v runs from s up to 1 and back to 1 - s, or from 1 - s down to 0 and back to s.
        rising, s = shift < 1, shift - jnp.floor(shift)
        ends = integral(s) + integral(1 - s)
        mean_gap = jnp.where(rising, 2 * integral(1.0) - ends, ends - 2 * integral(0.0))
        return PEAK - DROP * mean_gap


def _shift(step: Array, t: Array) -> Array:
    """(t / tau) mod 2 in fixed point, since float32 cannot hold t past 2^24."""
    slot = t.astype(np.uint32)
    turns = slot * step[0] + lax.mulhi(slot, step[1])
    return (turns >> 8).astype(np.int32).astype(np.float32) * 2.0**-23


def _power(base: Array, alpha: Array) -> Array:
    return lax.cond(alpha == 1, lambda: base, lambda: jnp.exp(alpha * jnp.log(base)))
