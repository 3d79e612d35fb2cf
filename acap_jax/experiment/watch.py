"""A replica under watch: for values that would corrupt the metrics, and for NaN in its state."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.protocol import Choice, Item, Phase, Problem, PyTree
from acap_jax.core.settings import Settings
from acap_jax.experiment.counters import IN_STEPS, STEPS_IN_ONE, Counters, count, longest_span
from acap_jax.experiment.slot import Params, Structure

WORST, HAS_NAN = "worst_values", "nan_in_state"
"""Keys that are added to the summary."""


def is_built_in(part: Settings) -> bool:
    return type(part).__module__.startswith("acap_jax.")


def _limits(problem: Problem) -> dict[str, Any]:
    """Each field lies between 0 and this."""
    return {
        **dict.fromkeys(("context", "accuracy", "one_context_accuracy"), np.float32(1)),
        "classifier": np.int32(problem.classifiers - 1),
        "phase": np.int32(max(Phase)),
        "main_context": np.int32(problem.context_types - 1),
        "calls": np.int32(STEPS_IN_ONE),
    }


class State(NamedTuple):
    replica: PyTree
    worst: Array | None
    """For each field, the bits of a value that was out of range, or 0."""


class Watched(NamedTuple):
    """The model that engines run. Only what a user's own code gives is checked for range."""

    structure: Structure

    @property
    def longest_span(self) -> int:
        return longest_span(self.structure.problem.learners)

    def rounding(self, counter: str) -> int:
        return self.structure.problem.learners if counter in IN_STEPS else 0

    def init(self, params: Params) -> State:
        is_trusted = is_built_in(self.structure.policy) and is_built_in(self.structure.env)
        fields = len(_limits(self.structure.problem))
        return State(
            self.structure.init(params), None if is_trusted else jnp.zeros(fields, np.uint32)
        )

    def policy_state(self, state: State) -> PyTree:
        return self.structure.policy_state(state.replica)

    def slot(self, params: Params, seed: Array, state: State, t: Array) -> tuple[State, Counters]:
        replica, items, observation, choice = self.structure.play(params, seed, state.replica, t)
        worst = state.worst
        if worst is not None:
            worst = jnp.maximum(worst, self._highest_bits(items, choice, observation.present))
        return State(replica, worst), count(self.structure.problem, items, observation, choice)

    def _highest_bits(self, items: Item, choice: Choice, present: Array) -> Array:
        given = {} if is_built_in(self.structure.env) else items._asdict()
        given |= {} if is_built_in(self.structure.policy) else choice._asdict()

        def highest(name: str, limit: Any) -> Any:
            if (values := given.get(name)) is None:
                return np.uint32(0)
            counted = present.reshape(-1, *[1] * (values.ndim - 1)) & (values != 0)  # nor is -0.0
            if name == "main_context" and choice.phase is not None:
                counted &= choice.phase == Phase.EXPLOIT
            # As bits, NaN and negative numbers are above every limit.
            bits = jnp.where(counted, lax.bitcast_convert_type(values, np.uint32), 0).max()
            # A value in range leaves no trace, or its last bit would set the engines' states apart.
            return jnp.where(bits > limit.view(np.uint32), bits, 0)

        return jnp.stack([highest(*field) for field in _limits(self.structure.problem).items()])

    def summary(self, params: Params, state: State) -> dict[str, Array]:
        learnt = self.policy_state(state)
        summary = dict(self.structure.policy.summary(params.policy, learnt))
        if (outgrown := self.structure.policy.is_outgrown(params.policy, learnt)) is not None:
            summary["outgrown"] = outgrown
        floats = [x for x in jax.tree.leaves(learnt) if jnp.issubdtype(x.dtype, jnp.floating)]
        if floats:
            summary[HAS_NAN] = jnp.stack([jnp.isnan(leaf).any() for leaf in floats]).any()
        return summary if state.worst is None else summary | {WORST: state.worst}

    def fault(self, worst: np.ndarray, seeds: range) -> str | None:
        """From the summary's `WORST`, [field, seed]."""
        for (name, limit), bits in zip(_limits(self.structure.problem).items(), worst, strict=True):
            if (wrong := np.flatnonzero(bits)).size:
                owner = "Item" if name in Item._fields else "Choice"
                return (
                    f"{owner}.{name} was {bits[wrong[0]].view(limit.dtype)!s} with seed "
                    f"{seeds[wrong[0]]}, and must lie in [0, {limit:.0f}]"
                )
        return None
