"""The tent problem: each classifier is best around its own point of the first context."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Environment, Item, Problem
from acap_jax.core.settings import (
    AT_LEAST_ONE,
    ZERO_TO_ONE,
    derived,
    number,
    parameter,
    structural,
    whole,
)

PEAK, DROP = 0.9, 0.4


class Arrivals(NamedTuple):
    """Where the contexts fall, if not evenly and independently."""

    low: Any  # [] the start of their interval
    width: Any  # []
    correlation: Any  # []
    spread: Any  # [] from the first learner's interval to the last one's


class Params(NamedTuple):
    alpha: Any  # []
    mean_accuracy: Any  # [K] over a uniform first context, without drift
    drift_step: Any  # [2] 1 / (2 tau) as a binary fraction: the high word, then the low
    arrivals: Arrivals | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tent(Environment):
    """The default test problem: each classifier is best around its own point of the first context.

    Classifier k, counted from 0, is right with chance 0.9 - 0.4 |v - k/(K-1)|^alpha, where v is the
    first context, x1. The other context types are irrelevant. Contexts are uniform on [0, 1] and
    independent, unless `width`, `correlation` or `separation` is set.

    It also takes `feed`, `delay` and `missing`, as every `Environment` does.

    Args:
        context_types: D, from 1 to 1,024.
        classifiers: K, from 2 to 1,024.
        alpha: the exponent in the formula; above 0 and at most 100. Up to 1, it is the paper's
            similarity exponent.
        tau: makes the concept drift, with v = 1 - |1 - ((x1 + t/tau) mod 2)| in slot t. It is 1 or
            more, and larger is slower. None means no drift.
        width: confines every type to an interval of this width in the middle of [0, 1]. It is from
            0.001 to 1, and None means 1.
        correlation: the chance that each other type repeats the first. None means 0.
        separation: moves the learners' intervals apart, from -1 to 1. At 1 they run from end to end
            in the learners' order, so that each learner meets the items that its own classifiers
            suit, and at -1 in the reverse order. It needs a `width` below 1 and the independent
            feed. None means 0.
    """

    name: ClassVar[str] = "tent"
    offers: ClassVar[frozenset[str]] = frozenset({"accuracy", "one_context_accuracy"})

    context_types: int = structural(3, whole(1, 1024))
    classifiers: int = structural(8, whole(2, 1024))
    alpha: float = parameter(1.0, number("above 0 and at most 100", lambda a: 0 < a <= 100))
    tau: float | None = parameter(None, AT_LEAST_ONE)
    width: float | None = parameter(None, number("from 0.001 to 1", lambda w: 0.001 <= w <= 1))
    correlation: float | None = parameter(None, ZERO_TO_ONE)
    separation: float | None = parameter(None, number("from -1 to 1", lambda s: abs(s) <= 1))
    drifts: bool = derived(False)
    is_uneven: bool = derived(False)

    def fitted(self, horizon: int | None) -> Self:
        if self.separation and (self.feed != "independent" or (self.width or 1) == 1):
            raise InputError(
                "env.separation moves the learners' own intervals apart: set env.width below 1, "
                "and env.feed=independent"
            )
        is_uneven = (self.width or 1) < 1 or bool(self.correlation)
        return dataclasses.replace(self, drifts=self.tau is not None, is_uneven=is_uneven)

    def problem(self, learners: int) -> Problem:
        return Problem(learners, self.classifiers, self.context_types)

    @property
    def peak_density(self) -> float:  # type: ignore[override]
        return 1 / (self.width or 1)

    @property
    def centres(self) -> np.ndarray:
        return np.linspace(0, 1, self.classifiers, dtype=np.float32)

    def params(self) -> Params:
        centres, power = self.centres.astype(float), self.alpha + 1
        mean_gap = (centres**power + (1 - centres) ** power) / power
        step = round(2**63 / self.tau) if self.tau else 0
        room = 1 - (self.width or 1)
        arrivals = room / 2, 1 - room, self.correlation or 0, room * (self.separation or 0)
        return Params(
            alpha=np.float32(self.alpha),
            mean_accuracy=(PEAK - DROP * mean_gap).astype(np.float32),
            drift_step=np.array(divmod(step, 2**32), np.uint32),
            arrivals=Arrivals(*map(np.float32, arrivals)) if self.is_uneven else None,
        )

    def params_for(self, params: Params, learner: Array, learners: int) -> Params:
        if params.arrivals is None or learners == 1:
            return params
        place = learner.astype(np.float32) / (learners - 1) - 0.5
        low = params.arrivals.low + place * params.arrivals.spread
        return params._replace(arrivals=params.arrivals._replace(low=low))

    def draw(self, params: Params, t: Array, key: Array) -> Item:
        draws = jax.random.uniform(key, (1 + self.context_types,), np.float32)
        luck, context, arrivals = draws[0], draws[1:], params.arrivals
        shift = _shift(params.drift_step, t) if self.drifts else None
        if arrivals is not None:
            context = _placed(context, arrivals)
        accuracy = by_type = self._accuracy(params.alpha, context[0], shift)
        if self.context_types > 1:
            # A type that does not repeat the first says nothing of it.
            other = self._mean_accuracy(params, shift)
            if arrivals is not None:
                repeated = self._accuracy(params.alpha, context[1:, None], shift).max(axis=0)
                other += arrivals.correlation * (repeated - other)
            by_type = jnp.maximum(accuracy, other)
        return Item(context, luck < accuracy, accuracy, by_type)

    def _accuracy(self, alpha: Array, x: Array, shift: Array | None) -> Array:
        v = x if shift is None else _folded(x + shift)
        return PEAK - DROP * _power(jnp.abs(v - self.centres), alpha)

    def _mean_accuracy(self, params: Params, shift: Array | None) -> Any:
        """[K] Each classifier's accuracy, averaged over the first context."""
        if params.arrivals is None and shift is None:
            return params.mean_accuracy

        def from_centres(v: Array | float) -> Array:
            gap = v - self.centres
            return gap * _power(jnp.abs(gap), params.alpha) / (params.alpha + 1)

        bottom, top = from_centres(0.0), from_centres(1.0)

        def integral(end: Any) -> Array:
            """The integral of the gap from v to each centre, for x + shift from 0 to `end`."""
            runs, at_end = jnp.floor(end), from_centres(_folded(end))
            falls = (runs == 1) | (runs == 3)
            return runs * (top - bottom) + jnp.where(falls, top - at_end, at_end - bottom)

        low, width = (0, 1) if params.arrivals is None else params.arrivals[:2]
        low = low if shift is None else low + shift
        return PEAK - DROP * (integral(low + width) - integral(low)) / width


def _placed(uniform: Array, arrivals: Arrivals) -> Array:
    """Turn uniform draws into contexts that fall as `arrivals` says.

    A type whose draw is below the correlation repeats the first type. Otherwise, the rest of the
    draw's range is stretched to give the type a value of its own.
    """
    own = (uniform - arrivals.correlation) / jnp.maximum(1 - arrivals.correlation, 1e-30)
    repeats = (np.arange(len(uniform)) == 0) | (uniform < arrivals.correlation)
    return jnp.clip(arrivals.low + arrivals.width * jnp.where(repeats, uniform[0], own), 0, 1)


def _folded(x: Array) -> Array:
    """1 - |1 - (x mod 2)|, for x in [0, 4]."""
    return 1 - jnp.abs(1 - jnp.abs(x - 2))


def _shift(step: Array, t: Array) -> Array:
    """(t / tau) mod 2 in fixed point, since float32 cannot hold t past 2^24."""
    slot = t.astype(np.uint32)
    turns = slot * step[0] + lax.mulhi(slot, step[1])
    return (turns >> 8).astype(np.int32).astype(np.float32) * 2.0**-23


def _power(base: Array, alpha: Array) -> Array:
    return lax.cond(alpha == 1, lambda: base, lambda: jnp.exp(alpha * jnp.log(base)))
