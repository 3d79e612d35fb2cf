"""ACAP-W: two overlapping instances of ACAP, of which one acts while the next listens."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.loops import when
from acap_jax.core.protocol import (
    Choice,
    Feedback,
    Observation,
    Problem,
    PyTree,
    Traffic,
)
from acap_jax.core.settings import SLOTS, parameter
from acap_jax.policies.acap import adaptive, network, tables
from acap_jax.policies.cubes import Location


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    acting: tables.State
    listening: tables.State
    halves: Array  # [] half windows that have ended
    record: dict[str, Array]  # the highest of the retired instances' summaries

    @property
    def count(self) -> Array:
        """[D, C, M, F] The acting instance's numbers of samples."""
        return self.acting.count

    @property
    def mean(self) -> Array:
        """[D, C, M, F] The acting instance's mean accuracies."""
        return self.acting.mean


class Receipt(NamedTuple):
    acting: network.Receipt
    listening: Location
    halves: Array
    t: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class ACAPW(adaptive.ACAP):
    """ACAP-W, which is ACAP with a time window, for a concept that drifts (section V).

    It runs overlapping instances of ACAP. With half window h, the first instance acts on slots 1 to
    2h. Instance r > 1 starts empty at slot (r - 1) h + 1, learns from the acting instance's choices
    for h slots, and then acts for h slots. After slot 2h, the control functions take ((t - 1) mod
    h) + 1 in place of t.

    It also takes `A`, `p`, `z`, `scale`, `max_depth`, `tuple_size`, `learn_from`, `combine`,
    `inherit` and `audit`, as `ACAP` does.

    Args:
        half_window: h, in slots. The paper calls it tau_h.
    """

    name: ClassVar[str] = "acap_w"

    half_window: int = parameter(5000, SLOTS)

    def life(self, traffic: Traffic) -> tuple[int, int]:
        return 2 * self.half_window, self.half_window

    def init(self, params: PyTree, problem: Problem) -> Any:
        empty = super().init(params, problem)
        return State(empty, empty, jnp.zeros((), np.int32), self._figures(params, empty))

    def select(
        self, params: PyTree, state: Any, observation: Observation, key: Array
    ) -> tuple[Choice, Any]:
        t = observation.t
        clock = jnp.where(state.halves < 2, t, t - state.halves * params["half_window"])
        choice, receipt = super().select(params, state.acting, observation._replace(t=clock), key)
        return choice, Receipt(
            receipt,
            self.space.locate(state.listening.partition, observation.context),
            state.halves,
            t,
        )

    def update(self, params: PyTree, state: Any, receipt: Any, feedback: Feedback) -> Any:
        # A late label goes to whichever of its two instances is still alive.
        is_fresh = state.halves == receipt.halves
        still_acts = jnp.maximum(state.halves, 1) == jnp.maximum(receipt.halves, 1)
        took_over = (receipt.halves > 0) & (state.halves == receipt.halves + 1)
        location = jax.tree.map(
            lambda acting, listening: jnp.where(still_acts, acting, listening),
            receipt.acting.location,
            receipt.listening,
        )

        def learn(instance: tables.State, location: Location, alive: Array) -> tables.State:
            news = feedback._replace(labelled=feedback.labelled & alive)
            return adaptive.ACAP.update(
                self, params, instance, receipt.acting._replace(location=location), news
            )

        state = dataclasses.replace(
            state,
            acting=learn(state.acting, location, still_acts | took_over),
            listening=learn(state.listening, receipt.listening, is_fresh),
        )
        half_window = params["half_window"]
        ends = feedback.arrived.any() & (receipt.t - state.halves * half_window == half_window)
        return when(ends, lambda state: self._next_half(params, state), state)

    def _next_half(self, params: PyTree, state: State) -> State:
        def successor(acting: Array, listening: Array) -> Array:
            return jnp.where(state.halves == 0, acting, listening)

        return State(
            acting=jax.tree.map(successor, state.acting, state.listening),
            listening=jax.tree.map(jnp.zeros_like, state.listening),
            halves=state.halves + 1,
            record=self._record(params, state),
        )

    def partition_table(self, state: Any, problem: Problem, cost: np.ndarray) -> np.ndarray | None:
        return super().partition_table(state.acting, problem, cost)

    def _figures(self, params: PyTree, instance: tables.State) -> dict[str, Array]:
        outgrown = super().is_outgrown(params, instance)
        return super().summary(params, instance) | {"outgrown": outgrown}

    def _record(self, params: PyTree, state: State) -> dict[str, Array]:
        return dict(jax.tree.map(jnp.maximum, self._figures(params, state.acting), state.record))

    def is_outgrown(self, params: PyTree, state: Any) -> Array:
        return self._record(params, state)["outgrown"]

    def summary(self, params: PyTree, state: Any) -> dict[str, Array]:
        return self._record(params, state)
